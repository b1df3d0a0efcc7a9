"""The tables of `patients fit` that say how well the classifier does."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from cytorule.data.cohort import Roster
from cytorule.face import option
from cytorule.patients.commands.fit.wording import auc_title, strata_in_words
from cytorule.patients.methods.aim import Aim
from cytorule.patients.model import PatientModel
from cytorule.patients.validation.covariates import CovariateFigures
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.intervals import predictive_values
from cytorule.patients.validation.panel import Panel
from cytorule.patients.validation.panel_bound import FEWEST_SUBJECTS
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.qc.confounders import Confounder
from cytorule.result import Table
from cytorule.wording import joined, listing, percent

THREE_PLACES = "{:.3f}".format


def accuracy(
    model: PatientModel,
    aim: Aim,
    held_out: HeldOut,
    tested: HeldOut,
    across_batches: HeldOut | None,
    covariates: CovariateFigures | None,
) -> Table:
    """Return the held-out figures with their intervals."""
    aucs = {auc_title(tested.labels): tested.auc}
    if strata_in_words(held_out.labels):
        aucs["AUC between any two samples"] = held_out.unstratified_auc
    if covariates:
        aucs[f"AUC of {joined(covariates.names)} alone"] = covariates.alone
        aucs[f"AUC of the cells beyond {joined(covariates.names)}"] = covariates.cells_beyond
    if len(model.classes) > 2:
        for index, name in enumerate(model.classes):
            aucs[f"AUC of {name} against the rest"] = held_out.class_auc(index)
    shares = held_out.rates
    error_title = "Error"
    if aim.prevalence is not None:
        sensitivity = held_out.sensitivity(len(model.classes) - 1)
        shares |= predictive_values(sensitivity, held_out.specificity, aim.prevalence)
        error_title = "Error in this study's mix"
    shares[error_title] = held_out.error
    if across_batches:
        aucs["AUC with each batch left out"] = across_batches.auc
        shares[f"{error_title} with each batch left out"] = across_batches.error
    rows = [[title, *map(THREE_PLACES, astuple(estimate))] for title, estimate in aucs.items()]
    rows += [[title, *map(percent, astuple(estimate))] for title, estimate in shares.items()]
    columns = ["Figure", "Value", "Lower 95%", "Upper 95%"]
    note = _accuracy_note(model, held_out)
    if across_batches:
        note += (
            " A batch that was left out was scored, uncalibrated, by a model of the others. Those figures and their "
            "intervals describe these batches, and a new one may differ more."
        )
    return Table("held_out", "On held-out subjects", columns, rows, note=note, brief=True)


def _accuracy_note(model: PatientModel, held_out: HeldOut) -> str:
    counts = zip(held_out.labels.subject_counts(), model.classes, strict=True)
    subjects = listing(f"{count} {name}" for count, name in counts)
    assumed = "the study's mix"
    if held_out.labels.has_positive:
        assumed = f"{percent(model.decision.priors[-1])} {model.positive}"
    if model.decision.cutoff:
        assumed += f", which is called from a probability of {model.decision.cutoff:.3g}"
    return f"Subjects: {subjects}. Probabilities assume {assumed}."


def smaller_panels(panel: Panel) -> Table:
    """Return the held-out figures of each smaller panel."""
    formats = {"AUC": THREE_PLACES, "Could lose": _loss, **dict.fromkeys(panel.rates, percent)}
    columns = ["Tubes", "Markers", *formats, "Smallest supported", "Dropped"]
    rows = []
    for index, step in enumerate(panel.steps):
        rates = [by_step[index] for by_step in panel.rates.values()]
        is_chosen = "yes" if index == panel.chosen else ""
        rows.append(
            [
                step.tubes,
                step.markers,
                step.auc,
                step.most_auc_lost,
                *rates,
                is_chosen,
                listing(step.dropped, 3),
            ]
        )
    if panel.steps[0].tubes == 1:  # the first column would say 1 throughout
        columns, rows = columns[1:], [row[1:] for row in rows]
    note = (
        f"No smaller panel is shown to be {panel.tolerance} and to call as well. That takes at least "
        f"{FEWEST_SUBJECTS} subjects in each class, and often more."
    )
    if panel.chosen > 0:
        settings = " ".join(option(name, values) for name, values in panel.settings.items())
        note = (
            f"The smallest panel that is shown to be {panel.tolerance} has {listing(panel.kept_names)}. The saved "
            f"model uses the whole panel; for this one, fit again with {settings}. That run's figures will flatter it, "
            "since these subjects chose it: quote the row above, and confirm it on new subjects."
        )
    note += " 'Could lose' is the upper 95% bound on the AUC lost."
    if not panel.counted.all():
        note += " Scatter stays with its tube, isotype controls are dropped, and neither is counted."
    return Table("panel", "Smaller panels, on held-out subjects", columns, rows, formats, note, brief=True)


def _loss(bound: float) -> str:
    return "unknown" if bound >= 1 else f"{max(bound, 0):.3f}"


def calibration(held_out: HeldOut) -> Table:
    """Return how often the held-out probabilities in each band came true."""
    rows = [
        [f"{band.lower:g} to {band.upper:g}", band.samples, band.mean_probability, band.share_true]
        for band in held_out.calibration()
    ]
    note = (
        f"At the study's own mix of classes. Brier score {held_out.brier:.3f}, against "
        f"{held_out.baseline_brier:.3f} for the class shares alone; lower is better."
    )
    formats = {"Samples": "{:.1f}".format, "Mean probability": percent, "True": percent}
    columns = ["Probability", *formats]
    return Table("calibration", "Calibration of held-out probabilities", columns, rows, formats, note)


def predictors(test: PermutationTest, confounders: Sequence[Confounder]) -> Table:
    """Return the p-values of the classifier and of each technical covariate."""
    rows: list[list[object]] = [["The classifier", None, test.p]]
    rows += [
        [f"The {confounder.name} alone", confounder.explained, confounder.p] for confounder in confounders
    ]
    note = f"The classifier's p is from {len(test.null_aucs)} shuffles of the labels that kept the study's design."
    columns = ["Predictor", "Variance explained", "p"]
    return Table("checks", "What predicts the label", columns, rows, {"Variance explained": percent}, note)


def confusion(held_out: HeldOut) -> Table:
    """Return how many samples of each class got each call."""
    labels, call_shares = held_out.labels, held_out.call_shares
    rows = [
        [name, *call_shares[labels.class_of == index].sum(axis=0).tolist()]
        for index, name in enumerate(labels.classes)
    ]
    columns = ["Label", *(f"Called {name}" for name in labels.classes)]
    return Table("confusion", "Held-out calls", columns, rows, note="Samples, averaged over the repeats.")


def held_out_rows(roster: Roster, held_out: HeldOut) -> list[list[object]]:
    """Return held_out.csv, headings first. `probability` is that of the positive class, or else of the call."""
    labels = held_out.labels
    headings = [
        "sample",
        "subject",
        "label",
        "held-out call",
        "probability",
        "share of repeats called wrongly",
    ]
    rows: list[list[object]] = [[*headings, *(f"probability of {name}" for name in labels.classes)]]
    calls, wrong = (
        held_out.call_shares.argmax(axis=1).tolist(),
        held_out.share_called_wrongly.round(6).tolist(),
    )
    for row, probabilities in enumerate(held_out.probabilities.round(6).tolist()):
        shown = calls[row] if labels.positive is None else labels.positive
        who = [roster.samples[row], roster.subjects[row], roster.labels[row]]
        rows.append([*who, labels.classes[calls[row]], probabilities[shown], wrong[row], *probabilities])
    return rows


def samples(roster: Roster, held_out: HeldOut) -> Table:
    """Return each sample's held-out probabilities, starting with those most often called wrongly."""
    labels, wrong = held_out.labels, held_out.share_called_wrongly
    probabilities = held_out.probabilities[:, labels.scored_classes]
    rows = [
        [roster.samples[row], roster.labels[row], float(wrong[row]), *probabilities[row].tolist()]
        for row in np.argsort(-wrong, kind="stable")
    ]
    titles = [f"Probability of {labels.classes[index]}" for index in labels.scored_classes]
    formats = {"Repeats called wrongly": percent, **dict.fromkeys(titles, THREE_PLACES)}
    note = "A sample that is always called wrongly deserves a second look at its label and its files."
    return Table("samples", "Each sample, held out", ["Sample", "Label", *formats], rows, formats, note)
