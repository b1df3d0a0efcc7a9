"""`patients fit`: learn a classifier, and find out how it will do on the next patient."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from cytorule import parallel
from cytorule.data.cohort import Cohort
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.commands.checks import explained_by
from cytorule.patients.commands.fit.result import PatientFit
from cytorule.patients.commands.fit.saved_model import build_model
from cytorule.patients.commands.fit.warnings import model_warnings, pair_warnings
from cytorule.patients.explanation.explain import explain
from cytorule.patients.gaps import Gaps
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.choices import chosen_kinds
from cytorule.patients.measurements.features import PAPER_KINDS
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.batches import across_batches
from cytorule.patients.validation.confounders import confounders
from cytorule.patients.validation.covariates import covariate_figures
from cytorule.patients.validation.cross_validation import cross_validate, default_effort
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.pairs import as_pairs
from cytorule.patients.validation.panel_reduction import reduce_panel
from cytorule.patients.validation.permutation import FEWEST_SHUFFLES, SIGNIFICANCE, permutation_test
from cytorule.preprocessing.compensation import Compensation
from cytorule.result import Provenance
from cytorule.wording import listing


def fit(
    source: Any,
    *,
    positive: str | None = None,
    columns: Mapping[str, str] | None = None,
    covariates: str | Sequence[str] | None = None,
    keep_columns: str | Sequence[str] | None = None,
    ignore_columns: str | Sequence[str] | None = None,
    method: str | None = None,
    select: str | None = None,
    alpha: float | None = None,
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
    prevalence: float | None = None,
    costs: Mapping[str, float] | None = None,
    min_sensitivity: float | None = None,
    permutations: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> PatientFit:
    """Return a classifier of patients, with its figures on held-out subjects.

    Parameters
    ----------
    source
        A labelled sample sheet or feature table, as a path or a data frame.
    positive
        The label to detect. It may be left out when there are more than two.
    columns
        The heading of the column for any of "file", "sample", "label", "tube", "subject" and "batch", as in
        `{"label": "Diagnosis"}`. `{"subject": "none"}` says that no subject gave two samples.
    covariates
        Columns to allow for, beside those headed like age and sex; or "none". Signal is claimed only for what
        the cells add to them.
    keep_columns, ignore_columns
        Columns of a table to learn from although they look like clinical records, and columns to pass over.
    method
        "auto" (the default), or "lasso" for the method of Hassan et al. (2015).
    select
        The criterion that chooses the lasso's penalty: "bee" (the default), "bee-general", "cv", "loo", "bic"
        or "ebic". Giving it implies the lasso.
    alpha
        The L1 share of the penalty, above 0 and at most 1 (the default). Giving it implies the lasso.
    cv_folds, cv_repeats
        For the criterion "cv". They do not change the cross-validation that gives the held-out figures.
    features
        Any of "mean", "sd", "quantiles", "correlations", "gates", "clusters" and "rare". The default method
        takes them all, and the lasso takes the first two.
    tubes
        The tubes to use. By default, all.
    channels
        The markers or channels to use, each as MARKER, or as TUBE:MARKER for one tube alone. By default,
        every channel that is a measurement.
    compensation
        "auto" for each file's own matrix, "none", a CSV file that holds a matrix, or a `Spillover`.
    transform
        The channels' scale, such as "arcsinh:150" or "none". With "auto" it is chosen for each channel.
    dataset
        Which data set to read from FCS files that hold several.
    gates, parent
        A FlowJo workspace or Gating-ML file, and the population in it to which events are restricted.
    prevalence
        The positive class's share where the model will be used. By default, its share in training.
    costs
        The cost of missing a sample of each class, by label. A class that is not given costs 1.
    min_sensitivity
        The share of positive samples that the cutoff should catch, on average.
    permutations
        The number of shuffles of the labels in the test for signal. By default 199, or fewer in a large study.
    seed
        Seeds the folds and the shuffles.
    client
        A Dask client on which to read the files.
    """
    aim = Aim(prevalence, dict(costs or {}), min_sensitivity)
    lasso = Lasso(select or "bee", 1.0 if alpha is None else alpha, cv_folds, cv_repeats)
    chosen_method = Method(_method_name(method, select, alpha), lasso, aim)
    reading = ReadingSettings(
        tubes=tubes,
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
        gates=gates,
        parent=parent,
    )
    if permutations is not None and permutations < FEWEST_SHUFFLES:
        message = (
            f"{option('permutations')} must be at least {FEWEST_SHUFFLES} for p to reach {SIGNIFICANCE}."
        )
        raise CytoruleError(message, code="invalid_option", parameter="permutations")

    # The labels are checked before any file is read, and again after, when samples may have been left out.
    choices = ColumnChoices(
        columns=columns,
        covariates=covariates,
        keep_columns=keep_columns,
        ignore_columns=ignore_columns,
        markers=channels,
    )
    cohort = read_cohort(source, choices=choices)
    with explained_by(cohort.notes):
        _check_labels(Labels.of(cohort.roster, positive), aim)
    if features is None and chosen_method.name == "lasso" and isinstance(cohort, Cohort):
        features = PAPER_KINDS
    data = measure(cohort, reading, features=features, client=client)
    with explained_by(data.notes):
        labels = Labels.of(data.roster, positive)
        _check_labels(labels, aim)

    settings = {
        "positive": positive,
        **_method_settings(chosen_method),
        "features": None if features is None else chosen_kinds(features),
        "permutations": permutations,
        **choices.settings(),
        **vars(reading),
    }
    trainer = Trainer(chosen_method, data, labels, seed)
    with parallel.one_thread(trainer.is_quick):
        return _fit_and_validate(trainer, permutations, Provenance(settings, data.inputs, seed))


def _method_name(method: str | None, select: str | None, alpha: float | None) -> str:
    if select is None and alpha is None:
        return method or "auto"
    if method == "auto":
        raise CytoruleError(
            f"{option('select')} and {option('alpha')} belong to {option('method', 'lasso')}. Choose that, or "
            "leave them out.",
            code="conflicting_options",
            parameter="method",
        )
    return method or "lasso"


def _method_settings(method: Method) -> dict[str, Any]:
    """Return the settings that had an effect, for the report."""
    settings: dict[str, Any] = {"method": method.name}
    if method.name == "lasso":
        settings |= {"select": method.lasso.select, "alpha": method.lasso.alpha}
        if method.lasso.select == "cv":
            settings |= {"cv_folds": method.lasso.cv_folds, "cv_repeats": method.lasso.cv_repeats}
    return settings | vars(method.aim)


def _check_labels(labels: Labels, aim: Aim) -> None:
    counts = zip(labels.classes, labels.subject_counts(), strict=True)
    single = [f"'{name}'" for name, subjects in counts if subjects < 2]
    if single:
        raise CytoruleError(
            f"Only one subject is labelled {listing(single)}. Each class needs at least 2, so that one can be "
            "held out. Check the spelling of the labels, or add subjects.",
            code="too_few_subjects",
        )
    aim.check(labels)
    if not labels.has_positive and (aim.prevalence is not None or aim.min_sensitivity is not None):
        raise CytoruleError(
            f"{option('prevalence')} and {option('min_sensitivity')} are about one class. Name it with "
            f"{option('positive')}.",
            code="missing_option",
            parameter="positive",
        )


def _fit_and_validate(trainer: Trainer, shuffles: int | None, provenance: Provenance) -> PatientFit:
    method, data, labels = trainer.method, trainer.data, trainer.labels
    features = trainer.features(np.arange(len(labels)))
    if not np.ptp(features.values, axis=0).any():
        message = "No feature differs between the samples, so there is nothing to learn from."
        raise CytoruleError(message, code="no_features", parameter="source")
    final = trainer.train_on_all()
    lasso = None
    if method.name == "lasso" and len(labels.classes) == 2:
        lasso = LassoComparison.of(method.lasso, features.values, labels, data.all_features, trainer.seed)

    effort = default_effort(trainer)
    folds = cross_validate(trainer, effort.repeats)
    held_out = HeldOut.pooled(labels, folds)
    paired = as_pairs(trainer)
    tested_folds = cross_validate(paired, effort.repeats) if paired else folds
    tested = HeldOut.pooled(paired.labels, tested_folds) if paired else held_out
    test = permutation_test(paired or trainer, tested.adjusted_auc.value, shuffles or effort.shuffles)
    tested_confounders = tuple(confounders(data, labels, trainer.seed))
    unexplained = [each.name for each in tested_confounders if each.serious]
    if unexplained and labels.design.batch_columns:
        within_batches = confounders(data, labels, trainer.seed, within_batches=True)
        unexplained = [each.name for each in within_batches if each.serious]

    warnings = [
        *model_warnings(held_out, test, tested_confounders, lasso),
        *pair_warnings(held_out, tested, test),
        *data.model_warnings,
    ]
    model = replace(build_model(trainer, features, final, warnings), has_positive=labels.has_positive)
    splits = [fold.split for fold in folds]
    explanation = explain(data, labels, splits, signal=test.signal, seed=trainer.seed)
    model = replace(model, populations=tuple(each.saved for each in explanation.populations))
    if data.has_gaps:
        model = replace(model, gaps=Gaps.of(data.values))
    return PatientFit(
        model=model,
        method=method,
        roster=data.roster,
        values=features.values,
        held_out=held_out,
        folds=len(folds) // effort.repeats,
        repeats=effort.repeats,
        across_batches=across_batches(trainer),
        tested=tested,
        covariates=covariate_figures(tested, tested_folds),
        permutations=test,
        confounders=tested_confounders,
        unexplained=tuple(unexplained),
        left_out=data.left_out,
        panel=reduce_panel(trainer, folds, final, signal=test.signal and not paired),
        explanation=explanation,
        lasso=lasso,
        notes=data.notes,
        provenance=provenance,
    )
