"""The result of `cells fit`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from cytorule.arrays import Ints, Mask
from cytorule.cells.commands.fit import cleaning, findings, tables, wording
from cytorule.cells.commands.fit.performance import Performance
from cytorule.findings import Finding, messages
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.labelled.cleaning import Cleaning
from cytorule.result import FolderResult, Provenance, Table


@dataclass(frozen=True, eq=False, repr=False)
class CellFit(Performance, FolderResult):
    """A rule for cells, and how it did on cells that took no part in making it.

    Attributes
    ----------
    model
        The rule with its preprocessing and cutoff, to save, apply or export.
    yield_, leak, purity
        The held-out shares of wanted cells kept, of unwanted cells kept, and of kept cells that are wanted.
    cleaning
        What was left out as debris, doublets or unstable flow. `cleaning.removed` has the counts by file.
    panel
        What dropping channels costs. `panel.smallest` names the fewest that do about as well as all.
    """

    cleaning: Cleaning
    provenance: Provenance

    command: ClassVar[str] = "cells fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("cells")}

    def headline(self) -> str:
        return wording.headline(self)

    def describe(self) -> str:
        """Return how the rule was made and measured, in sentences for a paper's methods."""
        return cleaning.sentence(self.cleaning) + wording.methods(self)

    def findings(self) -> list[Finding]:
        return findings.of_fit(self)

    def brief_tables(self) -> list[Table]:
        return [*tables.brief(self), *cleaning.table(self.cleaning)]

    def tables(self) -> list[Table]:
        return [*self.brief_tables(), *tables.detailed(self)]

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        model = self.model
        return {
            "method": model.method,
            "classes": model.classes,
            "keep": model.keep,
            "channels": model.preprocessing.names,
            "left_out": model.preprocessing.left_out,
            "cleanup": msgspec.to_builtins(list(self.cleaning.removed)),
            "cutoff": model.cutoff,
            "guarantee": msgspec.to_builtins(model.guarantee),
            "held_out": self._held_out_fields(),
            "tried": self.tried,
            "panel": msgspec.to_builtins(self.panel) if self.panel_requested else None,
            "attention": messages(self.findings()),
        }

    def _held_out_fields(self) -> dict[str, Any]:
        area, wanted = self.held_out.area, self.model.wanted
        samples = [
            {
                "sample": name,
                "yield": _share(kept, tested, wanted),
                "leak": _share(kept, tested, ~wanted),
                "kept_by_class": self._shares_by_name(kept, tested),
            }
            for name, kept, tested in zip(self.samples, self.kept, self.tested, strict=True)
        ]
        return {
            "auc": area.auc,
            "auc_interval": None if area.lower is None else [area.lower, area.upper],
            "yield": self.yield_,
            "leak": self.leak,
            "log_depletion": -math.log10(self.leak) if self.leak else None,
            "purity": self.purity,
            "prevalence": self.prevalence,
            "kept_by_class": self._shares_by_name(self.kept.sum(axis=0), self.tested.sum(axis=0)),
            "samples": samples,
            "folds": self.held_out.folds,
            "by_sample": self.held_out.by_sample,
        }

    def _shares_by_name(self, kept: Ints, tested: Ints) -> dict[str, float]:
        classes = enumerate(self.model.classes)
        return {name: float(kept[label] / tested[label]) for label, name in classes if tested[label]}


def _share(kept: Ints, tested: Ints, classes: Mask) -> float | None:
    """Return the share kept of the marked classes' cells, or None if none was tested."""
    cells = tested[classes].sum()
    return float(kept[classes].sum() / cells) if cells else None
