"""FlowJo's grid, on which it decides which events lie in a polygon.

Each axis of the plot is cut into steps, nearly always 256. Events and vertices move to their steps, and an
event on the polygon's outline is inside. FlowJo does not publish this rule. It is the one that reproduces the
counts stored in workspaces, and the GateLab project reports the same from events that FlowJo exported.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.scales import Biex, scaled
from cytorule.preprocessing.scales import Linear, Log

STEPS = 256  # of the gates that users draw
FINE_STEPS = 1024  # of some others in real workspaces, whose stored counts bear it out
MOST_STEPS = 2**20  # far more than FlowJo uses, and few enough that products of steps stay exact


@dataclass(frozen=True)
class Grid:
    """The steps along one axis, which must have both of its edges."""

    axis: Axis
    steps: int = STEPS

    def __post_init__(self) -> None:
        if not (0 < self.steps <= MOST_STEPS and self._ends[0] < self._ends[1]):
            raise ValueError(f"its axis cannot be cut into {self.steps:,} steps")

    @cached_property
    def _ends(self) -> Floats:
        return scaled(self.axis.scale, np.array([self.axis.low or 0.0, self.axis.high or 0.0]))

    @property
    def rounding(self) -> float:
        """A half if a value goes to the nearest step, and 0 if it goes to the step below."""
        return 0.5 if isinstance(self.axis.scale, Linear | Log) else 0.0

    def coordinates(self, positions: Floats) -> Floats:
        """Return positions on the axis in steps from its lower edge, unrounded."""
        start, end = self._ends
        return (positions - start) * self.steps / (end - start)

    def positions(self, coordinates: Floats) -> Floats:
        """Undo `coordinates`."""
        start, end = self._ends
        return start + coordinates * (end - start) / self.steps

    def vertex_steps(self, positions: Floats) -> Floats:
        """Return the step of each vertex, which may lie beyond the plot."""
        return np.floor(self.coordinates(positions) + self.rounding)

    def event_steps(self, positions: Floats) -> Floats:
        """Return the step of each event. On a biexponential axis, those beyond the top have one of their own."""
        last = self.steps if isinstance(self.axis.scale, Biex) else self.steps - 1
        return self.vertex_steps(positions).clip(0, last)

    def middles(self, steps: Floats) -> Floats:
        """Return the position in the middle of each step."""
        return self.positions(steps + 0.5 - self.rounding)
