"""Channels, compensation and scales: what a model does to every file alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.data.channels import channel_key, match_all, stain, unique_names
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.preprocessing.scales import Logicle, Scale
from cytorule.result import Table
from cytorule.wording import listing

Setting = Literal["auto", "none"] | Spillover  # auto: each file's own matrix


@dataclass(frozen=True, eq=False)
class Binding:
    """A preprocessing matched to one file's columns."""

    columns: list[int]  # where the file keeps each channel that is used
    spillover: Spillover | None  # the matrix that is applied
    sources: Ints  # the file's columns that are read
    weights: Floats  # used channels by sources
    scales: Sequence[Scale]
    ceilings: Floats  # infinite where none is known

    @cached_property
    def _codes(self) -> tuple[Ints, Floats]:
        kinds, parameters = zip(*(scale.code for scale in self.scales), strict=True)
        return np.array(kinds, dtype=np.int64), np.array(parameters, dtype=np.float64)

    def scaled(self, block: Values, out: Floats | None = None) -> Floats:
        """Return raw events compensated and scaled, as events by used channels; NaN where a value is not finite."""
        out = np.empty((len(block), len(self.columns))) if out is None else out
        self._pass(block, out, np.empty((0, 0)))
        for j, scale in enumerate(self.scales):
            if isinstance(scale, Logicle):
                out[:, j] = scale.forward(out[:, j])
        return out

    def totals(self, block: Values, origin: Floats) -> Floats:
        """Return the sums of `scaled(block) - origin` and of its squares, without storing the scaled values."""
        if any(isinstance(scale, Logicle) for scale in self.scales):
            steps = self.scaled(block) - origin
            return np.array([steps.sum(axis=0), np.einsum("ij,ij->j", steps, steps)])
        sums = np.zeros((3, len(origin)))
        sums[0] = origin
        self._pass(block, np.empty((0, 0)), sums)
        return sums[1:]

    def _pass(self, block: Values, out: Floats, sums: Floats) -> None:
        from cytorule.preprocessing.scaling_kernel import mix_and_scale

        raw = np.ascontiguousarray(block).view()
        raw.flags.writeable = False  # one compiled version serves both kinds of array
        mix_and_scale(raw, self.sources, self.weights, *self._codes, out, sums)

    def saturated(self, block: Values) -> Mask:
        """Return which raw values are at the top of their range, as events by used channels."""
        return block[:, self.columns] >= self.ceilings


def unmixing_weights(sample: Sample, columns: list[int], spillover: Spillover | None) -> tuple[Ints, Floats]:
    """Return the columns to read and their weights in each compensated channel."""
    weights, named = np.eye(len(sample.channels)), list[int]()
    if spillover is not None:
        named, inverse = spillover.unmixing(sample)
        weights[np.array(named)[:, None], named] = inverse.T
    weights = weights.take(columns, axis=0)
    # Not in the file's order, so that its order of channels cannot change the rounding of a sum.
    sources = np.array([*dict.fromkeys(columns + named)], dtype=np.int64)
    sources = sources[weights[:, sources].any(axis=0)]
    return sources, weights.take(sources, axis=1)


def matrix_for(sample: Sample, compensation: Setting) -> Spillover | None:
    """Return the matrix that changes this file's values, if any."""
    if compensation == "none" or already_compensated([channel.name for channel in sample.channels]):
        return None
    spillover = compensation if isinstance(compensation, Spillover) else sample.spillover
    return None if spillover is None or spillover.is_identity else spillover


def is_compensated(sample: Sample, compensation: Setting) -> bool:
    named = already_compensated([channel.name for channel in sample.channels])
    return named or sample.compensated or matrix_for(sample, compensation) is not None


def why_uncompensated(sample: Sample) -> str:
    """Return what to say of a file whose values no matrix has changed."""
    if sample.spillover is None:
        return "has no spillover matrix"
    return (
        "has an empty spillover matrix (the identity)"
        if sample.spillover.is_identity
        else "is not compensated"
    )


class Preprocessing(Struct, frozen=True):
    """How raw events become the numbers that a model sees."""

    channels: tuple[Channel, ...]  # as the first training file described them
    scales: tuple[Scale, ...]
    reasons: tuple[str, ...]  # for the scales
    ceilings: tuple[float | None, ...]  # raw values at which training events piled up
    compensation: Setting = "auto"
    compensated: bool = False  # whether the training values were, by us or before
    dataset: int = 1
    instruments: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # channel and reason

    def __post_init__(self) -> None:
        if not 0 < len(self.channels) == len(self.scales) == len(self.reasons) == len(self.ceilings):
            raise CytoruleError("each channel needs one scale, reason and ceiling")

    @property
    def names(self) -> tuple[str, ...]:
        return unique_names(self.channels)

    @property
    def from_tables(self) -> bool:
        """Whether the training values came from tables, which have no ranges, and were taken as compensated."""
        return self.compensation == "auto" and not (self.compensated or any(c.range for c in self.channels))

    def bind(self, sample: Sample) -> Binding:
        """Match the channels to a file by name, or refuse the file."""
        if sample.kind == "fcs" and sample.datasets > 1 and sample.dataset != self.dataset:
            raise CytoruleError(f"Data set {self.dataset} of {sample.name} is needed, not {sample.dataset}.")
        columns = self._columns(sample)
        spillover = matrix_for(sample, self.compensation)
        ceilings = [
            sample.channels[column].ceiling or (np.inf if learnt is None else learnt)
            for column, learnt in zip(columns, self.ceilings, strict=True)
        ]
        return Binding(
            columns, spillover, *unmixing_weights(sample, columns, spillover), self.scales, np.array(ceilings)
        )

    def _columns(self, sample: Sample) -> list[int]:
        """Most files of a study name their channels exactly alike, which is quick to see."""
        places = {(channel.name, channel.label): i for i, channel in enumerate(sample.channels)}
        found = [places.get((channel.name, channel.label), -1) for channel in self.channels]
        return (
            found
            if -1 not in found and len(places) == len(sample.channels)
            else match_all(sample, self.channels)
        )

    def apply(self, sample: Sample) -> Floats:
        """Return all of a file's events compensated and scaled, as events by used channels."""
        binding = self.bind(sample)
        values = np.empty((sample.events, len(self.channels)))
        parallel.run(lambda span: binding.scaled(sample.rows(*span), values[slice(*span)]), sample.spans())
        return values

    def changes(self, sample: Sample) -> tuple[list[str], list[str]]:
        """Return flags and notes on how a file's settings differ from those in training."""
        pairs = [
            (old, sample.channels[i]) for old, i in zip(self.channels, self._columns(sample), strict=True)
        ]
        flags: list[str] = []
        notes: list[str] = []
        if self.instruments and sample.instrument and sample.instrument not in self.instruments:
            flags.append(f"measured on {sample.instrument}, not {listing(self.instruments)} as in training")
        if self.compensated != is_compensated(sample, self.compensation) and not self.from_tables:
            flags.append(
                f"{why_uncompensated(sample)}, while the training files were compensated"
                if self.compensated
                else "is compensated, while the training files were not"
            )
        described = [(old, new) for old, new in pairs if old.range and new.range and old != new]
        for kind, found, changed in (
            (
                flags,
                "another detector",
                [a for a, b in described if channel_key(a.name) != channel_key(b.name)],
            ),
            (flags, "another range or amplifier", [a for a, b in described if _reconfigured(a, b)]),
            (notes, "another voltage or gain", [a for a, b in described if _retuned(a, b)]),
        ):
            if changed:
                kind.append(f"{found} than in training for {listing((c.marker for c in changed), 6)}")
        if unnamed := [
            a.marker
            for a, b in pairs
            if stain(a) and not stain(b) and channel_key(a.name) == channel_key(b.name)
        ]:
            notes.append(f"no marker named on the detector of {listing(unnamed, 6)}")
        return flags, notes

    def describe_compensation(self) -> str:
        if isinstance(self.compensation, Spillover):
            return "Compensated with the matrix that was given."
        if self.compensation == "none":
            return "No spillover matrix is applied: none was wanted, or the values are already transformed."
        if self.from_tables:
            return "A table has no spillover matrix, so its values are taken as compensated."
        if not self.compensated:
            return "The files have no spillover to compensate."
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


def _reconfigured(old: Channel, new: Channel) -> bool:
    """Programs rewrite $PnR of floats to fit the values, so there only one standard range against another counts."""
    if old.integer and new.integer:
        return (old.range, old.decades, old.offset) != (new.range, new.decades, new.offset)
    tops = [int(channel.range or 0) for channel in (old, new)]
    standard = not (old.decades or new.decades) and all(top >= 2**16 and top.bit_count() == 1 for top in tops)
    return standard and tops[0] != tops[1]


def _retuned(old: Channel, new: Channel) -> bool:
    return old.gain != new.gain or (None not in (old.voltage, new.voltage) and old.voltage != new.voltage)
