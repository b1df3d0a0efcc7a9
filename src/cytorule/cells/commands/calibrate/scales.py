"""A channel's correction, saved as the simplest scale that does its work."""

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.broken_lines import needed_knots, through_knots
from cytorule.preprocessing.scales import Arcsinh, Corrected, PlainScale, Scale

# A simpler scale will do if it misplaces no class by more than this many of its spreads. That changes the share
# of a bell-shaped class beyond a cutoff by 4 points at the very most, and by under 1 at a yield of 95%.
NEAR_ENOUGH = 0.1
# A change of gain is a change of cofactor. These factors are tried, 4% apart.
COFACTOR_CHANGES = np.geomspace(1 / 16, 16, 141)


def todays_scale(scale: PlainScale, today: Floats, training: Floats, classes: list[Floats]) -> Scale:
    """Return a scale that takes today's values to where they lay in training.

    `today` and `training` are the knots of the correction on `scale`, and `classes` holds the training values of
    each class. The scale stays as it is if it can. Next best is a straight one, which every export can hold.
    """
    # A class that has one value is measured against the others' spread.
    least = max(0.1 * np.concatenate(classes).std(), 1e-100)
    spreads = np.array([max(values.std(), least) for values in classes])
    wanted, sizes = np.concatenate(classes), np.array([len(values) for values in classes])
    labels = np.repeat(np.arange(len(classes)), sizes)
    read = through_knots(wanted, training, today)
    raw = scale.inverse(read)

    def misplacement(positions: Floats) -> float:
        return float((np.sqrt(np.bincount(labels, (positions - wanted) ** 2) / sizes) / spreads).max())

    if misplacement(read) <= NEAR_ENOUGH or not np.ptp(read):
        return scale
    bases = [scale]
    if isinstance(scale, Arcsinh):
        bases += [Arcsinh(float(f"{scale.cofactor * change:.3g}")) for change in COFACTOR_CHANGES]
    weights = 1 / (spreads * np.sqrt(sizes))[labels]
    straight = min(
        (_straight(base, raw, wanted, weights) for base in bases),
        key=lambda each: misplacement(each.forward(raw)),
    )
    if misplacement(straight.forward(raw)) <= NEAR_ENOUGH:
        return straight
    knots = needed_knots(np.column_stack([today, training]), NEAR_ENOUGH / 4 * spreads.min())
    return Corrected(scale, tuple(today[knots].tolist()), tuple(training[knots].tolist()))


def _straight(base: PlainScale, raw: Floats, wanted: Floats, weights: Floats) -> Corrected:
    """Return the shift and stretch of `base` that takes the raw values nearest to the wanted positions."""
    positions = base.forward(raw)
    ends = np.array([positions.min(), positions.max()])
    line = np.polynomial.Polynomial.fit(positions, wanted, 1, w=weights)
    return Corrected(base, tuple(ends.tolist()), tuple(line(ends).tolist()))
