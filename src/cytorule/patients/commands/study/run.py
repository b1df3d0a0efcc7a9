"""`patients study`: how each way of choosing a model fares as the training set grows (Hassan et al. 2015)."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytorule.data.cohort import Roster
from cytorule.errors import CytoruleError, unknown
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.lasso.selection import CRITERIA
from cytorule.patients.commands.checks import explained_by
from cytorule.patients.commands.study.draws import FEWEST_TRAINING_SUBJECTS, counts_by_share
from cytorule.patients.commands.study.result import DEFAULT, StudyResult
from cytorule.patients.commands.study.trials import Comparison
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.choices import split_names
from cytorule.patients.measurements.features import PAPER_KINDS
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.preprocessing.compensation import Compensation
from cytorule.result import Provenance

SHARES = tuple(percent / 100 for percent in range(10, 100, 5))
# Leave-one-out fits the lasso again for every subject, so a larger study than this gets it only on request.
MOST_SUBJECTS_FOR_LOO = 40


def study(
    source: Any,
    *,
    positive: str,
    columns: Mapping[str, str] | None = None,
    covariates: str | Sequence[str] | None = None,
    keep_columns: str | Sequence[str] | None = None,
    ignore_columns: str | Sequence[str] | None = None,
    accuracy: float | None = None,
    margin: float | None = None,
    criteria: Sequence[str] | None = None,
    shares: Sequence[float] = SHARES,
    draws: int = 200,
    alpha: float = 1.0,
    cv_folds: int = 10,
    cv_repeats: int = 1,
    features: str | Sequence[str] | None = None,
    tubes: str | Sequence[str] | None = None,
    channels: str | Sequence[str] | None = None,
    compensation: Compensation = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    gates: str | os.PathLike[str] | None = None,
    parent: str | None = None,
    seed: int = 0,
    client: Any = None,
) -> StudyResult:
    """Return learning curves, from training on random shares of the subjects and testing on the rest.

    Draws are stratified by class, keep each subject whole, and are the same for every criterion.

    Parameters
    ----------
    source
        A labelled sample sheet or feature table, as a path or a data frame.
    positive
        The label to detect, against all others.
    columns, covariates, keep_columns, ignore_columns
        What the columns are for, as for `fit`.
    accuracy
        The share of right calls that is wanted. The result says how many training subjects it would take.
    margin
        The wanted half-width of a 95% interval. The result says how many subjects a validation would take.
    criteria
        Any of "bee", "bee-general", "cv", "loo", "bic" and "ebic", which choose the lasso's penalty, and
        "default" for the default method of `fit`. By default all, but "loo" only for up to 40 subjects.
    shares
        The shares of the subjects to train on, each between 0 and 1.
    draws
        The number of training sets at each share.
    alpha, cv_folds, cv_repeats, features
        As for `fit`.
    tubes, channels, compensation, transform, dataset, gates, parent
        How the events are read, as for `fit`.
    seed
        Seeds the draws and their folds.
    client
        A Dask client on which to read the files and train the models.
    """
    _check_sizes(shares, draws)
    _check_wishes(accuracy=accuracy, margin=margin)
    lasso = Lasso(alpha=alpha, cv_folds=cv_folds, cv_repeats=cv_repeats)
    reading = ReadingSettings(
        tubes=tubes,
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
        gates=gates,
        parent=parent,
    )
    # The labels are checked before any file is read, and again after, when samples may have been left out.
    choices = ColumnChoices(
        columns=columns,
        covariates=covariates,
        keep_columns=keep_columns,
        ignore_columns=ignore_columns,
        markers=channels,
    )
    cohort = read_cohort(source, choices=choices)
    _two_classes(cohort.roster, positive)
    criteria = _chosen_criteria(criteria, subjects=len(set(cohort.roster.subjects)))
    data = measure(cohort, reading, features=features, client=client)
    with explained_by(data.notes):
        labels = _two_classes(data.roster, positive)

    data = replace(data, readings=())  # they are not needed again, and would be sent to every worker
    lasso_data = data if features else data.only(PAPER_KINDS)
    comparison = Comparison(
        default=Trainer(Method(), data, labels, seed),
        lasso=Trainer(Method("lasso", lasso), lasso_data, labels, seed),
        criteria=criteria,
    )
    counts = counts_by_share(labels, shares)
    trials = comparison.trials(list(counts.values()), draws, client)

    notes = list(data.notes)
    if labels.is_paired.any() or labels.design.batch_columns or labels.design.covariate_columns:
        message = (
            "These curves compare any two samples, without allowing for batches, pairs or covariates. They rank the "
            f"criteria; for whether there is signal, see {command('patients fit')}."
        )
        notes.append(Finding("design_not_allowed_for", "warning", message))
    if len(counts) < len(set(shares)):
        message = "Shares that give the same number of training subjects are shown once."
        notes.append(Finding("shares_merged", "note", message, parameter="shares"))
    settings = {
        "positive": positive,
        "accuracy": accuracy,
        "margin": margin,
        "criteria": criteria,
        "shares": list(shares),
        "draws": draws,
        "alpha": alpha,
        "cv_folds": cv_folds,
        "cv_repeats": cv_repeats,
        "features": features,
        **choices.settings(),
        **vars(reading),
    }
    return StudyResult(
        positive=labels.classes[1],
        samples=len(labels),
        tubes=data.tubes,
        names=tuple(feature.name for feature in lasso_data.all_features),
        kinds=lasso_data.kinds,
        default_features=len(data.all_features),
        default_kinds=data.kinds,
        criteria=criteria,
        lasso=lasso,
        shares=np.array(list(counts)),
        sizes=np.mean([[trial.training_samples for trial in row] for row in trials], axis=1),
        subjects=len(set(data.roster.subjects)),
        training_subjects=np.array([sum(own) for own in counts.values()]),
        commonest=float(np.bincount(labels.class_of).max() / len(labels)),
        accuracy=accuracy,
        margin=margin,
        errors=np.array([[trial.errors for trial in row] for row in trials]),
        aucs=np.array([[trial.aucs for trial in row] for row in trials]),
        at_end=np.array([[trial.at_end for trial in row] for row in trials]),
        chosen=np.array([[trial.chosen for trial in row] for row in trials]),
        notes=tuple(notes),
        provenance=Provenance(settings, data.inputs, seed),
    )


def _check_sizes(shares: Sequence[float], draws: int) -> None:
    if draws < 2:
        message = f"{option('draws')} is {draws}, and a spread needs at least 2."
        raise CytoruleError(message, code="invalid_option", parameter="draws")
    if len(shares) == 0 or not all(0 < share < 1 for share in shares):
        message = f"Give one or more training shares between 0 and 1, such as {option('shares', [0.1, 0.5])}."
        raise CytoruleError(message, code="invalid_option", parameter="shares")


def _check_wishes(**wishes: float | None) -> None:
    for name, share in wishes.items():
        if share is not None and not 0 < share < 1:
            message = f"{option(name)} is {share:g}, and must be a share between 0 and 1."
            raise CytoruleError(message, code="invalid_option", parameter=name)


def _chosen_criteria(typed: Sequence[str] | None, subjects: int) -> tuple[str, ...]:
    known = (*CRITERIA, DEFAULT)
    if not typed:
        return tuple(name for name in known if name != "loo" or subjects <= MOST_SUBJECTS_FOR_LOO)
    names = split_names(typed)
    for name in names:
        if name not in known:
            raise unknown("criterion", name, known, parameter="criteria")
    return tuple(dict.fromkeys(names))


def _two_classes(roster: Roster, positive: str) -> Labels:
    """Return the positive class against all others, or refuse if either side has too few subjects."""
    labels = Labels.of(roster, positive)
    if len(labels.classes) > 2:
        labels = labels.against_rest(labels.class_of == len(labels.classes) - 1, labels.classes[-1])
    for name, subjects in zip(labels.classes, labels.subject_counts(), strict=True):
        if subjects <= FEWEST_TRAINING_SUBJECTS:
            raise CytoruleError(
                f"A study needs at least {FEWEST_TRAINING_SUBJECTS + 1} subjects of each class, "
                f"{FEWEST_TRAINING_SUBJECTS} to train on and one to test, and '{name}' has {subjects}. Add subjects.",
                code="too_few_subjects",
            )
    return labels
