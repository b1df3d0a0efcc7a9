"""How much of a sample's drift to undo before its cells are named.

Alignment finds how far each channel has moved, but not why. If the instrument moved, a person would move the
gates too. If the donor is brighter and the person's gates stay put, undoing that would erase what they measure.
The training samples show which this person does, and how far samples can differ without the gates moving.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask, check_shape
from cytorule.numerics.alignment import Correction, Description, align, describe
from cytorule.populations.gated.examples import Examples
from cytorule.preprocessing.scales import Scale

ENOUGH_EVENTS = 200  # fewer cannot show how a sample has drifted
# The description of unaligned samples is blurred, and takes some of their differences for kinds of cell. A second
# round starts from a sharper one.
ROUNDS = 2
# Where gates stay put, a shift within this many times the training samples' own is left alone. Three covers nearly
# every donor, although so few samples show the spread only roughly.
TOLERATED_SPREADS = 3.0
# A cell is unassigned if it is this many times further from every kind of training cell than the furthest 0.1%
# of those were. The margin spares the wider tails of another instrument.
UNLIKE = 1.25


@dataclass(frozen=True)
class Adapted:
    """What was found in one sample.

    Attributes
    ----------
    whole, used
        The correction that was found, and the part of it under which cells are named.
    shifts, fractions
        By channel: how far the populations have moved, in their own standard deviations, and the share of that
        which is undone.
    """

    whole: Correction
    used: Correction
    shifts: Floats
    fractions: Floats


class Adaptation(Struct, frozen=True):
    """The training cells, and for each channel the shift that is put down to the donor and left alone."""

    description: Description
    tolerances: Floats

    def __post_init__(self) -> None:
        check_shape("tolerances", self.tolerances, self.description.channels)

    def adapt(self, values: Floats) -> Adapted:
        """Return the correction for a sample, given some of its scaled events."""
        if len(values) < ENOUGH_EVENTS:
            return self.unadapted()
        return self.tolerating(align(self.description, values).correction)

    def tolerating(self, whole: Correction) -> Adapted:
        """Return the part of a correction that lies beyond the tolerances."""
        shifts = shifts_of(self.description, whole)
        # Breiman's garrote: nothing within the tolerance, and soon nearly everything beyond it, without a jump.
        ratios = np.divide(self.tolerances, shifts, out=np.ones_like(shifts), where=shifts > 0)
        fractions = np.maximum(0, 1 - ratios**2)
        return Adapted(whole, whole.partly(fractions), shifts, fractions)

    def unadapted(self) -> Adapted:
        """Return what leaves a sample as it is."""
        none, zeros = Correction.none(len(self.tolerances)), np.zeros(len(self.tolerances))
        return Adapted(none, none, zeros, zeros)

    def is_unlike(self, values: Floats, adapted: Adapted) -> Mask:
        """Return which of a sample's finite events are unlike every kind of training cell."""
        return self.description.unlikeness(adapted.whole.apply(values)) > UNLIKE


def shifts_of(description: Description, correction: Correction) -> Floats:
    """Return the root mean square shift of the classes in each channel. Small classes are noisy, and weigh less."""
    squares = description.shifts(correction) ** 2
    return np.sqrt(np.average(squares, axis=0, weights=np.sqrt(description.class_shares)))


@dataclass(frozen=True)
class Registered:
    """The training samples, aligned with each other. `shifts` is samples by channels."""

    description: Description
    values: Floats
    shifts: Floats

    def take(self, chosen: Mask) -> "Registered":
        """Return the registration of some of the events."""
        return Registered(self.description, self.values[chosen], self.shifts)

    def adaptation(self, *, gates_follow: bool) -> Adaptation:
        """Return the adaptation for gates that follow the cells, or for gates that stay put."""
        if gates_follow:
            return Adaptation(self.description, np.zeros(self.description.channels))
        # Shifts are from the samples' own centre. A new sample lies further from it, by the usual factor.
        count = len(self.shifts)
        variances = (self.shifts**2).mean(axis=0) * (count + 1) / max(1, count - 1)
        # A few samples can agree in one channel by chance, so each channel borrows half from the others.
        return Adaptation(self.description, TOLERATED_SPREADS * np.sqrt((variances + variances.mean()) / 2))


def register(examples: Examples, scales: Sequence[Scale] | None, seed: int) -> Registered:
    """Align the training samples with each other, and describe their cells."""
    labels, given = examples.events.labels, examples.events.values
    shares = np.bincount(labels, examples.weights).astype(float)
    if examples.pure:
        shares = np.sign(shares)
    description = describe(given, labels, scales=scales, shares=shares, seed=seed)
    samples = list(examples.rows_by_sample().values())
    values, shifts = given.copy(), np.zeros((len(samples), given.shape[1]))
    for _ in range(ROUNDS if len(samples) > 1 else 0):
        for index, rows in enumerate(samples):
            adapted = Adaptation(description, np.zeros(given.shape[1])).adapt(given[rows])
            values[rows], shifts[index] = adapted.whole.apply(given[rows]), adapted.shifts
        description = describe(values, labels, scales=scales, shares=shares, seed=seed)
    return Registered(description, values, shifts)
