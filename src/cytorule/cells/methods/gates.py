"""A rule that a commercial sorter can take: a short sequence of one- and two-channel gates."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.jit import kernel
from cytorule.numerics.gate_search.aims import Aim
from cytorule.numerics.gate_search.search import search
from cytorule.numerics.gate_search.sides import Sides

EVENTS_FOR_ORDER = 2000  # enough to tell which gate rejects most; the order changes no decision


@dataclass(frozen=True)
class BoxOutline:
    """A range or a rectangle: `low < value < high` on each channel, in scaled values, infinite where open."""

    channels: tuple[int, ...]
    low: Floats
    high: Floats


@dataclass(frozen=True)
class PolygonOutline:
    """The interior of a convex polygon, its vertices (rows) anticlockwise in scaled values; none if empty."""

    channels: tuple[int, ...]
    vertices: Floats


class ConvexGate(Struct, frozen=True):
    """A learnt gate: straight sides on one or two of the model's channels, in scaled values.

    An event's margin to a side is `weights @ values + intercept`, which is positive on the inner side.
    """

    channels: tuple[int, ...]
    weights: Floats  # sides x channels
    intercepts: Floats

    def __post_init__(self) -> None:
        if len(self.channels) not in (1, 2) or len(set(self.channels)) < len(self.channels):
            raise ValueError("a gate needs one channel, or two different ones")
        sides = self.intercepts.size
        shapes_agree = self.intercepts.shape == (sides,) and self.weights.shape == (sides, len(self.channels))
        if sides == 0 or not shapes_agree:
            raise ValueError("each side of a gate needs an intercept, and a weight for each channel")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercepts).all()):
            raise ValueError("the sides of a gate must be finite")
        if not self.weights.any(axis=1).all():
            raise ValueError("each side of a gate needs a weight other than zero")

    @property
    def shape(self) -> str:
        """Range, rectangle or polygon."""
        if len(self.channels) == 1:
            return "range"
        slanted = (self.weights != 0).all(axis=1)
        return "polygon" if slanted.any() else "rectangle"

    def margin(self, X: Floats) -> Floats:
        """Return each event's smallest margin to a side. It is inside the gate when that exceeds the cutoff."""
        return GateRule(X.shape[1], (self,)).score(X)

    def outline(self, cutoff: float, limits: Floats) -> BoxOutline | PolygonOutline:
        """Return the region where the margin exceeds `cutoff`.

        A gate's sides need not enclose it, so a polygon is cut out of the rectangle that `limits` gives: a low
        and a high scaled value for each of the rule's channels (channels x 2). They must lie beyond every
        event that matters.
        """
        intercepts = self.intercepts - cutoff
        if self.shape != "polygon":
            # A side with a positive weight on a channel is a lower limit, and one with a negative weight an upper.
            edges = -intercepts[:, None] / np.where(self.weights == 0, 1, self.weights)
            low = np.where(self.weights > 0, edges, -np.inf).max(axis=0)
            high = np.where(self.weights < 0, edges, np.inf).min(axis=0)
            return BoxOutline(self.channels, low, high)
        (left, right), (bottom, top) = limits[list(self.channels)]
        vertices = np.array([[left, bottom], [right, bottom], [right, top], [left, top]], dtype=np.float64)
        for weights, intercept in zip(self.weights, intercepts, strict=True):
            vertices = _clip(vertices, vertices @ weights + intercept)
        return PolygonOutline(self.channels, vertices)


class GateRule(Struct, frozen=True, tag="gates"):
    """Gates in sequence. The score is the smallest margin to any side, so a cutoff only shifts each side."""

    width: int  # how many channels the rule is given; its gates may use fewer
    gates: tuple[ConvexGate, ...]

    def __post_init__(self) -> None:
        if not self.gates:
            raise ValueError("a gate rule needs a gate")
        if not all(0 <= channel < self.width for gate in self.gates for channel in gate.channels):
            raise ValueError(f"a gate uses a channel that is not among the rule's {self.width}")

    def sides(self) -> Sides:
        """Return the sides of all the gates together."""
        pairs, lines = [], []
        for gate in self.gates:
            for weights, intercept in zip(gate.weights, gate.intercepts, strict=True):
                second_weight = weights[1] if len(gate.channels) == 2 else 0.0
                pairs.append((gate.channels[0], gate.channels[-1]))
                lines.append((weights[0], second_weight, intercept))
        return Sides(np.array(pairs, dtype=np.int64), np.array(lines, dtype=np.float64))

    @property
    def channels(self) -> list[int]:
        """The channels that the gates use, in order."""
        return sorted({channel for gate in self.gates for channel in gate.channels})

    def narrowed(self) -> "GateRule":
        """Return the same gates as a rule that is given only its `channels`."""
        used = self.channels
        gates = (replace(gate, channels=tuple(map(used.index, gate.channels))) for gate in self.gates)
        return GateRule(len(used), tuple(gates))

    def score(self, X: Floats) -> Floats:
        """Return the margin of each event (rows of scaled values); NaN if a value that it needs is NaN."""
        if X.ndim != 2 or X.shape[1] != self.width:
            raise ValueError(
                f"the rule needs events by {self.width} channels, not an array of shape {X.shape}"
            )
        sides, scores = self.sides(), np.empty(len(X))
        _smallest_margin(np.ascontiguousarray(X, dtype=np.float64), sides.pairs, sides.lines, scores)
        return scores


def _clip(vertices: Floats, margins: Floats) -> Floats:
    """Return the part of a convex polygon where a linear function, given at its vertices, is positive."""
    kept = []
    for here in range(len(vertices)):
        before = here - 1  # the last vertex comes before the first
        if (margins[before] > 0) != (margins[here] > 0):
            # Measure the crossing from the nearer vertex. From a distant one, rounding would move it.
            near, far = sorted((before, here), key=lambda vertex: abs(margins[vertex]))
            share = margins[near] / (margins[near] - margins[far])
            kept.append(vertices[near] + share * (vertices[far] - vertices[near]))
        if margins[here] > 0:
            kept.append(vertices[here])
    return np.array(kept).reshape(-1, 2)


@kernel
def _smallest_margin(X: Floats, pairs: Ints, lines: Floats, scores: Floats) -> None:
    """Fill `scores` with each event's smallest margin, or with NaN if any of its margins is NaN."""
    for event in range(len(X)):
        least, undefined = np.inf, False
        for side in range(len(pairs)):
            x, y = X[event, pairs[side, 0]], X[event, pairs[side, 1]]
            margin = lines[side, 0] * x + lines[side, 1] * y + lines[side, 2]
            least = min(least, margin)
            undefined |= margin != margin  # true only for NaN
        scores[event] = np.nan if undefined else least


def fit_gates(
    X: Floats,
    classes: Ints,
    wanted: Mask,
    *,
    max_gates: int = 5,
    rectangles: bool = False,
    sizes: Floats | None = None,
    max_leak: Floats | None = None,
    min_yield: float | None = None,
    leak_per_yield: float | None = None,
    costs: Floats | None = None,
    seed: int = 0,
) -> GateRule:
    """Return at most `max_gates` gates that enclose the wanted events.

    With no target the gates maximise F1 at a cutoff of 0, and with `costs` they minimise the cost there. Any
    other target only aims the search: to guarantee it, a cutoff must then be set on other events.

    Parameters
    ----------
    X, classes
        Scaled values (events x channels), and the number of each event's class.
    wanted
        For each class, whether it is to be kept.
    rectangles
        Whether to draw only ranges and rectangles.
    sizes
        The true size of each class, if the classes were thinned unequally.
    max_leak
        For each class, the largest share that may be kept. A limit of 1 is no limit.
    min_yield
        The smallest share of the wanted cells that must be kept.
    leak_per_yield
        The largest ratio of pooled leak to yield that a purity target allows.
    costs
        For each class, its prior times the cost of getting one of its cells wrong.
    seed
        For drawing the events that each round of the search looks at.
    """
    if max_gates < 1:
        raise CytoruleError(
            f"{option('max_gates')} is {max_gates}, and a rule needs at least 1 gate.",
            code="invalid_value",
            parameter="max_gates",
        )
    counts = np.bincount(classes, minlength=len(wanted))
    if not (counts[wanted].any() and counts[~wanted].any()):
        raise CytoruleError(
            "Gates are learnt from both wanted and unwanted cells, and one kind is missing.",
            code="empty_class",
        )
    sizes = np.asarray(counts if sizes is None else sizes, dtype=np.float64)
    aim = Aim(wanted, sizes, max_leak, min_yield, leak_per_yield, costs)
    sides = search(
        np.asarray(X, dtype=np.float64), classes, aim, max_gates=max_gates, upright=rectangles, seed=seed
    )
    gates = []
    for channels, members in sides.gates.items():
        # A side lists its channels in its own order. Put each weight in the gate's column for that channel.
        in_column = sides.pairs[members, :, None] == np.array(channels)
        weights = (sides.lines[members, :2, None] * in_column).sum(axis=1)
        gates.append(ConvexGate(channels, weights, sides.lines[members, 2]))

    # The gate that rejects most events comes first, as it would in gating by hand.
    thinned = X[:: 1 + len(X) // EVENTS_FOR_ORDER]
    gates.sort(key=lambda gate: np.count_nonzero(gate.margin(thinned) > 0))
    return GateRule(X.shape[1], tuple(gates))
