"""Straight sides on one or two channels, and how they group into gates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.numerics.gate_search import kernels


@dataclass(frozen=True)
class Sides:
    """A row for each side, whose margin is `a x + b y + c`.

    `pairs` holds the channels x and y, and `lines` holds a, b and c. A side on one channel names that channel
    twice and has b = 0.
    """

    pairs: Ints
    lines: Floats

    def __len__(self) -> int:
        return len(self.pairs)

    def __add__(self, other: "Sides") -> "Sides":
        return Sides(np.vstack([self.pairs, other.pairs]), np.vstack([self.lines, other.lines]))

    def without(self, dropped: list[int]) -> "Sides":
        rest = [side for side in range(len(self)) if side not in dropped]
        return Sides(self.pairs[rest], self.lines[rest])

    def upright(self, side: int) -> "Sides":
        """Return these sides, with one of them left to depend only on the channel that it weighs most."""
        pairs, lines = self.pairs.copy(), self.lines.copy()
        heavier = np.abs(lines[side, :2]).argmax()
        pairs[side] = pairs[side, heavier]
        lines[side, :2] = (lines[side, heavier], 0)
        return Sides(pairs, lines)

    @cached_property
    def slanted(self) -> Mask:
        """Which sides depend on two channels."""
        return self.pairs[:, 0] != self.pairs[:, 1]

    @cached_property
    def gates(self) -> dict[tuple[int, ...], list[int]]:
        """The fewest gates that hold these sides: the numbers of each gate's sides, by its channels."""
        gates: dict[tuple[int, ...], list[int]] = {}
        pairs = self.pairs.tolist()

        # Slanted sides go first, since each dictates a plot. An upright side then joins the gate with the
        # fewest sides among those that show its channel, or starts a range of its own.
        for side in np.argsort(~self.slanted, kind="stable").tolist():
            x, y = pairs[side]
            suitable = [channels for channels in gates if x in channels and y in channels]
            if suitable:
                emptiest = min(suitable, key=lambda channels: len(gates[channels]))
                gates[emptiest].append(side)
            else:
                gates[tuple(sorted({x, y}))] = [side]

        # Two ranges make one rectangle.
        ranges = [channels for channels in gates if len(channels) == 1]
        for first, second in zip(ranges[::2], ranges[1::2], strict=False):
            gates[tuple(sorted(first + second))] = gates.pop(first) + gates.pop(second)
        return gates

    def margins(self, Z: Floats) -> Floats:
        """Return the margins (sides x events) of the events in the columns of `Z`."""
        each = np.empty((len(self), Z.shape[1]))
        kernels.margins(Z, self.pairs, self.lines, each, np.empty(Z.shape[1]))
        return each

    def smallest_margins(self, Z: Floats) -> Floats:
        """Return the smallest margin of the event in each column of `Z`, which is 0 if there are no sides."""
        least = np.zeros(Z.shape[1])
        kernels.margins(Z, self.pairs, self.lines, np.empty((1, Z.shape[1])), least)
        return least


NO_SIDES = Sides(np.zeros((0, 2), np.int64), np.zeros((0, 3)))
