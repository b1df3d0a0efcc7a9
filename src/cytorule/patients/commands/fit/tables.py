"""The tables of `patients fit`."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from cytorule.data.cohort import Roster
from cytorule.patients.methods.decision import Aim
from cytorule.patients.model import PatientModel, channel_tables
from cytorule.patients.rules import Linear
from cytorule.patients.validation.confounders import Confounder
from cytorule.patients.validation.cross_validation import Estimate, HeldOut, Permutations
from cytorule.patients.validation.panel import Panel
from cytorule.result import Table
from cytorule.wording import listing, percent

THREE_PLACES = "{:.3f}".format


def tables(
    model: PatientModel, aim: Aim, roster: Roster, held_out: HeldOut, across: HeldOut | None, panel: Panel
) -> list[Table]:
    return [
        _accuracy(model, aim, held_out, across),
        _markers(panel, sparse=isinstance(model.rule, Linear)),
        _steps(panel),
        _calibration(held_out),
        _confusion(held_out),
        *_coefficients(model),
        _samples(roster, held_out),
        *channel_tables(model.tubes),
    ]


def _accuracy(model: PatientModel, aim: Aim, held_out: HeldOut, across: HeldOut | None) -> Table:
    classes, last, decision = model.classes, len(model.classes) - 1, model.decision
    areas, shares = {"AUC": held_out.auc}, held_out.rates
    if last > 1:
        areas |= {f"AUC of {name} against the rest": held_out.class_auc(k) for k, name in enumerate(classes)}
    if aim.prevalence:
        shares |= _predictive_values(held_out.sensitivity(last), held_out.specificity, aim.prevalence)
    error = "Error in this study's mix" if aim.prevalence else "Error"
    shares[error] = held_out.error
    if across:
        areas["AUC on an unseen batch"], shares[f"{error} on an unseen batch"] = across.auc, across.error
    rows = [[name, *map(THREE_PLACES, astuple(estimate))] for name, estimate in areas.items()]
    rows += [[name, *map(percent, astuple(estimate))] for name, estimate in shares.items()]
    subjects = zip(held_out.labels.subject_counts(), classes, strict=True)
    cutoff = f", which is called from a probability of {decision.cutoff:.3g}" if decision.cutoff else ""
    mix = f"{percent(decision.priors[-1])} {classes[-1]}" if held_out.labels.named else "the study's mix"
    note = f"Subjects: {listing(f'{count} {name}' for count, name in subjects)}. Probabilities assume {mix}{cutoff}."
    columns = ["Figure", "Value", "Lower 95%", "Upper 95%"]
    return Table("held_out", "On held-out subjects", columns, rows, note=note, brief=True)


def _predictive_values(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> dict[str, Estimate]:
    """The limits take both rates at their own limits together, so they are on the wide side.

    A call that was never made has no predictive value.
    """
    sensitive, specific = np.array(astuple(sensitivity)), np.array(astuple(specificity))
    calls = {
        "Positive": (prevalence * sensitive, (1 - prevalence) * (1 - specific)),
        "Negative": ((1 - prevalence) * specific, prevalence * (1 - sensitive)),
    }
    return {
        f"{side} predictive value": Estimate(*(right / (right + wrong)).tolist())
        for side, (right, wrong) in calls.items()
        if (right + wrong).all()
    }


def _markers(panel: Panel, *, sparse: bool) -> Table:
    shares = {"Weight": panel.importance, "In the folds' small panels": panel.survived}
    if sparse:
        shares["Selected by the folds"] = panel.selected
    names = panel.names
    rows = [
        [names[j], "yes" if panel.kept[j] else "", *(float(values[j]) for values in shares.values())]
        for j in np.argsort(-panel.importance, kind="stable")
    ]
    note = (
        "Weight is a marker's share of the score's spread. Markers that agree can stand in for one another."
    )
    columns = ["Marker", "In the small panel", *shares]
    return Table("markers", "Markers", columns, rows, dict.fromkeys(shares, "{:.0%}".format), note)


def _steps(panel: Panel) -> Table:
    rows = [
        [s.tubes, s.markers, s.auc, *shares, "yes" * (at == panel.chosen), listing(s.dropped, 3)]
        for at, (s, *shares) in enumerate(zip(panel.steps, *panel.figures.values(), strict=True))
    ]
    note = f"No smaller panel is {panel.standard}."
    if panel.chosen:
        note = (
            f"The smallest panel {panel.standard} has {listing(panel.small)}. The saved model uses the whole "
            f"panel; for this one, fit again with {panel.options}. That run's figures will flatter it, since "
            "these subjects chose it: quote the row above, and confirm it on new subjects."
        )
    formats = {"AUC": THREE_PLACES, **dict.fromkeys(panel.figures, percent)}
    columns = ["Tubes", "Markers", *formats, "Smallest as good", "Dropped"]
    first, title = int(panel.steps[0].tubes == 1), "Smaller panels, on held-out subjects"
    return Table("panel", title, columns[first:], [row[first:] for row in rows], formats, note, brief=True)


def _calibration(held_out: HeldOut) -> Table:
    rows = [[f"{low:g} to {high:g}", *map(float, rest)] for low, high, *rest in held_out.calibration()]
    brier, baseline = held_out.brier
    note = (
        f"At the study's own mix of classes. Brier score {brier:.3f}, against {baseline:.3f} for the class "
        "shares alone; lower is better."
    )
    formats = {"Samples": "{:.1f}".format, "Mean probability": percent, "True": percent}
    return Table(
        "calibration", "Calibration of held-out probabilities", ["Probability", *formats], rows, formats, note
    )


def _confusion(held_out: HeldOut) -> Table:
    classes, called = held_out.labels.classes, held_out.called
    rows = [[name, *called[held_out.labels.y == k].sum(axis=0).tolist()] for k, name in enumerate(classes)]
    columns = ["Label", *(f"Called {name}" for name in classes)]
    return Table("confusion", "Held-out calls", columns, rows, note="Samples, averaged over the repeats.")


def _coefficients(model: PatientModel) -> list[Table]:
    if not isinstance(model.rule, Linear):
        return []
    rows = [[model.features[j].name, *model.rule.weights[:, j].tolist()] for j in model.rule.used]
    columns = [
        "Feature",
        *(f"Log odds of {name} per SD" for name in model.classes[-len(model.rule.weights) :]),
    ]
    return [Table("coefficients", "Selected features", columns, rows, brief=True)]


def _samples(roster: Roster, held_out: HeldOut) -> Table:
    classes, y = held_out.labels.classes, held_out.labels.y
    wrong = 1 - held_out.called[np.arange(len(y)), y]
    probabilities = held_out.probabilities[:, 1:] if len(classes) == 2 else held_out.probabilities
    rows = [
        [roster.samples[i], classes[y[i]], float(wrong[i]), *probabilities[i].tolist()]
        for i in np.argsort(-wrong, kind="stable")
    ]
    formats = {f"Probability of {name}": THREE_PLACES for name in classes[-probabilities.shape[1] :]}
    columns = ["Sample", "Label", "Repeats called wrongly", *formats]
    note = "A sample that is always called wrongly deserves a second look at its label and its files."
    return Table("samples", "Each sample, held out", columns, rows, {**formats, columns[2]: percent}, note)


def checks(permutations: Permutations, confounders: Sequence[Confounder]) -> Table:
    rows: list[list[object]] = [["The classifier", None, permutations.p]]
    rows += [[f"The {c.name} alone", c.explained, c.p] for c in confounders]
    note = f"The classifier's p is from {len(permutations.null_aucs)} shuffles of the labels by subject."
    columns = ["Predictor", "Variance explained", "p"]
    return Table("checks", "What predicts the label", columns, rows, {columns[1]: percent}, note)
