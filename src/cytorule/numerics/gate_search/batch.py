"""The weighted events of one round of the search, and the fitting of sides to them."""

from dataclasses import dataclass

from cytorule.arrays import Floats
from cytorule.numerics.gate_search import kernels
from cytorule.numerics.gate_search.sides import Sides

# What one parameter must gain has two parts. One is a multiple of the typical stake, which is the size of what
# chance alone can gain, and so guards against overfitting. The other is a fixed share of the wanted events,
# which keeps a rule simple however many events there are.
FEE_PER_STAKE, FIXED_FEE = 0.4, 4e-4

GATE_PARAMETERS = 2  # a gate is charged for the choice of its two channels, as well as for its sides


@dataclass(frozen=True)
class Fit:
    """Sides as they were fitted to a batch."""

    sides: Sides
    cost: float  # the sum of loss, ridge and fees


@dataclass(frozen=True)
class Batch:
    """Standardised events (columns of `Z`), each with a stake: positive if it is wanted, negative if not."""

    Z: Floats
    stakes: Floats
    typical_stake: float  # of an event near the sides
    ridge: float  # the penalty on a side's squared weights

    @property
    def fee(self) -> float:
        """The cost of one parameter."""
        return FEE_PER_STAKE * self.typical_stake + FIXED_FEE

    def fees(self, sides: Sides) -> float:
        """Return the cost of all parameters: two for an upright side and three for a slanted one."""
        parameters = 2 * len(sides) + int(sides.slanted.sum()) + GATE_PARAMETERS * len(sides.gates)
        return self.fee * parameters

    def refine(self, sides: Sides, *, steps: int) -> Fit:
        """Return the sides after moving them all together by at most `steps` damped Gauss-Newton steps.

        With no steps, this only finds their cost.
        """
        tolerance = self.fee / 10  # far less than could change which sides are kept
        lines = sides.lines.copy()
        loss = kernels.descend(
            self.Z, self.stakes, sides.pairs, lines, self.ridge, self.typical_stake, tolerance, steps
        )
        return Fit(Sides(sides.pairs, lines), loss + self.fees(sides))
