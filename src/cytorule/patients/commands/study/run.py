"""`patients study`: how each way of choosing a model fares as the training set grows (Hassan et al. 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError, unknown
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.lasso.selection import CRITERIA, Candidates
from cytorule.numerics.roc import auc
from cytorule.patients.commands.study.result import DEFAULT, StudyResult
from cytorule.patients.labels import Labels
from cytorule.patients.measurements import features as naming
from cytorule.patients.measurements.measure import Measurements, measure
from cytorule.patients.methods.lasso import Folding
from cytorule.patients.methods.training import Method, design, held_out
from cytorule.result import Provenance

SHARES = tuple(percent / 100 for percent in range(10, 100, 5))
FEWEST_SUBJECTS = 3  # of each class: two to train on and one to test
LOO_SUBJECTS = 40  # leave-one-out takes a path per subject, so larger cohorts get it only on request
DRAWS_PER_TASK = 20


def study(
    source: Any,
    *,
    positive: str,
    criteria: Sequence[str] | None = None,
    shares: Sequence[float] = SHARES,
    draws: int = 200,
    alpha: float = 1.0,
    cv_folds: int = 10,
    cv_repeats: int = 1,
    features: str | Sequence[str] | None = None,
    seed: int = 0,
    client: Any = None,
    **reading: Any,
) -> StudyResult:
    """Train on random shares of a sheet's or table's subjects, and test on the rest.

    Draws are stratified by class, keep each subject whole, and are the same for every criterion.

    Parameters
    ----------
    positive
        The label to detect, against all others.
    criteria
        Any of bee, bee-general, cv, loo, bic and ebic, which choose the lasso's penalty, and "default" for
        the default method of `fit`. Without it, all of them, but loo only for up to 40 subjects.
    alpha, cv_folds, cv_repeats, features, reading
        As for `fit`.
    """
    if draws < 2:
        raise CytoruleError(f"--draws is {draws}, and a spread needs at least 2.")
    if not len(shares) or not all(0 < share < 1 for share in shares):
        raise CytoruleError("--shares needs one or more training shares between 0 and 1, such as 0.1,0.5.")
    lasso = Method("lasso", alpha=alpha, folding=Folding(cv_folds, cv_repeats))
    cohort = read_cohort(source)
    listed = _two_classes(Labels.of(cohort.roster, positive))
    lasso.check(listed)
    criteria = _checked_criteria(criteria, len(set(cohort.roster.subjects)))
    data = replace(measure(cohort, features=features, client=client, **reading), readings=())
    labels = _two_classes(Labels.of(data.roster, positive), data.notes)
    plan = Plan(data, data if features else data.only(naming.PAPER_KINDS), labels, lasso, criteria, seed)
    by_share = _distinct_sizes(labels, shares)
    blocks = [range(draws)[start : start + DRAWS_PER_TASK] for start in range(0, draws, DRAWS_PER_TASK)]
    # Shares are mixed, for a true time left.
    tasks = [(counts, block) for block in blocks for counts in by_share.values()]
    done = parallel.run(plan.run, tasks, client=client, label="Training on draws")
    trials = [
        [trial for block in done[at :: len(by_share)] for trial in block] for at in range(len(by_share))
    ]

    def gathered(field: str) -> Any:
        return np.array([[getattr(trial, field) for trial in row] for row in trials])

    settings = {"positive": positive, "criteria": criteria, "shares": list(shares), "draws": draws}
    settings |= {"alpha": alpha, "cv_folds": cv_folds, "cv_repeats": cv_repeats, "features": features}
    merged = ["Shares that give the same number of training subjects are shown once."]
    return StudyResult(
        positive=labels.classes[1],
        samples=len(labels.y),
        names=tuple(feature.name for feature in plan.lasso_data.all_features),
        tubes=data.tubes,
        kinds=plan.lasso_data.kinds,
        default_width=len(data.all_features),
        default_kinds=data.kinds,
        criteria=criteria,
        folding=lasso.folding,
        shares=np.array(list(by_share)),
        sizes=gathered("size").mean(axis=1),
        errors=gathered("errors"),
        aucs=gathered("aucs"),
        chosen=gathered("chosen"),
        at_end=gathered("at_end"),
        notes=(*data.notes, *(merged if len(by_share) < len(set(shares)) else ())),
        provenance=Provenance(settings | reading, data.inputs, seed),
    )


def _checked_criteria(criteria: Sequence[str] | None, subjects: int) -> tuple[str, ...]:
    known = (*CRITERIA, DEFAULT)
    if not criteria:
        return tuple(name for name in known if name != "loo" or subjects <= LOO_SUBJECTS)
    names = naming.listed(criteria)
    for name in names:
        if name not in known:
            raise unknown("criterion", name, known)
    return tuple(dict.fromkeys(names))


def _two_classes(labels: Labels, notes: Sequence[str] = ()) -> Labels:
    if len(labels.classes) > 2:
        labels = replace(
            labels.against_rest(labels.y == len(labels.classes) - 1), classes=("others", labels.classes[-1])
        )
    for name, count in zip(labels.classes, labels.subject_counts(), strict=True):
        if count < FEWEST_SUBJECTS:
            problem = (
                f"A study needs at least {FEWEST_SUBJECTS} subjects of each class, two to train on and one "
                f"to test, and '{name}' has {count}. Add subjects."
            )
            raise CytoruleError("\n  ".join([problem, *notes]))
    return labels


def _strata(labels: Labels) -> list[Ints]:
    """Return the subjects that have only negative samples, only positive ones, and both."""
    kinds = (labels.by_subject() > 0) @ [1, 2]
    return [np.flatnonzero(kinds == kind) for kind in (1, 2, 3) if kind in kinds]


def training_counts(labels: Labels, share: float) -> tuple[int, ...]:
    """Return how many subjects of each stratum to train on: its share, but two at least and never all."""
    return tuple(min(max(round(share * len(group)), 2), len(group) - 1) for group in _strata(labels))


def draw(labels: Labels, counts: Sequence[int], seed: int, number: int) -> tuple[Ints, Ints, int]:
    """Return the training rows, the test rows, and a seed for the folds within the training rows."""
    rng = np.random.default_rng((seed, *counts, number))
    drawn = [rng.permutation(group)[:count] for group, count in zip(_strata(labels), counts, strict=True)]
    training = np.isin(labels.subjects, np.concatenate(drawn))
    return np.flatnonzero(training), np.flatnonzero(~training), int(rng.integers(2**32))


def _distinct_sizes(labels: Labels, shares: Sequence[float]) -> dict[float, tuple[int, ...]]:
    """Return training counts by share. Of shares with equal counts, the one that is nearest the truth stays."""
    subjects = len(np.unique(labels.subjects))
    counts = {share: training_counts(labels, share) for share in shares}
    worst_first = sorted(counts, key=lambda share: -abs(share - sum(counts[share]) / subjects))
    return {share: counts[share] for share in sorted({counts[s]: s for s in worst_first}.values())}


@dataclass(frozen=True, eq=False)
class Trial:
    """What each criterion made of one draw."""

    size: int
    errors: Floats
    aucs: Floats
    chosen: Mask  # criteria by features
    at_end: Mask


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs."""

    data: Measurements
    lasso_data: Measurements
    labels: Labels
    lasso: Method
    criteria: tuple[str, ...]
    seed: int

    def run(self, task: tuple[tuple[int, ...], range]) -> list[Trial]:
        counts, numbers = task
        return [self._trial(*draw(self.labels, counts, self.seed, number)) for number in numbers]

    def _trial(self, train: Ints, test: Ints, seed: int) -> Trial:
        X, _ = design(self.lasso_data, self.labels, train)
        labels, truth = self.labels.take(train), self.labels.y[test] == 1
        candidates = Candidates.fit(X[train], labels.y == 1, self.lasso.alpha)
        errors, aucs = np.empty((2, len(self.criteria)))
        chosen, at_end = np.zeros((len(errors), X.shape[1]), bool), np.zeros(len(errors), bool)
        for row, name in enumerate(self.criteria):
            if name == DEFAULT:
                scored = held_out(Method(), self.data, self.labels, train, test, seed)
                scores, calls = scored.scores[:, -1], scored.calls == 1
            else:
                model = candidates.choose(name, self.lasso.folding.deal(labels, name, seed))
                scores = model.scores(X[test])
                calls, chosen[row], at_end[row] = scores > 0, model.coefficients != 0, model.at_end
            errors[row], aucs[row] = np.mean(calls != truth), auc(scores, truth)
        return Trial(len(train), errors, aucs, chosen, at_end)
