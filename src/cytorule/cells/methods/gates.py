"""A rule that a commercial sorter can take: a short sequence of one- and two-channel gates."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.jit import kernel
from cytorule.numerics.gate_search.aims import CAUTION, Aim
from cytorule.numerics.gate_search.search import search


@dataclass(frozen=True)
class Box:
    """A range or a rectangle: `low < value < high` on each channel, in scaled values, infinite where open."""

    channels: tuple[int, ...]
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Polygon:
    """The interior of a convex polygon, its vertices (rows) anticlockwise in scaled values; none if empty."""

    channels: tuple[int, ...]
    vertices: Floats


class Gate(Struct, frozen=True):
    """Straight sides on one or two channels. An event's margin to a side is `weights @ values + intercept`."""

    channels: tuple[int, ...]
    weights: Floats  # sides x channels
    intercepts: Floats

    def __post_init__(self) -> None:
        if len(self.channels) not in (1, 2) or len(set(self.channels)) < len(self.channels):
            raise ValueError("a gate needs one channel, or two different ones")
        sides = self.intercepts.size
        if not sides or (self.intercepts.shape, self.weights.shape) != (
            (sides,),
            (sides, len(self.channels)),
        ):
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
        return "polygon" if self.weights.all(axis=1).any() else "rectangle"

    def margin(self, X: Floats) -> Floats:
        """Return each event's smallest margin to a side. It is inside the gate when that exceeds the cutoff."""
        return GateRule(X.shape[1], (self,)).score(X)

    def outline(self, cutoff: float, limits: Floats) -> Box | Polygon:
        """Return the region where the margin exceeds `cutoff`.

        `limits` holds a low and a high scaled value for each of the rule's channels (channels x 2). It only
        closes polygons, which may be open like a range, so it must reach beyond every event that matters.
        """
        intercepts = self.intercepts - cutoff
        if self.shape != "polygon":
            edges = -intercepts[:, None] / np.where(self.weights == 0, 1, self.weights)
            low = np.where(self.weights > 0, edges, -np.inf).max(axis=0)
            return Box(self.channels, low, np.where(self.weights < 0, edges, np.inf).min(axis=0))
        (left, right), (bottom, top) = limits[list(self.channels)]
        vertices = np.array([[left, bottom], [right, bottom], [right, top], [left, top]], dtype=np.float64)
        for weights, intercept in zip(self.weights, intercepts, strict=True):
            vertices = _clip(vertices, vertices @ weights + intercept)
        return Polygon(self.channels, vertices)


class GateRule(Struct, frozen=True, tag="gates"):
    """Gates in sequence. The score is the smallest margin to any side, so a cutoff only shifts each side."""

    width: int  # how many channels the rule is given; its gates may use fewer
    gates: tuple[Gate, ...]

    def __post_init__(self) -> None:
        if not self.gates:
            raise ValueError("a gate rule needs a gate")
        if not all(0 <= channel < self.width for gate in self.gates for channel in gate.channels):
            raise ValueError(f"a gate uses a channel that is not among the rule's {self.width}")

    def sides(self) -> tuple[Ints, Floats]:
        """Return every side's two channels, and its two weights and intercept. A range repeats its channel."""
        pairs = [(g.channels[0], g.channels[-1]) for g in self.gates for _ in g.intercepts]
        lines = [
            (weights[0], weights[1:].sum(), intercept)
            for gate in self.gates
            for weights, intercept in zip(gate.weights, gate.intercepts, strict=True)
        ]
        return np.array(pairs, dtype=np.int64), np.array(lines, dtype=np.float64)

    def score(self, X: Floats) -> Floats:
        """Return the margin of each event (rows of scaled values); NaN if a value that it needs is NaN."""
        if X.ndim != 2 or X.shape[1] != self.width:
            raise ValueError(
                f"the rule needs events by {self.width} channels, not an array of shape {X.shape}"
            )
        scores = np.empty(len(X))
        _smallest_margin(np.ascontiguousarray(X, dtype=np.float64), *self.sides(), scores)
        return scores


def _clip(vertices: Floats, margins: Floats) -> Floats:
    """Return the part of a convex polygon where a linear function, given at its vertices, is positive."""
    kept = []
    for before, here in enumerate(range(len(vertices)), start=-1):
        if (margins[before] > 0) != (margins[here] > 0):
            # Measured from the end nearer the side, which keeps its precision when the other is far away.
            near, far = sorted((before, here), key=lambda vertex: abs(margins[vertex]))
            share = margins[near] / (margins[near] - margins[far])
            kept.append(vertices[near] + share * (vertices[far] - vertices[near]))
        if margins[here] > 0:
            kept.append(vertices[here])
    return np.array(kept).reshape(-1, 2)


@kernel
def _smallest_margin(X: Floats, pairs: Ints, lines: Floats, scores: Floats) -> None:
    for event in range(len(X)):
        least, undefined = np.inf, False
        for side in range(len(pairs)):
            x, y = X[event, pairs[side, 0]], X[event, pairs[side, 1]]
            margin = lines[side, 0] * x + lines[side, 1] * y + lines[side, 2]
            least = min(least, margin)
            undefined |= margin != margin
        scores[event] = np.nan if undefined else least


def fit_gates(
    X: Floats,
    classes: Ints,
    wanted: Mask,
    *,
    max_gates: int = 5,
    sizes: Floats | None = None,
    max_leak: Floats | None = None,
    min_yield: float | None = None,
    leak_per_yield: float | None = None,
    costs: Floats | None = None,
    caution: float = CAUTION,
    seed: int = 0,
) -> GateRule:
    """Learn at most `max_gates` gates from scaled events (rows of `X`) and their class indices.

    `wanted`, `sizes`, `max_leak` and `costs` have an entry per class; `sizes` are the classes' true sizes, if
    they were thinned unequally. With no target the gates maximise F1 at cutoff 0, and with `costs` (prior times
    cost) they minimise the cost there. Any other target only aims the search, at `caution` times its errors:
    a guarantee needs a cutoff from other events. `leak_per_yield` is the largest ratio of pooled leak
    to yield that a purity allows.
    """
    if max_gates < 1:
        raise CytoruleError(f"--max-gates is {max_gates}, and a rule needs at least 1 gate.")
    counts = np.bincount(classes, minlength=len(wanted))
    if not (counts[wanted].any() and counts[~wanted].any()):
        raise CytoruleError("Gates are learnt from both wanted and unwanted cells, and one kind is missing.")
    sizes = np.asarray(counts if sizes is None else sizes, dtype=np.float64)
    aim = Aim(wanted, sizes, max_leak, min_yield, leak_per_yield, costs, caution)
    sides = search(np.asarray(X, dtype=np.float64), classes, aim, max_gates=max_gates, seed=seed)
    gates = []
    for channels, members in sides.gates.items():
        # Each of a side's two weights goes to the column of its channel.
        places = sides.pairs[members, :, None] == np.array(channels)
        weights = (sides.lines[members, :2, None] * places).sum(axis=1)
        gates.append(Gate(channels, weights, sides.lines[members, 2]))
    some = X[:: 1 + len(X) // 2000]
    gates.sort(key=lambda gate: np.count_nonzero(gate.margin(some) > 0))  # the gate that rejects most leads
    return GateRule(X.shape[1], tuple(gates))
