"""The saved steps, and how they are applied to a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.data.channels import match_all, unique_names
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import DECIMAL_COMMAS, Spillover
from cytorule.errors import CytoruleError
from cytorule.preprocessing.compensation import (
    Setting,
    is_compensated,
    matrix_for,
    unmixing_weights,
)
from cytorule.preprocessing.scale_choice import TRANSFORMED
from cytorule.preprocessing.scales import Corrected, Logicle, Scale, plain
from cytorule.result import Table

_UNUSED = np.empty((0, 0))  # in place of the kernel's output that is not wanted


@dataclass(frozen=True, eq=False)
class Binding:
    """A preprocessing matched to one file's columns."""

    columns: list[int]  # where the file keeps each channel that is used
    spillover: Spillover | None  # the matrix that is applied
    sources: Ints  # the file's columns that are read
    weights: Floats  # used channels by sources
    scales: Sequence[Scale]
    ceilings: Floats  # the raw value of a saturated event in each used channel; infinite if not known

    @cached_property
    def _codes(self) -> tuple[Ints, Floats]:
        kinds, parameters = zip(*(scale.code for scale in self.scales), strict=True)
        return np.array(kinds, dtype=np.int64), np.array(parameters, dtype=np.float64)

    def scaled(self, block: Values, out: Floats | None = None) -> Floats:
        """Return raw events compensated and scaled, as events by used channels; NaN where a value is not finite.

        `out` may be in C order or in Fortran order, in which each channel's values are adjacent.
        """
        out = np.empty((len(block), len(self.columns))) if out is None else out
        self._run_kernel(block, out=out, sums=_UNUSED)
        for j, scale in enumerate(self.scales):
            if isinstance(base := plain(scale), Logicle):
                out[:, j] = base.forward(out[:, j])
            if isinstance(scale, Corrected):
                out[:, j] = scale.from_base(out[:, j])
        return out

    def totals(self, block: Values, origin: Floats, out: Floats | None = None) -> Floats:
        """Return the sums of `scaled(block) - origin` and of its squares. The scaled values go to `out`, if given."""
        if any(isinstance(scale, Logicle | Corrected) for scale in self.scales):
            steps = self.scaled(block, out) - origin
            return np.array([steps.sum(axis=0), np.einsum("ij,ij->j", steps, steps)])
        sums = np.zeros((3, len(origin)))  # the kernel reads the origin in row 0, and adds to rows 1 and 2
        sums[0] = origin
        self._run_kernel(block, out=_UNUSED if out is None else out, sums=sums)
        return sums[1:]

    def _run_kernel(self, block: Values, *, out: Floats, sums: Floats) -> None:
        from cytorule.preprocessing.scaling_kernel import mix_and_scale

        raw = np.ascontiguousarray(block).view()
        # numba would compile once for read-only arrays and again for writable ones, so all are made read-only.
        raw.flags.writeable = False
        by_event, by_channel = (out, _UNUSED) if out.flags.c_contiguous else (_UNUSED, out.T)
        mix_and_scale(raw, self.sources, self.weights, *self._codes, by_event, by_channel, sums)

    def saturated(self, block: Values) -> Mask:
        """Return which raw values are at the top of their range, as events by used channels."""
        return block[:, self.columns] >= self.ceilings


class Preprocessing(Struct, frozen=True, kw_only=True):
    """How raw events become the numbers that a model sees. The fields follow the order of the steps."""

    # Which files these are for.
    dataset: int = 1  # of an FCS file that holds several
    instruments: tuple[str, ...] = ()  # that measured the training files

    # Step 1: channels.
    channels: tuple[Channel, ...]  # as the first training file described them
    ceilings: tuple[float | None, ...]  # the raw value of a saturated event in each, where it is known
    left_out: dict[str, str] = {}  # the reason, by the channel's title

    # Step 2: compensation.
    compensation: Setting = "auto"
    compensated: bool = False  # whether the training values were, by us or by an earlier program
    learnt_in_format_1: bool = False  # see `matrix_for`

    # Step 3: scales.
    scales: tuple[Scale, ...]
    reasons: tuple[str, ...]  # why each scale was chosen

    def __post_init__(self) -> None:
        if not 0 < len(self.channels) == len(self.scales) == len(self.reasons) == len(self.ceilings):
            raise CytoruleError("each channel needs one scale, reason and ceiling", code="invalid_model")

    @property
    def transformed(self) -> bool:
        """Whether the training values had been transformed by another program."""
        return TRANSFORMED in self.reasons

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each used channel, as shown to people."""
        return unique_names(self.channels)

    @property
    def from_tables(self) -> bool:
        """Whether the training values came from tables, which have no ranges, and were taken as compensated."""
        return self.compensation == "auto" and not (self.compensated or any(c.range for c in self.channels))

    def take(self, channels: Sequence[int]) -> "Preprocessing":
        """Return the same steps for some of the channels. A file then needs only those, and what compensates them."""
        return replace(
            self,
            channels=tuple(self.channels[j] for j in channels),
            ceilings=tuple(self.ceilings[j] for j in channels),
            scales=tuple(self.scales[j] for j in channels),
            reasons=tuple(self.reasons[j] for j in channels),
        )

    def matrix_for(self, sample: Sample) -> Spillover | None:
        """Return the matrix that is applied to a file, if any.

        A rule holds only for values that are treated as its training values were. Models of format 1 were
        learnt with spectra inverted as if they were spillover, and without any matrix that has decimal commas.
        """
        if self.learnt_in_format_1 and self.compensation == "auto" and sample.spillover is not None:
            if self.compensated and not sample.spillover.is_plausible:
                return sample.spillover
            if not self.compensated and any(note.code == DECIMAL_COMMAS for note in sample.notes):
                return None
        return matrix_for(sample, self.compensation)

    def is_compensated(self, sample: Sample) -> bool:
        """Return whether a file's values end up compensated, by these steps or by an earlier program."""
        return is_compensated(sample, "none") or self.matrix_for(sample) is not None

    def bind(self, sample: Sample) -> Binding:
        """Match the channels to a file by name, or refuse the file."""
        if sample.kind == "fcs" and sample.datasets > 1 and sample.dataset != self.dataset:
            raise CytoruleError(
                f"Data set {self.dataset} of {sample.name} is needed, not {sample.dataset}.",
                code="wrong_dataset",
                parameter="dataset",
                sample=sample.name,
            )
        columns = self.columns(sample)
        spillover = self.matrix_for(sample)
        sources, weights = unmixing_weights(sample, columns, spillover)
        ceilings = [
            sample.channels[column].ceiling or (np.inf if learnt is None else learnt)
            for column, learnt in zip(columns, self.ceilings, strict=True)
        ]
        return Binding(columns, spillover, sources, weights, self.scales, np.array(ceilings))

    def columns(self, sample: Sample) -> list[int]:
        """Return where a file keeps each used channel, or refuse the file."""
        # Most files of a study spell their channels exactly alike, which is much quicker to see than to match.
        places = {(channel.name, channel.label): i for i, channel in enumerate(sample.channels)}
        wanted = [(channel.name, channel.label) for channel in self.channels]
        if len(places) == len(sample.channels) and all(key in places for key in wanted):
            return [places[key] for key in wanted]
        return match_all(sample, self.channels)

    def apply(self, sample: Sample) -> Floats:
        """Return all of a file's events compensated and scaled, as events by used channels."""
        binding = self.bind(sample)
        values = np.empty((sample.events, len(self.channels)))

        def fill(span: tuple[int, int]) -> None:
            start, stop = span
            binding.scaled(sample.rows(start, stop), out=values[start:stop])

        parallel.run(fill, sample.spans())
        return values

    def describe_compensation(self) -> str:
        """Return a sentence on what is done about spillover."""
        if isinstance(self.compensation, Spillover):
            return "Compensated with the matrix that was given."
        if self.compensation == "none":
            return "No spillover matrix is applied: none was wanted, or the values are already transformed."
        if self.from_tables:
            return "A table has no spillover matrix, so its values are taken as compensated."
        if not self.compensated:
            return "The files have no spillover matrix to apply."
        return "Compensated with each file's own spillover matrix, unless it was already."

    def table(self) -> Table:
        """Return the channels used and left out, for people."""
        rows = [
            [c.title, str(scale), why]
            for c, scale, why in zip(self.channels, self.scales, self.reasons, strict=True)
        ]
        rows += [[title, "left out", why] for title, why in self.left_out.items()]
        return Table(
            "channels",
            "Channels",
            ["Channel", "Scale", "Why"],
            rows,
            note=self.describe_compensation(),
            brief=True,
        )
