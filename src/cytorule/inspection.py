"""What a file holds, what was repaired in reading it, and what a fit would do with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.data.sample import Sample
from cytorule.data.spillover import UNREADABLE_MATRIX, Spillover
from cytorule.errors import CytoruleError
from cytorule.findings import Finding, messages
from cytorule.io.events import Source, read
from cytorule.preprocessing.compensation import Compensation
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.result import Provenance, Result, Table
from cytorule.wording import listing

MATRIX_SHOWN = 16  # a matrix of more channels is too wide for a terminal, and is given only in the summary


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """A description of one file.

    Attributes
    ----------
    means, missing
        For each channel, the mean of its finite scale values before compensation, and how many are not finite.
    preprocessing, refusal
        What a fit would do with the file or, if it would refuse it, why.
    """

    sample: Sample
    means: Floats
    missing: Ints
    preprocessing: Preprocessing | None
    refusal: Finding | None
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
        if any(note.code == UNREADABLE_MATRIX for note in self.sample.notes):
            return "Its spillover matrix cannot be used."
        if self.sample.spillover is None or not self.sample.spillover.is_plausible:
            return "It has no spillover matrix to apply."
        if self.sample.spillover.is_identity:
            return "Its spillover matrix changes nothing."
        return self.preprocessing.describe_compensation() if self.preprocessing else ""

    def findings(self) -> list[Finding]:
        found = [*self.sample.notes, *self.sample.repairs]
        if self.refusal is not None:
            found.append(self.refusal)
        counts = zip(self.sample.channels, self.missing, strict=True)
        gaps = [f"{channel.marker} ({count:,})" for channel, count in counts if count]
        if gaps:
            found.append(
                Finding("missing_values", "warning", f"Missing or infinite values: {listing(gaps)}.")
            )
        return found

    def _channels(self) -> list[dict[str, Any]]:
        """Return a record of each channel. Its scale is None if a fit would leave it out."""
        left_out = self.preprocessing.left_out if self.preprocessing else {}
        records: list[dict[str, Any]] = [
            {
                "name": channel.name,
                "label": channel.label,
                "mean": mean,
                "range": channel.range,
                "scale": None,
                "why": left_out.get(channel.title, ""),
            }
            for channel, mean in zip(self.sample.channels, self.means.tolist(), strict=True)
        ]
        if steps := self.preprocessing:
            for column, scale, why in zip(
                steps.columns(self.sample), steps.scales, steps.reasons, strict=True
            ):
                records[column] |= {"scale": str(scale), "why": why}
        return records

    def tables(self) -> list[Table]:
        rows = [
            [c["name"], c["label"], c["mean"], c["range"], c["scale"] or "left out", c["why"]]
            for c in self._channels()
        ]
        note = f"Text columns: {listing(self.sample.text)}." if self.sample.text else ""
        columns = ["Detector", "Marker", "Mean", "Range", "Scale in a fit", "Why"]
        tables = [Table("channels", "Channels", columns, rows, note=note, brief=True)]
        if self.applied is not None:
            tables.append(_spillover_table(self.applied))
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
            "notes": messages(self.findings()),
        }


def _spillover_table(spillover: Spillover) -> Table:
    return Table(
        "spillover",
        "Spillover, % of each dye (row) in each detector",
        ["", *spillover.channels],
        [[dye, *row] for dye, row in zip(spillover.dyes, 100 * spillover.matrix, strict=True)],
        dict.fromkeys(spillover.channels, "{:.1f}".format),
        brief=len(spillover.channels) <= MATRIX_SHOWN,
    )


def inspect(
    source: Source,
    *,
    dataset: int | None = None,
    channels: Sequence[str] | None = None,
    compensation: Compensation = "auto",
    transform: str = "auto",
) -> Inspection:
    """Describe a file, and the channels, matrix and scales that a fit with these options would use.

    Parameters
    ----------
    source
        The path of an FCS file or a table of events, or events in memory.
    dataset
        Which data set to read, counting from 1, in an FCS file that holds several.
    channels
        The detectors or markers to use. By default, every measurement.
    compensation
        "auto" for the file's own spillover matrix, "none", or the path of a table that holds a matrix.
    transform
        "auto", "arcsinh", "arcsinh:COFACTOR", "logicle", "log", "linear" or "none".
    """
    sample = read(source, dataset=dataset)
    preprocessing, refusal = None, None
    try:
        preprocessing = learn([sample], channels=channels, compensation=compensation, transform=transform)
    except CytoruleError as error:
        if channels is not None or compensation != "auto" or transform != "auto":
            raise  # the fault may be in an option, and not in the file
        refusal = error.finding().changed(severity="warning", message=f"A fit would be refused: {error}")
    means, missing = _means_and_missing(sample)
    settings = {"dataset": sample.dataset, "channels": channels, "transform": transform}
    provenance = Provenance(settings, [sample.path] if sample.path else [])
    return Inspection(sample, means, missing, preprocessing, refusal, provenance)


def _means_and_missing(sample: Sample) -> tuple[Floats, Ints]:
    """Return each channel's mean over its finite values, and the number of its other values."""

    def totals(span: tuple[int, int]) -> Floats:
        block = sample.rows(*span)
        finite = np.isfinite(block)
        with np.errstate(over="ignore", invalid="ignore"):
            if finite.all():  # einsum adds up columns faster than sum does
                return np.array([np.einsum("ij->j", block, dtype=np.float64), np.zeros(block.shape[1])])
            return np.array([block.sum(axis=0, dtype=np.float64, where=finite), (~finite).sum(axis=0)])

    sums, missing = sum(parallel.stream(totals, sample.spans()), np.zeros((2, len(sample.channels))))
    counts = sample.events - missing
    means = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
    return means, missing.astype(np.int64)
