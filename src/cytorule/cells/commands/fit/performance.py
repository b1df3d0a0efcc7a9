"""The figures of a fitted cell rule, from which its sentences, findings, tables and plots are all made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.fit.held_out import HeldOut
from cytorule.cells.commands.fit.panel import Panel, reduce_panel
from cytorule.cells.methods.comparison import Trial, cross_validate
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.metrics import metric
from cytorule.cells.model import CellModel
from cytorule.cells.targets import Target
from cytorule.cells.training import Learnt
from cytorule.classifiers.fitting import CLASSIFIERS, QUICK_METHODS
from cytorule.findings import Finding
from cytorule.labelled.events import Events, count_strata
from cytorule.numerics import binomial, roc

SHOWN_PER_CLASS = 5000  # enough for a dot plot


@dataclass(frozen=True)
class Rival:
    """The best rule that is not made of gates, and its yield at the leak that the gates have."""

    method: str
    yield_: float


@dataclass(frozen=True, eq=False, repr=False)
class Performance:
    """A model, and how it did on cells that took no part in fitting it, choosing it or setting its cutoff.

    What takes further fits, such as `panel` and `rival`, is computed when first asked for.
    """

    model: CellModel
    held_out: HeldOut
    learnt: Learnt
    channels_offered: Sequence[str]  # the columns of the cells in `learnt`; saved gates may read fewer
    fitter: Fitter
    panel_requested: bool
    input_findings: Sequence[Finding]  # from reading the labelled cells

    @property
    def target(self) -> Target:
        return self.fitter.target

    @property
    def samples(self) -> tuple[str, ...]:
        return self.learnt.training.samples

    @property
    def totals(self) -> Ints:
        """The numbers of cells in the files, samples by classes."""
        return self.learnt.training.totals

    @property
    def cells_fitted(self) -> Ints:
        """The number of cells of each class that the saved rule was fitted to."""
        if self.model.method in ("lda", "qda"):  # these also use the cells that are not held in memory
            return self.totals.sum(axis=0) - self.learnt.reserved.counts()
        return self.learnt.training.counts()

    @cached_property
    def shown(self) -> Events:
        """A random draw of the training cells, on the saved rule's channels, for dot plots."""
        drawn = self.learnt.training.subsample(SHOWN_PER_CLASS, np.random.default_rng(0))
        columns = [self.channels_offered.index(name) for name in self.model.preprocessing.names]
        return replace(drawn, values=drawn.values.take(columns, axis=1))

    @cached_property
    def tested(self) -> Ints:
        """The numbers of held-out cells, samples by classes."""
        return count_strata(self.held_out.labels, self.held_out.groups, self.totals.shape)

    @cached_property
    def kept(self) -> Ints:
        """The numbers of held-out cells that were kept, samples by classes."""
        rows = self.held_out.scores > self.model.cutoff
        return count_strata(self.held_out.labels[rows], self.held_out.groups[rows], self.totals.shape)

    @property
    def kept_by_class(self) -> Floats:
        """The share of each class's held-out cells that was kept."""
        return self.kept.sum(axis=0) / self.tested.sum(axis=0)

    @cached_property
    def kept_in_training(self) -> Floats:
        """The share of each class that the saved rule keeps, of the cells that it was fitted to."""
        kept = self.model.score(self.shown.values) > self.model.cutoff
        return np.bincount(self.shown.labels, kept) / self.shown.counts()

    def pooled(self, shares: Floats, classes: Mask) -> float:
        """Return the mean of the marked classes' shares, weighted by their numbers in the files."""
        return float(np.average(shares[classes], weights=self.totals.sum(axis=0)[classes]))

    @property
    def yield_(self) -> float:
        """The held-out share of wanted cells that is kept."""
        return self.pooled(self.kept_by_class, self.target.wanted)

    @property
    def leak(self) -> float:
        """The held-out share of unwanted cells that is kept."""
        return self.pooled(self.kept_by_class, ~self.target.wanted)

    @property
    def prevalence(self) -> float:
        """The share of unwanted cells before the sort: as stated, or else as in the files."""
        if self.target.prevalence is not None:
            return self.target.prevalence
        return float(self.totals[:, ~self.target.wanted].sum() / self.totals.sum())

    @property
    def purity(self) -> float | None:
        """The held-out purity at `prevalence`; None if nothing is kept."""
        return self.purity_at(self.leak)

    def purity_at(self, leak: float) -> float | None:
        """Return the purity that the held-out yield would give with this leak."""
        wanted_kept = (1 - self.prevalence) * self.yield_
        all_kept = wanted_kept + self.prevalence * leak
        return wanted_kept / all_kept if all_kept else None

    def interval(self, label: int) -> tuple[float, float]:
        """Return 95% limits for the share of a class that is kept.

        Under a guarantee the cutoff rests on a few cells, so yield varies from rule to rule by more than the
        counts suggest. Where a yield comes from folds of cells, and not from the saved rule, its limits are
        therefore widened to take in each fold's yield and the saved rule's own yield in training.
        """
        held = self.held_out
        low, high = binomial.interval(int(self.kept[:, label].sum()), int(self.tested[:, label].sum()))
        from_folds_of_cells = not held.by_sample and label not in held.tested_directly
        if not (self.model.guarantee and self.target.wanted[label] and from_folds_of_cells):
            return low, high
        kept = held.scores[held.labels == label] > self.model.cutoff
        fold_of = self.learnt.folds.of_event[self.learnt.training.labels == label]
        fold_yields = [kept[fold_of == fold].mean() for fold in np.unique(fold_of)]
        in_training = self.kept_in_training[label]
        low, high = min(low, in_training, *fold_yields), max(high, *fold_yields)
        if self.model.method != "flexible":  # which fits its training cells too closely for that to count
            high = max(high, in_training)
        return low, high

    @cached_property
    def tried(self) -> dict[str, float]:
        """The cross-validated metric of each method that was tried."""
        labels = self.learnt.training.labels
        return {name: metric(self.target, trial.scores, labels) for name, trial in self.learnt.trials.items()}

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The trials of the methods that were tried, and of every quick one."""
        learnt = self.learnt
        missing = [method for method in QUICK_METHODS if method not in learnt.trials]
        return {**learnt.trials, **cross_validate(learnt.training, learnt.folds, missing, self.fitter)}

    def metric_of(self, method: str) -> float:
        """Return the cross-validated metric of a method in `trials`."""
        return metric(self.target, self.trials[method].scores, self.learnt.training.labels)

    @cached_property
    def panel(self) -> Panel | None:
        """What dropping channels costs; None if there is only one.

        Unless the panel was asked for, the best quick method stands in for a slow one.
        """
        names, method = self.channels_offered, self.model.method
        if len(names) == 1:
            return None
        if method not in QUICK_METHODS and not self.panel_requested:
            # Logistic regression is quick only for two classes.
            stand_ins = QUICK_METHODS if len(self.model.classes) == 2 else ("lda", "qda")
            method = max(stand_ins, key=self.metric_of)
        return reduce_panel(self.learnt.training, names, method, self.fitter)

    @cached_property
    def rival(self) -> Rival | None:
        """What gates cost in yield; None for the other methods."""
        if self.model.method != "gates":
            return None
        events = self.learnt.training
        wanted = self.target.wanted[events.labels]
        trials = cross_validate(events, self.learnt.folds, CLASSIFIERS, self.fitter)
        rivals = [
            Rival(method, roc.roc_curve(trial.scores, wanted).true_positive_at(self.leak))
            for method, trial in trials.items()
        ]
        return max(rivals, key=lambda rival: rival.yield_)
