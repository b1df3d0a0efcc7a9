"""How much of a sample's drift to undo before its cells are named.

Alignment finds how far each channel has moved, but not why. If the instrument moved, a person would move the
gates too. If the donor is brighter and the person's gates stay put, undoing that would erase what they measure.
The training samples show which this person does, and how far samples can differ without the gates moving.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from msgspec import Struct

from cytorule import parallel
from cytorule.arrays import Floats, Mask, check_shape
from cytorule.numerics.alignment import Aligner, Correction, Description, describe
from cytorule.numerics.alignment.description import LEAST_GAP
from cytorule.numerics.alignment.mixture import lots, lowest
from cytorule.numerics.alignment.shapes import GAIN, SHAPES
from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.strangers import Strangers, find_strangers
from cytorule.preprocessing.scales import Scale

# The events of a sample to adapt to, judge and plot. A population of 0.1% has 20 cells among them.
DRAWN_EVENTS = 20_000
LANDMARKS = 5_000  # training events that a model keeps. They show a new population of 0.3% to be new.
ENOUGH_EVENTS = 200  # fewer cannot show how a sample has drifted
# The description of unaligned samples is blurred, and takes some of their differences for kinds of cell. A second
# round starts from a sharper one.
ROUNDS = 2
# The events of a training sample to align it by. More would move it by under NEGLIGIBLE_SHIFT.
TRAINING_DRAW = 8_000
NEGLIGIBLE_SHIFT = 0.05  # in standard deviations. Training samples that differ by less are used as they are.
# Where classes overlap, a change in their shares looks like a small shift, and pure tubes cannot show which it is.
PURE_TOLERANCE = 0.2
# Where gates stay put, a shift within this many times the training samples' own is left alone. Four covers nearly
# every donor, although so few samples show the spread only roughly.
TOLERATED_SPREADS = 4.0
LONE_CHANNEL = 2.0  # times its tolerance, for a channel to count as drifted when the others have not
# A cell is unassigned if it is this many times further from every kind of training cell than the furthest 0.1%
# of those were. The margin spares the wider tails of another instrument.
UNLIKE = 1.25
LARGEST_GAIN = 5  # either way, that is put down to the instrument without a flag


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
    strangers
        Its populations that training did not have.
    """

    whole: Correction
    used: Correction
    shifts: Floats
    fractions: Floats
    strangers: Strangers | None = None

    def corrected(self, values: Floats) -> tuple[Floats, Floats]:
        """Return events under the whole correction, and under the part that is used."""
        whole = self.whole.apply(values)
        return whole, whole if self.used is self.whole else self.used.apply(values)


class Adaptation(Struct, frozen=True, dict=True):
    """What the training cells looked like, and how far a sample may differ from them and be left alone.

    Attributes
    ----------
    description, landmarks
        The aligned training cells: as a mixture, and as a draw of events.
    tolerances
        For each channel, the shift that is put down to the donor.
    """

    description: Description
    landmarks: Floats
    tolerances: Floats

    def __post_init__(self) -> None:
        check_shape("landmarks", self.landmarks, -1, self.description.channels)
        check_shape("tolerances", self.tolerances, self.description.channels)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self.description)

    def adapt(self, values: Floats, *, strangers: bool = True) -> Adapted:
        """Return the correction for a sample's finite, scaled events and, with `strangers`, its new populations."""
        if len(values) < ENOUGH_EVENTS:
            return self.unadapted()
        values = draw_of(values, DRAWN_EVENTS)
        whole = self._aligner.align(values).correction
        found = find_strangers(self.description, self.landmarks, whole.apply(values)) if strangers else None
        return replace(self.tolerating(whole), strangers=found)

    def tolerating(self, whole: Correction) -> Adapted:
        """Return the part of a correction that lies beyond the tolerances."""
        shifts = shifts_of(self.description, whole)
        # Drift is told from a donor by the channels together, or by one that is far out even for one of so many.
        squares = (shifts / np.maximum(self.tolerances, 1e-9)) ** 2
        evidence = np.maximum(squares.mean(), squares / LONE_CHANNEL**2)
        # Breiman's garrote: nothing within the tolerance, and soon nearly everything beyond it, without a jump.
        fractions = 1 - 1 / np.maximum(evidence, 1)
        used = whole if np.allclose(fractions, 1) else whole.partly(fractions)
        return Adapted(whole, used, shifts, fractions)

    def unadapted(self) -> Adapted:
        """Return what leaves a sample as it is."""
        none, zeros = Correction.none(len(self.tolerances)), np.zeros(len(self.tolerances))
        return Adapted(none, none, zeros, zeros)

    @cached_property
    def usual_shifts(self) -> Floats:
        """By channel, the largest shift that a gain explains or that keeps the cells within the training range."""
        amounts, by_gain = np.zeros((self.description.channels, SHAPES)), []
        for sign in (1, -1):
            amounts[:, GAIN] = sign * np.log(LARGEST_GAIN)
            by_gain.append(shifts_of(self.description, self.description.drifts.correction(amounts)))
        return np.asarray(np.maximum(np.max(by_gain, axis=0), LEAST_GAP))

    def is_unlike(self, corrected: Floats, adapted: Adapted) -> Mask:
        """Return which of a sample's finite, wholly corrected events are unlike training, alone or as a population."""
        unlike = self.description.is_beyond(corrected, UNLIKE)
        return unlike if adapted.strangers is None else unlike | adapted.strangers.among(corrected)


def shifts_of(description: Description, correction: Correction) -> Floats:
    """Return the root mean square shift of the classes in each channel. Small classes are noisy, and weigh less."""
    squares = description.shifts(correction) ** 2
    return np.sqrt(np.average(squares, axis=0, weights=np.sqrt(description.class_shares)))


@dataclass(frozen=True)
class Registered:
    """The training samples, aligned with each other.

    `shifts` is samples by channels. Unless a sample `moved`, the values are as they were measured.
    """

    description: Description
    values: Floats
    shifts: Floats
    moved: bool
    pure: bool

    def take(self, chosen: Mask) -> "Registered":
        """Return the registration of some of the events."""
        return replace(self, values=self.values[chosen])

    def adaptation(self, *, gates_follow: bool) -> Adaptation:
        """Return the adaptation for gates that follow the cells, or for gates that stay put."""
        tolerances = np.full(self.description.channels, PURE_TOLERANCE if self.pure else 0.0)
        if not gates_follow:
            # Shifts are from the samples' own centre. A new sample lies further from it, by the usual factor.
            count = len(self.shifts)
            variances = (self.shifts**2).mean(axis=0) * (count + 1) / max(1, count - 1)
            # A few samples can agree in one channel by chance, so each channel borrows half from the others.
            tolerances = TOLERATED_SPREADS * np.sqrt((variances + variances.mean()) / 2)
        landmarks = draw_of(self.values, LANDMARKS)
        # Four digits of each channel's spread are plenty, and keep the model's file short.
        factors = 10.0 ** np.ceil(
            3 - np.log10(np.where(np.ptp(landmarks, axis=0) > 0, landmarks.std(axis=0), 1))
        )
        return Adaptation(self.description, np.round(landmarks * factors) / factors, tolerances)


def register(
    examples: Examples, scales: Sequence[Scale] | None, seed: int, rounds: int = ROUNDS
) -> Registered:
    """Align the training samples with each other, and describe their cells."""
    labels, given = examples.events.labels, examples.events.values
    shares = np.bincount(labels, examples.weights).astype(float)
    if examples.pure:
        shares = np.sign(shares)
    description = describe(given, labels, scales=scales, shares=shares, seed=seed)
    samples = list(examples.rows_by_sample().values())
    draws = [draw_of(given[rows], TRAINING_DRAW) for rows in samples]
    values, shifts = given, np.zeros((len(samples), given.shape[1]))
    for _ in range(rounds if len(samples) > 1 else 0):
        found = parallel.run(partial(_correction, Aligner(description)), draws, label="Aligning")
        shifts = np.array([shifts_of(description, correction) for correction in found])
        if shifts.max() < NEGLIGIBLE_SHIFT:
            break
        values = given.copy()
        for rows, correction in zip(samples, found, strict=True):
            values[rows] = correction.apply(given[rows])
        description = describe(values, labels, scales=scales, shares=shares, seed=seed)
    return Registered(description, values, shifts, values is not given, examples.pure)


def _correction(aligner: Aligner, values: Floats) -> Correction:
    return (
        aligner.align(values).correction if len(values) >= ENOUGH_EVENTS else Correction.none(values.shape[1])
    )


def draw_of(values: Floats, most: int) -> Floats:
    """Return at most this many events. They are picked by their values, so their order plays no part."""
    return values[lowest(lots(values), most)]
