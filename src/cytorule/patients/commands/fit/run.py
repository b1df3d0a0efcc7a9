"""`patients fit`: learn a classifier, and find out how it will do on the next patient."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Cohort, FeatureTable
from cytorule.errors import CytoruleError
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.commands.fit.result import PatientFit
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import PAPER_KINDS, checked_kinds
from cytorule.patients.measurements.measure import Measurements, measure
from cytorule.patients.methods.decision import Aim
from cytorule.patients.methods.lasso import Folding, describe
from cytorule.patients.methods.training import Method, design, targets, train
from cytorule.patients.model import PatientModel, SavedWarning, Tube, watched
from cytorule.patients.rules import Decision, Rule
from cytorule.patients.validation import cross_validation as validation
from cytorule.patients.validation.confounders import confounders
from cytorule.patients.validation.panel import reduce_panel
from cytorule.qc.channel_health import LEVELS
from cytorule.qc.drift import Brightness, Envelope, brightness, envelope
from cytorule.result import Provenance
from cytorule.wording import listing

FEWEST_SUBJECTS = 2  # of each class
FEWEST_PERMUTATIONS = 19  # with fewer, p cannot reach 0.05


def fit(
    source: Any,
    *,
    positive: str | None = None,
    method: str | None = None,
    select: str | None = None,
    alpha: float | None = None,
    cv_folds: int = 10,
    cv_repeats: int = 1,
    features: str | Sequence[str] | None = None,
    prevalence: float | None = None,
    costs: Mapping[str, float] | None = None,
    min_sensitivity: float | None = None,
    permutations: int | None = None,
    seed: int = 0,
    client: Any = None,
    **reading: Any,
) -> PatientFit:
    """Fit a classifier to a sample sheet or feature table (a path or a frame), with held-out figures.

    Parameters
    ----------
    positive
        The label to detect. It may be left out when there are more than two.
    method
        "auto", or "lasso" with its criterion `select` (default "bee"), the L1 share `alpha` of its penalty
        (default 1), and `cv_folds` and `cv_repeats` for "cv". Giving `select` or `alpha` implies "lasso".
    features
        Any of mean, sd, quantiles, correlations and rare. "auto" takes all, and "lasso" the first two.
    prevalence, costs, min_sensitivity
        The positive class's share where the model will be used; the cost of missing each class; or the
        share of positives to be caught.
    permutations
        Shuffles of the labels in the test for signal. By default 19 to 199, going by the work involved.
    reading
        `tubes`, `channels`, `compensation`, `transform`, `dataset`, `gates` and `parent`, as on the command line.
    """
    aim = Aim(prevalence, dict(costs or {}), min_sensitivity)
    plan = _method(method, select, alpha, Folding(cv_folds, cv_repeats), aim)
    if permutations is not None and permutations < FEWEST_PERMUTATIONS:
        raise CytoruleError(f"--permutations must be at least {FEWEST_PERMUTATIONS} for p to reach 0.05.")
    cohort = read_cohort(source)
    _checked(cohort, positive, plan)
    if positive is None and (prevalence or min_sensitivity):
        raise CytoruleError(
            "--prevalence and --min-sensitivity are about one class. Name it with --positive."
        )
    if features is None and plan.name == "lasso" and isinstance(cohort, Cohort):
        features = PAPER_KINDS
    data = measure(cohort, features=features, client=client, **reading)
    labels = _checked(data, positive, plan)
    settings: dict[str, Any] = {
        "positive": positive,
        "method": plan.name,
        "features": features and checked_kinds(features),
    }
    if plan.name == "lasso":
        settings |= {"select": plan.select, "alpha": plan.alpha}
        settings |= {"cv_folds": cv_folds, "cv_repeats": cv_repeats} if plan.select == "cv" else {}
    settings |= {"prevalence": prevalence, "costs": costs, "min_sensitivity": min_sensitivity}
    settings |= {"permutations": permutations, **reading}
    return _analyse(plan, data, labels, permutations, Provenance(settings, data.inputs, seed))


def _method(name: str | None, select: str | None, alpha: float | None, folding: Folding, aim: Aim) -> Method:
    for_lasso = select is not None or alpha is not None
    if for_lasso and name == "auto":
        raise CytoruleError("--select and --alpha belong to --method lasso. Choose that, or leave them out.")
    name = name or ("lasso" if for_lasso else "auto")
    return Method(name, select or "bee", 1.0 if alpha is None else alpha, folding, aim)


def _checked(source: Cohort | FeatureTable | Measurements, positive: str | None, method: Method) -> Labels:
    """A class may be too small only because of what the notes say: who was joined, or left out."""
    try:
        return _learnable(Labels.of(source.roster, positive), method)
    except CytoruleError as error:
        raise CytoruleError("\n  ".join([str(error), *source.notes])) from None


def _learnable(labels: Labels, method: Method) -> Labels:
    counts = zip(labels.classes, labels.subject_counts(), strict=True)
    if scarce := [f"'{name}'" for name, count in counts if count < FEWEST_SUBJECTS]:
        raise CytoruleError(
            f"Only one subject is labelled {listing(scarce)}. Each class needs at least {FEWEST_SUBJECTS}, "
            "so that one can be held out. Check the spelling of the labels, or add subjects."
        )
    method.check(labels)
    return labels


def _analyse(
    method: Method, data: Measurements, labels: Labels, permutations: int | None, provenance: Provenance
) -> PatientFit:
    seed, everyone = provenance.seed or 0, np.arange(len(labels.y))
    X, controls = design(data, labels, everyone)
    if not X.size or not np.ptp(X, axis=0).any():
        raise CytoruleError("No feature differs between the samples, so there is nothing to learn from.")
    rule, decision = train(method, X, labels, seed)
    repeats, shuffles = validation.effort(method, labels)
    folds = validation.cross_validate(method, data, labels, repeats, seed)
    held_out = validation.HeldOut.pooled(labels, folds)
    final = validation.Fold(everyone, everyone[:0], rule, decision, np.empty((0, len(labels.classes))))
    lasso = None
    if method.name == "lasso" and len(labels.classes) == 2:
        lasso = describe(X, labels, data.all_features, seed=seed, **method.lasso_options)
    test = validation.permutation_test(
        method, data, labels, held_out.auc.value, permutations or shuffles, seed
    )
    suspects = tuple(confounders(data, labels, seed))
    cautions = [
        SavedWarning("confounded", f"When this model was fitted, the {c.name} alone predicted the label.")
        for c in suspects
        if c.serious
    ]
    cautions += [SavedWarning(w.code, w.message, w.channel) for w in data.model_warnings]
    if not test.signal:
        cautions.append(
            SavedWarning(
                "no_signal", f"When this model was fitted, it did no better than chance (p = {test.p:.2g})."
            )
        )
    if np.greater(*held_out.brier) or (lasso and lasso.chosen.at_end):
        cautions.append(
            SavedWarning(
                "overconfident_probabilities",
                "This model's probabilities are more extreme than its data warrant.",
            )
        )
    return PatientFit(
        model=replace(_model(method, data, labels, X, controls, rule, decision), warnings=tuple(cautions)),
        method=method,
        roster=data.roster,
        values=X,
        held_out=held_out,
        folds=len(folds) // repeats,
        repeats=repeats,
        across_batches=validation.across_batches(method, data, labels, seed),
        permutations=test,
        confounders=suspects,
        panel=reduce_panel(method, data, labels, folds, final, seed),
        lasso=lasso,
        notes=(*data.notes, *(lasso.attention() if lasso else ())),
        provenance=provenance,
    )


def _model(
    method: Method,
    data: Measurements,
    labels: Labels,
    X: Floats,
    controls: Ints,
    rule: Rule,
    decision: Decision,
) -> PatientModel:
    members = [labels.y == k for k in range(len(labels.classes))]
    parts = rule.contributions(X)
    neutral = [
        (parts[t, h].mean(axis=0) + parts[~t, h].mean(axis=0)) / 2 for h, t in enumerate(targets(labels))
    ]
    outline, gains = _likeness(data, labels, X[:, watched(rule)])
    return PatientModel(
        method=method.name,
        classes=labels.classes,
        kinds=data.kinds,
        tubes=tuple(_trained_tube(data, t, controls) for t in range(len(data.tubes))),
        features=data.all_features,
        rule=rule,
        decision=decision,
        ranges=np.array([np.quantile(X[rows], [0, 0.5, 1], axis=0) for rows in members]),
        neutral=np.array(neutral),
        envelope=outline,
        brightness=gains,
    )


def _trained_tube(data: Measurements, t: int, controls: Ints) -> Tube:
    landmarks = tuple(data.sketches[t].sketches[row].landmarks for row in controls)
    return replace(data.tubes[t], controls=landmarks)


def _likeness(data: Measurements, labels: Labels, used: Floats) -> tuple[Envelope, Brightness | None]:
    folds = labels.folds(40, np.random.default_rng(0))
    if not data.tubes:
        return envelope(used, labels.y, folds, 0.05 * used.std(axis=0)), None
    # A level that sat at the floor in every training file may still move by a fifth of the cells' own SD.
    spreads = np.median([np.hstack([r.summary.spread for r in row]) for row in data.readings], axis=0)
    levels = data.health("levels").reshape(len(folds), -1)
    least = np.repeat(0.2 * spreads, len(LEVELS))
    return envelope(levels, labels.y, folds, least), brightness(data.health("quantiles"), labels.y, folds)
