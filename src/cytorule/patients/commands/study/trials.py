"""Train and test every criterion on the same draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Mask
from cytorule.numerics.roc import auc
from cytorule.patients.commands.study.draws import Draw, draw
from cytorule.patients.commands.study.result import DEFAULT
from cytorule.patients.methods.training import Trainer

DRAWS_PER_TASK = 20  # one draw is too little work to be worth sending to another machine


@dataclass(frozen=True, eq=False)
class Trial:
    """What each criterion made of one draw. The arrays are those of `StudyResult`, for this draw alone."""

    training_samples: int
    errors: Floats
    aucs: Floats
    chosen: Mask
    at_end: Mask


@dataclass(frozen=True)
class _Task:
    counts: tuple[int, ...]  # of training subjects
    draw_numbers: range


@dataclass(frozen=True, eq=False)
class Comparison:
    """The methods to compare. Both trainers have the same labels, but may have different features."""

    default: Trainer
    lasso: Trainer
    criteria: tuple[str, ...]

    def trials(self, sizes: Sequence[tuple[int, ...]], draws: int, client: Any) -> list[list[Trial]]:
        """Return sizes by draws. A size is the training counts of one share."""
        # Small and large sizes take turns, so that the progress so far predicts the time that is left.
        tasks = []
        for start in range(0, draws, DRAWS_PER_TASK):
            numbers = range(start, min(start + DRAWS_PER_TASK, draws))
            tasks += [_Task(counts, numbers) for counts in sizes]
        outcomes = parallel.run(self._run, tasks, client=client, label="Training on draws")
        by_size: dict[tuple[int, ...], list[Trial]] = {counts: [] for counts in sizes}
        for task, trials in zip(tasks, outcomes, strict=True):
            by_size[task.counts] += trials
        return list(by_size.values())

    def _run(self, task: _Task) -> list[Trial]:
        labels, seed = self.lasso.labels, self.lasso.seed
        return [self._trial(draw(labels, task.counts, seed, number)) for number in task.draw_numbers]

    def _trial(self, drawn: Draw) -> Trial:
        train, test = drawn.split.train, drawn.split.test
        values = self.lasso.features(train).values
        training_labels = self.lasso.labels.take(train)
        is_positive = self.lasso.labels.class_of[test] == 1
        lasso = self.lasso.method.lasso
        candidates = lasso.candidates(values[train], training_labels)  # every criterion chooses among these

        count = len(self.criteria)
        errors, aucs = np.empty(count), np.empty(count)
        chosen, at_end = np.zeros((count, values.shape[1]), bool), np.zeros(count, bool)
        for row, criterion in enumerate(self.criteria):
            if criterion == DEFAULT:
                fold = replace(self.default, seed=drawn.seed).train(drawn.split)
                scores, called_positive = fold.scores[:, 1], fold.calls == 1
            else:
                model = replace(lasso, select=criterion).choose(candidates, training_labels, drawn.seed)
                scores = model.scores(values[test])
                called_positive = scores > 0
                chosen[row] = model.coefficients != 0
                at_end[row] = model.at_end
            errors[row] = np.mean(called_positive != is_positive)
            aucs[row] = auc(scores, is_positive)
        return Trial(len(train), errors, aucs, chosen, at_end)
