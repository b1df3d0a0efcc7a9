"""Panel reduction: held-out accuracy as whole tubes, and then markers, are dropped.

Each outer fold works out its own order of dropping from its training samples, so the curve judges the
whole procedure. The names shown are those from the same procedure on all samples.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import Feature, in_tube, tube_title
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.training import Method, design, fit_rule
from cytorule.patients.rules import Rule
from cytorule.patients.validation.cross_validation import Fold, mean_auc, rate_titles

AUC_TOLERANCE = 0.01
ERROR_TOLERANCE = 0.01
Marker = tuple[str, str]  # tube and marker


@dataclass(frozen=True)
class Step:
    """A panel and its held-out figures. A marker counts once for each tube that it is in."""

    tubes: int
    markers: int
    dropped: tuple[str, ...]
    auc: float
    error: float
    rates: dict[str, float]  # each class's share of right calls, by its title

    def as_good_as(self, whole: "Step", *, by_class: bool) -> bool:
        """If no class loses more than the tolerance, neither does the error at any prevalence or costs."""
        losses = [whole.rates[title] - rate for title, rate in self.rates.items()]
        loss = max(losses) if by_class else self.error - whole.error
        return self.auc >= whole.auc - AUC_TOLERANCE and loss <= ERROR_TOLERANCE + 1e-12


@dataclass(frozen=True, eq=False)
class Panel:
    """`steps` starts with the whole panel, and `chosen` is the place of the smallest that is as good."""

    steps: tuple[Step, ...]
    chosen: int
    by_class: bool  # steps were judged by their `rates`, and not by their error
    markers: tuple[Marker, ...]
    kept: Mask  # by marker, as are the next three
    importance: Floats  # share of the final score's spread
    selected: Floats  # share of outer folds whose rule gave it any weight
    survived: Floats  # share of outer folds that still had it at the chosen step

    @property
    def names(self) -> list[str]:
        return [in_tube(marker, tube) for tube, marker in self.markers]

    @property
    def small(self) -> list[str]:
        """The chosen panel's markers, by falling weight."""
        names = self.names
        return [names[j] for j in np.argsort(-self.importance, kind="stable") if self.kept[j]]

    @property
    def figures(self) -> dict[str, list[float]]:
        """The shares that the steps were judged by, beside their AUC."""
        if self.by_class:
            return {title: [step.rates[title] for step in self.steps] for title in self.steps[0].rates}
        return {"Error": [step.error for step in self.steps]}

    @property
    def standard(self) -> str:
        """What counts as being as good."""
        figure = "share of right calls in each class" if self.by_class else "error"
        return f"within {AUC_TOLERANCE} of the whole panel's AUC and {ERROR_TOLERANCE} of its {figure}"

    @property
    def options(self) -> str:
        """What makes `patients fit` use the chosen panel."""
        kept = [self.markers[j] for j in np.flatnonzero(self.kept).tolist()]
        (tube, *others) = {tube for tube, _ in kept}
        if tube and not others:
            return f"--tubes {_quoted([tube])} --channels {_quoted(marker for _, marker in kept)}"
        return f"--channels {_quoted(f'{tube}:{marker}' if tube else marker for tube, marker in kept)}"


def _quoted(names: Iterable[str]) -> str:
    """Double quotes suit every shell, unless the text has a character that is special inside them."""
    text = ",".join(names)
    return shlex.quote(text) if set(text) & set('"$`!\\') else f'"{text}"'


@dataclass(frozen=True, eq=False)
class _State:
    """One training set, part of the way through the dropping."""

    kept: Mask
    importance: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class _Dropper:
    method: Method
    data: Measurements
    labels: Labels
    seed: int
    needs: csr_array  # features by markers; each feature is shared equally among those it needs
    tubes: Ints  # by marker

    def state(self, rule: Rule, kept: Mask, X: Floats, rows: Ints, test: Ints) -> _State:
        """A marker matters by the SD of its features' part of the score, the classes weighted equally."""
        parts = rule.contributions(X[rows])
        parts = (parts.reshape(-1, X.shape[1]) @ self.needs[self.columns(kept)]).reshape(*parts.shape[:2], -1)
        y = self.labels.y[rows]
        weight = 1 / (np.bincount(y)[y] * len(np.unique(y)))
        centred = parts - np.tensordot(weight, parts, 1)
        return _State(
            kept, np.sqrt(np.tensordot(weight, centred**2, 1).sum(axis=0)), rules.scores(rule, X[test])
        )

    def columns(self, kept: Mask) -> Ints:
        return np.flatnonzero(self.needs @ ~kept == 0)

    def start(self, fold: Fold) -> _State:
        X, _ = design(self.data, self.labels, fold.train)
        return self.state(fold.rule, np.ones(len(self.tubes), dtype=bool), X, fold.train, fold.test)

    def drop(self, item: tuple[Fold, _State], units: Ints, sizes: Sequence[int]) -> list[_State]:
        """Keep ever fewer units (tubes or markers), the most important ones, refitting each time."""
        fold, state = item
        X, _ = design(self.data, self.labels, fold.train)
        states = []
        for size in sizes:
            merit = np.bincount(units, np.where(state.kept, state.importance + 1e-12, 0))
            kept = state.kept & np.isin(units, np.argsort(-merit, kind="stable")[:size])
            if len(self.columns(kept)):
                narrow = X[:, self.columns(kept)]
                rule = fit_rule(self.method, narrow[fold.train], self.labels.take(fold.train), self.seed)
                state = self.state(rule, kept, narrow, fold.train, fold.test)
            states.append(state)
        return states


def reduce_panel(
    method: Method, data: Measurements, labels: Labels, folds: list[Fold], final: Fold, seed: int
) -> Panel:
    """Drop tubes for as long as nothing is lost, and then markers. `final` is the fit to all samples."""
    markers, needs = _needs(data.all_features)
    tubes = np.unique([tube for tube, _ in markers], return_inverse=True)[1]
    dropper = _Dropper(method, data, labels, seed, needs, tubes)
    every = [*folds, final]
    stages = [parallel.run(dropper.start, every)]
    steps = [_step(stages[0], stages[0][-1].kept, markers, folds, labels)]
    chosen = 0
    for units in (tubes, np.arange(len(markers))):
        base = stages[chosen]
        task = partial(dropper.drop, units=units, sizes=_sizes(len(np.unique(units[base[-1].kept]))))
        runs = parallel.run(task, list(zip(every, base, strict=True)), label="Reducing the panel")
        before = base[-1].kept
        for stage in map(list, zip(*runs, strict=True)):
            stages.append(stage)
            steps.append(_step(stage, before, markers, folds, labels))
            before = stage[-1].kept
            if steps[-1].as_good_as(steps[0], by_class=method.aim.stated):
                chosen = len(steps) - 1
    importance = stages[0][-1].importance
    return Panel(
        tuple(steps),
        chosen,
        method.aim.stated,
        markers,
        stages[chosen][-1].kept,
        importance / (importance.sum() or 1),
        np.mean([needs[fold.rule.used].sum(axis=0) > 0 for fold in folds], axis=0),
        np.mean([state.kept for state in stages[chosen][:-1]], axis=0),
    )


def _needs(features: Sequence[Feature]) -> tuple[tuple[Marker, ...], csr_array]:
    places: dict[Marker, int] = {}
    needed = [[places.setdefault((f.tube, marker), len(places)) for marker in f.markers] for f in features]
    counts = np.array([len(columns) for columns in needed])
    rows = np.repeat(np.arange(len(features)), counts)
    return tuple(places), csr_array((1 / counts[rows], (rows, np.concatenate(needed))))


def _sizes(count: int) -> list[int]:
    """One fewer at a time from eight down, and a quarter fewer above that."""
    sizes = []
    while count > 1:
        count -= 1 if count <= 8 else count // 4
        sizes.append(count)
    return sizes


def _step(
    stage: list[_State], before: Mask, markers: Sequence[Marker], folds: list[Fold], labels: Labels
) -> Step:
    pairs = list(zip(folds, stage, strict=False))
    tested = labels.take(np.concatenate([fold.test for fold in folds]))
    calls = np.concatenate([fold.decision.calls(state.scores) for fold, state in pairs])
    kept = stage[-1].kept
    left = {markers[j][0] for j in np.flatnonzero(kept).tolist()}
    lost = [markers[j] for j in np.flatnonzero(before & ~kept).tolist()]
    dropped = dict.fromkeys(
        in_tube(marker, tube) if tube in left else tube_title(tube) for tube, marker in lost
    )
    auc = mean_auc(np.concatenate([state.scores for _, state in pairs]), tested)
    rates = {
        title: float(np.mean(calls[tested.y == k] == k)) for k, title in rate_titles(labels.classes).items()
    }
    return Step(len(left), int(kept.sum()), tuple(dropped), auc, float(np.mean(calls != tested.y)), rates)
