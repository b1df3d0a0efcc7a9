"""A tube's gates and clusters as a model saves them, and the share of a file's cells in each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, check_shape, require
from cytorule.patients.measurements.clusters import nearest_centres, standardised
from cytorule.patients.measurements.features import Feature
from cytorule.patients.measurements.shares.grid import LEVELS, Grid, Outline, Side, count_gates


class Clusters(Struct, frozen=True):
    """Clusters at every scale: an event belongs to its nearest centre, and to each union that holds that.

    Distances are in units of `spread`. Row k of `unions` joins two earlier clusters into cluster number
    len(centres) + k.
    """

    centres: Floats  # by channels, in scaled values
    spread: Floats
    unions: Ints

    def __post_init__(self) -> None:
        check_shape("spread", self.spread, -1)
        check_shape("centres", self.centres, -1, len(self.spread))
        check_shape("unions", self.unions, -1, 2)
        require(
            len(self.centres) and (self.spread > 1e-100).all(), "clusters need a centre, and spreads above 0"
        )
        numbers = len(self.centres) + np.arange(len(self.unions))[:, None]
        require(((self.unions >= 0) & (self.unions < numbers)).all(), "a union must join earlier clusters")

    def __len__(self) -> int:
        return len(self.centres) + len(self.unions)

    def nearest(self, events: Floats) -> Ints:
        """Return the index of each scaled event's nearest centre."""
        origin = self.centres[0]  # measuring from a nearby point keeps single precision accurate
        columns = standardised(events, origin, self.spread)
        return nearest_centres(columns, (self.centres - origin) / self.spread)[1].astype(np.int64)

    def memberships(self) -> Floats:
        """Return clusters by centres: 1 where the cluster holds the centre's events, and otherwise 0."""
        holds = np.eye(len(self), len(self.centres))
        for number, (first, second) in enumerate(self.unions.tolist(), len(self.centres)):
            holds[number] = np.maximum(holds[first], holds[second])
        return holds


class Atlas(Struct, frozen=True, dict=True):
    """The gates and clusters of one tube. Its features are the gates' shares, and then the clusters'.

    Attributes
    ----------
    grid, sides
        The gates, as a `side_table`.
    clusters
        None if only gates were asked for.
    least_share
        About one cell in a small training file. It is added to every share before the logit is taken. It is
        the same for all files, so an empty gate says nothing about how many events a file has.
    """

    grid: Grid
    sides: Ints
    clusters: Clusters | None
    least_share: float

    def __post_init__(self) -> None:
        check_shape("sides", self.sides, -1, 4)
        gates, channels, levels, _ = self.sides.T
        in_turn = np.isin(np.diff(gates, prepend=-1), (0, 1)).all()
        on_grid = (self.sides >= 0).all() and (channels < self.channels).all() and (levels < LEVELS).all()
        require(in_turn and on_grid, "a gate's sides are out of order or off the grid")
        require(1e-100 < self.least_share <= 1, "the least share must be above 0 and at most 1")
        require(self.clusters is None or len(self.clusters.spread) == self.channels, "clusters lack channels")

    @property
    def channels(self) -> int:
        return len(self.grid.start)

    @cached_property
    def outlines(self) -> list[Outline]:
        """The gates."""
        by_gate: dict[int, list[Side]] = {}
        for gate, channel, level, above in self.sides.tolist():
            by_gate.setdefault(gate, []).append(Side(channel, level, bool(above)))
        return [tuple(sides) for sides in by_gate.values()]

    @cached_property
    def _memberships(self) -> Floats:
        return np.empty((0, 0)) if self.clusters is None else self.clusters.memberships()

    def features(self, tube: str, markers: Sequence[str]) -> list[Feature]:
        """Return a feature for each gate, which needs the markers of its sides, and for each cluster."""
        prefix = f"{tube}_" if tube else ""
        features = []
        for number, outline in enumerate(self.outlines, 1):
            needed = tuple(dict.fromkeys(markers[side.channel] for side in outline))
            features.append(Feature(f"{prefix}gate_{number}", tube, needed, "gates"))
        for number in range(1, len(self._memberships) + 1):
            features.append(Feature(f"{prefix}cluster_{number}", tube, tuple(markers), "clusters"))
        return features

    def count(self, events: Floats) -> Floats:
        """Return how many of these finite scaled events each gate holds, and then each cluster."""
        in_gates = count_gates(self.grid.levels(events), self.sides).astype(np.float64)
        if self.clusters is None:
            return in_gates
        by_centre = np.bincount(self.clusters.nearest(events), minlength=len(self.clusters.centres))
        return np.concatenate([in_gates, self._memberships @ by_centre])

    def logits(self, shares: Floats) -> Floats:
        """Return the features' values. On this scale, a rare subset that doubles moves as far as a common one."""
        return np.log((shares + self.least_share) / (1 - shares + self.least_share))

    def shares(self, logits: Floats) -> Floats:
        """Undo `logits`. Rounding gives an empty gate a share of exactly 0."""
        shares = (1 + 2 * self.least_share) / (1 + np.exp(-logits)) - self.least_share
        return np.asarray(np.clip(shares, 0, 1).round(12))
