"""What a file holds, what was repaired in reading it, and what a fit would do with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.io.events import Source, read
from cytorule.preprocessing.learning import Compensation, learn
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.result import Provenance, Result, Table
from cytorule.wording import listing

MATRIX_SHOWN = 16  # a larger one is left to --json


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """Means are of the finite scale values, before compensation."""

    sample: Sample
    means: Floats
    missing: Ints
    preprocessing: Preprocessing | None
    refusal: str  # why there is no preprocessing
    provenance: Provenance

    command: ClassVar[str] = "inspect"

    @property
    def applied(self) -> Spillover | None:
        """The matrix that a fit would apply."""
        return self.preprocessing.bind(self.sample).spillover if self.preprocessing else None

    def headline(self) -> str:
        sample = self.sample
        kind = f"FCS {sample.version}" if sample.version else f"{sample.kind} table"
        source = f" from {sample.instrument}" if sample.instrument else ""
        size = f"{sample.events:,} events on {len(sample.channels)} channels"
        return f"{sample.name}: {kind}{source}, {size}. {self._compensation()}"

    def _compensation(self) -> str:
        if self.applied is not None:
            return f"A fit would compensate {len(self.applied.channels)} channels."
        if self.sample.spillover is None:
            return "It has no spillover matrix to apply."
        if self.sample.spillover.is_identity:
            return "Its spillover matrix changes nothing."
        return self.preprocessing.describe_compensation() if self.preprocessing else ""

    def attention(self) -> list[str]:
        gaps = [f"{c.marker} ({n:,})" for c, n in zip(self.sample.channels, self.missing, strict=True) if n]
        notes = [
            *self.sample.notes,
            *self.sample.repairs,
            self.refusal,
            gaps and f"Missing or infinite values: {listing(gaps)}.",
        ]
        return [getattr(note, "message", note) for note in notes if note]

    def _channels(self) -> list[dict[str, Any]]:
        plan: dict[str, tuple[str | None, str]] = {}
        if pre := self.preprocessing:
            columns = [self.sample.channels[i].title for i in pre.bind(self.sample).columns]
            plan = {title: (None, why) for title, why in pre.left_out.items()}
            plan |= zip(columns, zip(map(str, pre.scales), pre.reasons, strict=True), strict=True)
        return [
            {"name": c.name, "label": c.label, "mean": mean, "range": c.range}
            | dict(zip(("scale", "why"), plan.get(c.title, (None, "")), strict=True))
            for c, mean in zip(self.sample.channels, self.means.tolist(), strict=True)
        ]

    def tables(self) -> list[Table]:
        rows = [[*{**row, "scale": row["scale"] or "left out"}.values()] for row in self._channels()]
        note = f"Text columns: {listing(self.sample.text)}." if self.sample.text else ""
        columns = ["Detector", "Marker", "Mean", "Range", "Scale in a fit", "Why"]
        tables = [Table("channels", "Channels", columns, rows, note=note, brief=True)]
        if matrix := self.applied:
            rows = [[name, *row] for name, row in zip(matrix.channels, 100 * matrix.matrix, strict=True)]
            formats = dict.fromkeys(matrix.channels, "{:.1f}".format)
            title, columns = "Spillover, % of each dye (row) in each detector", ["", *matrix.channels]
            tables.append(Table("spillover", title, columns, rows, formats, brief=len(rows) <= MATRIX_SHOWN))
        return tables

    def fields(self) -> dict[str, Any]:
        sample = self.sample
        return {
            "file": sample.name,
            "version": sample.version or None,
            "instrument": sample.instrument or None,
            "dataset": sample.dataset,
            "datasets": sample.datasets,
            "events": sample.events,
            "channels": self._channels(),
            "text_columns": list(sample.text),
            "spillover": sample.spillover,
            "compensation": self.applied,
            "notes": self.attention(),
        }


def inspect(
    source: Source,
    *,
    dataset: int | None = None,
    channels: Sequence[str] | None = None,
    compensation: Compensation = "auto",
    transform: str = "auto",
) -> Inspection:
    """Describe a file, and the channels, matrix and scales that a fit with these options would use."""
    sample = read(source, dataset=dataset)
    preprocessing, refusal = None, ""
    try:
        preprocessing = learn([sample], channels=channels, compensation=compensation, transform=transform)
    except CytoruleError as error:
        if (channels, compensation, transform) != (None, "auto", "auto"):
            raise
        refusal = f"A fit would be refused: {error}"

    def totals(span: tuple[int, int]) -> Floats:
        block = sample.rows(*span)
        finite = np.isfinite(block)
        with np.errstate(over="ignore", invalid="ignore"):
            if finite.all():
                return np.array([np.einsum("ij->j", block, dtype=np.float64), np.zeros(block.shape[1])])
            return np.array([block.sum(axis=0, dtype=np.float64, where=finite), (~finite).sum(axis=0)])

    sums, missing = sum(parallel.stream(totals, sample.spans()), np.zeros((2, len(sample.channels))))
    counts = sample.events - missing
    means = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
    settings = {"dataset": sample.dataset, "channels": channels, "transform": transform}
    provenance = Provenance(settings, [sample.path] if sample.path else [])
    return Inspection(sample, means, missing.astype(np.int64), preprocessing, refusal, provenance)
