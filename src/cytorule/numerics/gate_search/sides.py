"""Straight sides on one or two channels: how they group into gates, are fitted together, and are proposed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.numerics.gate_search import kernels

# Losses are in shares of the wanted events. A batch's `grain` is the stake of one event near the sides,
# which is the scale of what chance alone can gain.
FEE_GRAINS, FEE_SHARE = 0.4, 4e-4  # what a parameter must gain
RIDGE_GRAINS, RIDGE_SHARE = 0.01, 3e-6  # on the squared steepness of a side, which keeps it clear of events
GATE_PARAMETERS = 2  # what a gate costs beyond its sides

GRID = 16
CUTS = 3  # sides that one proposal may bring
LEADERS = 8  # channels that are paired with every other one
STEEPNESS = 4.0  # of a proposed side
ANGLES = np.arange(8) * np.pi / 8
NORMALS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]).round(12)
SLOTS = np.floor(NORMALS @ (np.indices((GRID, GRID)).reshape(2, -1) - (GRID - 1) / 2) + GRID).astype(np.int64)


@dataclass(frozen=True)
class Sides:
    """Margins `a x + b y + c`: `pairs` holds the channels x and y, and `lines` holds a, b and c.

    A side on one channel names it twice and has b = 0.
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
        """Return these sides with one of them turned onto the channel that it leans on most."""
        pairs, lines = self.pairs.copy(), self.lines.copy()
        major = np.abs(lines[side, :2]).argmax()
        pairs[side], lines[side, :2] = pairs[side, major], (lines[side, major], 0)
        return Sides(pairs, lines)

    @cached_property
    def slanted(self) -> Mask:
        return self.pairs[:, 0] != self.pairs[:, 1]

    @cached_property
    def gates(self) -> dict[tuple[int, ...], list[int]]:
        """The fewest gates that hold these sides: the sides of each, by its channels."""
        gates: dict[tuple[int, ...], list[int]] = {}
        for side, (x, y) in sorted(enumerate(self.pairs.tolist()), key=lambda item: item[1][0] == item[1][1]):
            own = tuple(sorted({x, y}))
            homes = [channels for channels in gates if x in channels and y in channels]
            gates.setdefault(min(homes, key=lambda home: len(gates[home]), default=own), []).append(side)
        ranges = [channels for channels in gates if len(channels) == 1]
        for first, second in zip(ranges[::2], ranges[1::2], strict=False):
            gates[tuple(sorted(first + second))] = gates.pop(first) + gates.pop(second)
        return gates

    def margins(self, Z: Floats, rows: int) -> tuple[Floats, Floats]:
        """Return the margins to each side if `rows` is their number, and the smallest (0 with no sides)."""
        each, least = np.empty((rows, Z.shape[1])), np.zeros(Z.shape[1])
        kernels.margins(Z, self.pairs, self.lines, each, least)
        return each, least


NO_SIDES = Sides(np.zeros((0, 2), np.int64), np.zeros((0, 3)))


@dataclass(frozen=True)
class Fit:
    sides: Sides
    cost: float  # loss, ridge and fees


@dataclass(frozen=True)
class Batch:
    """Events (columns of `Z`), each with a stake: positive if it is wanted, negative if not."""

    Z: Floats
    stakes: Floats
    grain: float

    @property
    def fee(self) -> float:
        return FEE_GRAINS * self.grain + FEE_SHARE

    def fees(self, sides: Sides) -> float:
        return self.fee * (2 * len(sides) + int(sides.slanted.sum()) + GATE_PARAMETERS * len(sides.gates))

    def refine(self, sides: Sides, steps: int, *, sharp: bool = False) -> Fit:
        """Move all sides together by damped Gauss-Newton steps; if `sharp`, on a loss nearer to the errors."""
        ridge = (RIDGE_GRAINS * self.grain + RIDGE_SHARE) / (5 if sharp else 1)
        lines = sides.lines.copy()
        loss = kernels.descend(
            self.Z, self.stakes, sharp, sides.pairs, lines, ridge, self.grain, self.fee / 10, steps
        )
        return Fit(Sides(sides.pairs, lines), loss + self.fees(sides))

    def proposals(self, sides: Sides, count: int) -> list[Sides]:
        """Return new sides for the `count` pairs of channels, and the single one, that promise most."""
        says = np.exp(-2 * sides.margins(self.Z, len(sides))[0].clip(-30, 30))
        kept = 1 / (1 + np.sqrt(says.sum(axis=0) if sides else np.ones(len(self.stakes))))
        right = np.where(self.stakes > 0, kept, 1 - kept)
        excess = -self.stakes * np.sqrt(right) * (1 - right)
        mass = np.abs(self.stakes) * np.sqrt(right) * kept * (1.1 - kept)

        # The grid spans the events that are still kept, as a plot would after the gates before it.
        ordered = np.sort(self.Z[:, kept >= min(0.2, kept.mean() / 2)])
        tail = ordered.shape[1] // 100
        low, high = ordered[:, tail], ordered[:, -1 - tail]
        middle, width = (low + high) / 2, np.maximum(high - low, 1e-3) / (GRID - 2)
        places = (self.Z - middle[:, None]) / width[:, None] + GRID / 2
        bins = np.clip(places, 0, GRID - 1).astype(np.int64)

        def ranked(pairs: Ints, slots: Ints) -> tuple[Ints, Floats]:
            cuts = np.zeros((len(pairs), CUTS, 4))
            kernels.best_cuts(bins, pairs, excess, mass, slots, 2 * self.grain, cuts)
            order = np.argsort(-cuts[:, :, 0].sum(axis=1), kind="stable")
            return pairs[order], cuts[order]

        def lay(pair: Ints, cuts: Floats) -> Sides:
            gain, direction, sign, slot = cuts[
                cuts[:, 0] >= min(cuts[0, 0], max(cuts[0, 0] / 10, 2 * self.fee))
            ].T
            weights = NORMALS[direction.astype(int)] / width[pair]
            lines = np.column_stack([weights, GRID - slot - weights @ middle[pair]])
            lines *= (sign * STEEPNESS / np.hypot(*weights.T))[:, None]
            return Sides(np.tile(pair, (len(gain), 1)), lines + np.array([0, 0, 0.5 if sides else 0]))

        singles, single_cuts = ranked(np.arange(len(bins)).repeat(2).reshape(-1, 2), SLOTS[:1])
        pairs = np.column_stack(np.triu_indices(len(bins), 1))
        pairs, pair_cuts = ranked(pairs[np.isin(pairs, singles[:LEADERS]).any(axis=1)], SLOTS)
        best = zip([*pairs[:count], singles[0]], [*pair_cuts[:count], single_cuts[0]], strict=True)
        return [lay(pair, cuts) for pair, cuts in best if cuts[0, 0] > 0]
