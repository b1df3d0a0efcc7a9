"""The account of a fitted cell rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.fit import tables as fit_tables
from cytorule.cells.commands.fit import wording as fit_wording
from cytorule.cells.commands.fit.held_out import HeldOut
from cytorule.cells.commands.fit.panel import Panel, reduce_panel
from cytorule.cells.methods.fitter import SIMPLE, UNCONSTRAINED, Fitter
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.model import CellModel
from cytorule.cells.targets import Target
from cytorule.cells.training import Learnt, Trial, cross_validate
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.labelled.events import Events
from cytorule.numerics import binomial, roc
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import joined, percent

NEAR = 0.05  # in merit, for a quick method to stand in for the rule's own


@dataclass(frozen=True)
class Rival:
    """The best rule that is not made of gates, at the leak that the gates have."""

    method: str
    yield_: float


@dataclass(frozen=True, eq=False, repr=False)
class CellFit(FolderResult):
    """A model, and how it did on cells that took no part in fitting it, picking it or setting its cutoff.

    What only the report needs, such as `panel` and `rival`, is computed when first asked for.
    """

    model: CellModel
    held_out: HeldOut
    learnt: Learnt
    fitter: Fitter
    notes: Sequence[str]
    provenance: Provenance

    command: ClassVar[str] = "cells fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("cells")}

    @property
    def target(self) -> Target:
        return self.fitter.target

    @property
    def samples(self) -> tuple[str, ...]:
        return self.learnt.training.samples

    @property
    def totals(self) -> Ints:
        """The cells in the files, samples by classes."""
        return self.learnt.training.totals

    @property
    def used(self) -> dict[str, Ints]:
        """The cells of each class that fitted the rule, were set aside, and were cross-validated."""
        training, aside = self.learnt.training.counts(), self.learnt.aside.counts()
        streamed = self.model.method in ("lda", "qda")
        return {
            "fit": self.totals.sum(axis=0) - aside if streamed else training,
            "calibrate": aside,
            "validate": training,
        }

    @cached_property
    def shown(self) -> Events:
        """A random draw of the events, for dot plots."""
        return self.learnt.training.thinned(5000, np.random.default_rng(0))

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        """The held-out cells that were kept, and all that were tested, each as samples by classes."""
        strata = self.held_out.groups * len(self.model.classes) + self.held_out.labels
        kept = strata[self.held_out.scores > self.model.cutoff]
        shape = self.totals.shape
        return np.bincount(kept, minlength=self.totals.size).reshape(shape), np.bincount(
            strata, minlength=self.totals.size
        ).reshape(shape)

    def share_kept(self, classes: Mask) -> float:
        """Return the held-out share kept of some classes, pooled by their numbers in the files."""
        kept, tested = (counts.sum(axis=0)[classes] for counts in self.counts)
        return float(np.average(kept / tested, weights=self.totals.sum(axis=0)[classes]))

    @cached_property
    def kept_in_training(self) -> Floats:
        """The share of each class that the saved rule keeps, of the cells that it was fitted to."""
        events = self.shown
        return (
            np.bincount(events.labels, self.model.score(events.values) > self.model.cutoff) / events.counts()
        )

    def interval(self, label: int) -> tuple[float, float]:
        """Return 95% limits for the share kept of a class.

        Under a guarantee, yield varies from rule to rule. So where folds of cells stand in for the saved
        rule, its limits reach to each fold's yield and to its own in training, which `flexible` overstates.
        """
        held, folds = self.held_out, self.learnt.folds
        low, high = binomial.interval(*(int(counts[:, label].sum()) for counts in self.counts))
        if (
            folds
            and self.model.guarantee
            and self.target.wanted[label]
            and not (held.by_sample or label in held.direct)
        ):
            rows, own = held.labels == label, self.kept_in_training[label]
            kept, of_event = (
                held.scores[rows] > self.model.cutoff,
                folds.of_event[self.learnt.training.labels == label],
            )
            each = [kept[of_event == fold].mean() for fold in np.unique(of_event)]
            return min(low, own, *each), max(high, own * (self.model.method != "flexible"), *each)
        return low, high

    @property
    def yield_(self) -> float:
        return self.share_kept(self.target.wanted)

    @property
    def leak(self) -> float:
        return self.share_kept(~self.target.wanted)

    @property
    def prevalence(self) -> float:
        """The share of unwanted cells before the sort: as stated, or else as in the files."""
        return self.target.prevalence or float(self.totals[:, ~self.target.wanted].sum() / self.totals.sum())

    @property
    def purity(self) -> float | None:
        """The held-out purity at `prevalence`; None if nothing is kept."""
        good, bad = (1 - self.prevalence) * self.yield_, self.prevalence * self.leak
        return good / (good + bad) if good + bad else None

    @cached_property
    def tried(self) -> dict[str, float]:
        """Each method's cross-validated merit, which `target.measure` names."""
        labels = self.learnt.training.labels
        return {name: self.target.merit(trial.scores, labels) for name, trial in self.learnt.trials.items()}

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The trials of the methods tried, and of every simple one."""
        learnt = self.learnt
        assert learnt.folds is not None
        missing = [name for name in SIMPLE if name not in learnt.trials]
        return {**learnt.trials, **cross_validate(learnt.training, learnt.folds, missing, self.fitter)[1]}

    def _merit(self, method: str) -> float:
        return self.target.merit(self.trials[method].scores, self.learnt.training.labels)

    @cached_property
    def panel(self) -> Panel | None:
        """Channel dropping. Unless `panel` was asked for, the best quick method stands in for a slow one."""
        names, method = self.model.preprocessing.names, self.model.method
        if not (method in SIMPLE or self.provenance.settings["panel"]):
            method = max(SIMPLE if len(self.model.classes) == 2 else ("lda", "qda"), key=self._merit)
        return reduce_panel(self.learnt.training, names, method, self.fitter) if len(names) > 1 else None

    def panel_verdict(self, panel: Panel) -> str:
        """Return what the dropping of channels shows. A stand-in far worse than the rule cannot speak for it."""
        own = self.model.method
        smallest = f"smallest panel within one percentage point of the full one is {joined(panel.smallest)}."
        if panel.method == own:
            return f"The {smallest}"
        if isinstance(rule := self.model.rule, GateRule):
            names = self.model.preprocessing.names
            used = joined(dict.fromkeys(names[j] for gate in rule.gates for j in gate.channels))
            return f"The gates need only {used}. These figures are for {panel.method}; --panel gives theirs."
        theirs, ours = self._merit(panel.method), self.tried[own]
        if theirs >= ours - NEAR:
            return f"The {smallest} Here {panel.method} stands in for {own}, which --panel would use."
        return (
            f"These figures are for {panel.method}, which reaches only {percent(theirs)} where the saved rule "
            f"reaches {percent(ours)}, so they do not show which channels that rule needs. For that, give --panel."
        )

    @cached_property
    def rival(self) -> Rival | None:
        """What gates cost in yield; None for the other methods."""
        events, folds = self.learnt.training, self.learnt.folds
        if self.model.method != "gates" or folds is None:
            return None
        positive = events.wanted[events.labels]
        trials = cross_validate(events, folds, UNCONSTRAINED, self.fitter)[1]
        rivals = (
            Rival(name, roc.roc_curve(trial.scores, positive).true_positive_at(self.leak))
            for name, trial in trials.items()
        )
        return max(rivals, key=lambda rival: rival.yield_)

    def headline(self) -> str:
        return fit_wording.headline(self)

    def attention(self) -> list[str]:
        return fit_wording.attention(self)

    def brief_tables(self) -> list[Table]:
        return fit_tables.brief(self)

    def tables(self) -> list[Table]:
        return [*self.brief_tables(), *fit_tables.detailed(self)]

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        model, area, (kept, tested) = self.model, self.held_out.area, self.counts

        def shares(kept: Ints, tested: Ints) -> dict[str, float]:
            return {name: float(k / n) for name, k, n in zip(model.classes, kept, tested, strict=True) if n}

        def pooled(sample: int, classes: Mask) -> float | None:
            cells = tested[sample, classes].sum()
            return float(kept[sample, classes].sum() / cells) if cells else None

        held_out = {
            "auc": area.auc,
            "auc_interval": None if area.lower is None else [area.lower, area.upper],
            "yield": self.yield_,
            "leak": self.leak,
            "log_depletion": -math.log10(self.leak) if self.leak else None,
            "purity": self.purity,
            "prevalence": self.prevalence,
            "kept_by_class": shares(kept.sum(axis=0), tested.sum(axis=0)),
            "samples": [
                {
                    "sample": name,
                    "yield": pooled(s, model.wanted),
                    "leak": pooled(s, ~model.wanted),
                    "kept_by_class": shares(kept[s], tested[s]),
                }
                for s, name in enumerate(self.samples)
            ],
            "folds": self.held_out.folds,
            "by_sample": self.held_out.by_sample,
        }
        asked = self.panel if self.provenance.settings["panel"] else None
        return {
            "method": model.method,
            "classes": model.classes,
            "keep": model.keep,
            "channels": model.preprocessing.names,
            "left_out": model.preprocessing.left_out,
            "cutoff": model.cutoff,
            "guarantee": msgspec.to_builtins(model.guarantee),
            "held_out": held_out,
            "tried": self.tried,
            "panel": msgspec.to_builtins(asked),
            "attention": self.attention(),
        }

    def command_line(self) -> list[str]:
        """Return the words of the command that repeats this fit, less its target. Files go by name only."""
        settings, words = self.provenance.settings, ["cytorule", "cells", "fit"]
        classes: Mapping[str, Sequence[Any]] = settings["classes"]
        for name, files in classes.items():
            words += [word for file in files for word in ("--class", f"{name}={_word(file)}")]
        usual = {"compensation": "auto", "transform": "auto", "max_gates": 5, "confidence": 0.95, "seed": 0}
        given = {**settings, "method": self.model.method, "seed": self.provenance.seed}
        given["channels"] = ",".join(settings["channels"] or ())
        sources = "data", "label", "gates", "parent", "keep", "purge", "group"
        for key in (*sources, "channels", "dataset", "method", *usual):
            if given[key] and given[key] != usual.get(key):
                values = given[key] if isinstance(given[key], list) else [given[key]]
                words += [f"--{key.replace('_', '-')}", *map(_word, values)]
        return [*words, *["--allow-small"] * settings["allow_small"], "--out", "rule"]

    def describe(self) -> str:
        """Return how the rule was made and measured, in sentences for a paper's methods."""
        return fit_wording.prose(self)


def _word(value: Any) -> str:
    return value.name if isinstance(value, Path) else str(value)
