"""Measure held-out accuracy as whole tubes, and then single markers, are dropped from the panel.

Each fold works out its own order of dropping from its training samples, so the figures judge the whole
procedure. The markers that are named come from the same procedure on all samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.column_kinds import is_isotype_control, is_scatter
from cytorule.patients import rules
from cytorule.patients.measurements.choices import TubeMarker, markers_of
from cytorule.patients.measurements.features import Feature, in_tube, tube_title
from cytorule.patients.methods.training import Fold, Trainer
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.panel import Panel, Step
from cytorule.patients.validation.panel_bound import most_auc_lost


@dataclass(frozen=True, eq=False)
class _ReducedFold:
    """A fold whose scores use only the `kept` markers. Its rule and decision are still those of the whole panel."""

    fold: Fold
    kept: Mask  # by marker
    importance: Floats  # by marker


@dataclass(frozen=True, eq=False)
class _Stage:
    """One size of panel: each fold's own panel of that size, and the one from all samples."""

    folds: Sequence[_ReducedFold]
    final: _ReducedFold


def reduce_panel(trainer: Trainer, folds: Sequence[Fold], final: Fold, *, signal: bool = True) -> Panel:
    """Return the smaller panels, given the folds of a cross-validation and the fit to all samples.

    Without `signal`, none is chosen: any panel does as well as one that does nothing.
    """
    markers, needs = _markers_needed(trainer.data.all_features)
    scatter = np.array([is_scatter(pair.marker) for pair in markers])
    counted = ~scatter & [not is_isotype_control(pair.marker) for pair in markers]
    if not counted.any():  # then these are all that there is to choose from
        scatter, counted = counted, ~counted
    _, tube_of_marker = np.unique([pair.tube for pair in markers], return_inverse=True)
    reducer = _Reducer(trainer, markers, needs, tube_of_marker, counted, scatter)
    *whole_folds, whole_final = parallel.run(reducer.whole_panel, [*folds, final])
    whole = _Stage(whole_folds, whole_final)
    steps = [reducer.step(whole, previous=whole, whole=whole)]
    chosen, chosen_stage = 0, whole
    by_class = trainer.method.aim.stated

    # The first pass drops whole tubes. The second drops single markers, from the best set of tubes.
    for group_of_marker in (tube_of_marker, np.arange(len(markers))):
        previous = chosen_stage
        # Panels are tested in a fixed order until one fails, so that trying many does not weaken the bound.
        supported = signal
        for stage in reducer.smaller_stages(chosen_stage, group_of_marker):
            steps.append(reducer.step(stage, previous, whole))
            previous = stage
            supported = supported and steps[-1].keeps_the_auc
            is_smaller = steps[-1].markers < steps[chosen].markers
            if supported and is_smaller and steps[-1].calls_as_well_as(steps[0], by_class=by_class):
                chosen, chosen_stage = len(steps) - 1, stage

    importance = whole.final.importance
    return Panel(
        steps=tuple(steps),
        chosen=chosen,
        by_class=by_class,
        markers=markers,
        counted=counted,
        kept=chosen_stage.final.kept,
        importance=importance / importance.sum() if importance.any() else importance,
        selected=np.mean([needs[fold.rule.used].sum(axis=0) > 0 for fold in folds], axis=0),
        survived=np.mean([reduced.kept for reduced in chosen_stage.folds], axis=0),
    )


@dataclass(frozen=True, eq=False)
class _Reducer:
    trainer: Trainer
    markers: tuple[TubeMarker, ...]
    needs: csr_array  # from `_markers_needed`
    tube_of_marker: Ints
    counted: Mask  # by marker, as in `Panel`
    scatter: Mask

    def whole_panel(self, fold: Fold) -> _ReducedFold:
        values = self.trainer.features(fold.split.train).of(fold.split.train)
        return self._weighed(fold, fold.rule, np.ones(len(self.markers), dtype=bool), values)

    def smaller_stages(self, start: _Stage, group_of_marker: Ints) -> list[_Stage]:
        """Return stages with ever fewer groups of markers. A group is kept or dropped as a whole."""
        sizes = _smaller_sizes(len(np.unique(group_of_marker[start.final.kept & self.counted])))
        task = partial(self._drop_in_turn, group_of_marker=group_of_marker, sizes=sizes)
        by_fold = parallel.run(task, [*start.folds, start.final], label="Reducing the panel")
        return [_Stage(folds, final) for *folds, final in zip(*by_fold, strict=True)]

    def step(self, stage: _Stage, previous: _Stage, whole: _Stage) -> Step:
        """Return a stage's held-out figures, and what it dropped from the `previous` one."""
        kept = stage.final.kept
        tubes_left = {self.markers[index].tube for index in np.flatnonzero(kept).tolist()}
        dropped = []
        for index in np.flatnonzero(previous.final.kept & ~kept & self.counted).tolist():
            tube, marker = self.markers[index]
            dropped.append(in_tube(marker, tube) if tube in tubes_left else tube_title(tube))
        labels = self.trainer.labels
        held_out = HeldOut.pooled(labels, [reduced.fold for reduced in stage.folds])
        of_whole = HeldOut.pooled(labels, [reduced.fold for reduced in whole.folds])
        return Step(
            tubes=len(tubes_left),
            markers=int((kept & self.counted).sum()),
            dropped=tuple(dict.fromkeys(dropped)),
            auc=held_out.auc.value,
            most_auc_lost=0.0 if stage is whole else most_auc_lost(of_whole, held_out),
            error=held_out.error.value,
            rates={title: rate.value for title, rate in held_out.rates.items()},
        )

    def _drop_in_turn(
        self, reduced: _ReducedFold, group_of_marker: Ints, sizes: Sequence[int]
    ) -> list[_ReducedFold]:
        """Return one fold at each size. Each time it keeps its most important groups, and is fitted again."""
        split = reduced.fold.split
        features = self.trainer.features(split.train)
        of_training, of_test = features.of(split.train), features.of(split.test)
        by_size = []
        for size in sizes:
            # The small addition ranks a kept marker of no importance above one that is already dropped.
            left = reduced.kept & self.counted
            importance = np.bincount(group_of_marker, np.where(left, reduced.importance + 1e-12, 0))
            kept = left & np.isin(group_of_marker, np.argsort(-importance, kind="stable")[:size])
            # Every tube that is run gives its scatter.
            kept |= self.scatter & np.isin(self.tube_of_marker, self.tube_of_marker[kept])
            columns = self._usable_features(kept)
            if len(columns) > 0:  # if no feature would be left, the fold keeps the panel that it has
                values = of_training.take(columns, axis=1)
                rule = self.trainer.rule(values, split.train, columns)
                fold = replace(reduced.fold, scores=rules.scores(rule, of_test.take(columns, axis=1)))
                reduced = self._weighed(fold, rule, kept, values)
            by_size.append(reduced)
        return by_size

    def _usable_features(self, kept: Mask) -> Ints:
        """Return the indices of the features that need no marker but the `kept` ones."""
        return np.flatnonzero(self.needs @ ~kept == 0)

    def _weighed(self, fold: Fold, rule: rules.Rule, kept: Mask, values: Floats) -> _ReducedFold:
        """A marker's importance is the SD of its part of the training scores, the classes weighted equally.

        `values` are those of the fold's training samples.
        """
        by_feature = rule.contributions(values)
        samples, scored_classes, features = by_feature.shape
        by_marker = by_feature.reshape(-1, features) @ self.needs[self._usable_features(kept)]
        by_marker = by_marker.reshape(samples, scored_classes, -1)
        class_of = self.trainer.labels.class_of[fold.split.train]
        weights = 1 / (np.bincount(class_of)[class_of] * len(np.unique(class_of)))
        centred = by_marker - np.tensordot(weights, by_marker, 1)
        variances = np.tensordot(weights, centred**2, 1)  # scored classes by markers
        return _ReducedFold(fold, kept, np.sqrt(variances.sum(axis=0)))


def _markers_needed(features: Sequence[Feature]) -> tuple[tuple[TubeMarker, ...], csr_array]:
    """Return all markers, and a matrix of features by markers that splits each feature equally among its own."""
    column_of: dict[TubeMarker, int] = {}
    rows, columns, shares = [], [], []
    for row, feature in enumerate(features):
        for pair in markers_of(feature):
            rows.append(row)
            columns.append(column_of.setdefault(pair, len(column_of)))
            shares.append(1 / len(feature.markers))
    return tuple(column_of), csr_array((shares, (rows, columns)))


def _smaller_sizes(count: int) -> list[int]:
    """Return the sizes to try: a quarter fewer at a time while there are many, and then one fewer."""
    sizes = []
    while count > 1:
        count -= 1 if count <= 8 else count // 4
        sizes.append(count)
    return sizes
