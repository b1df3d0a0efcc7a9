"""The compiled inner loops of the gate search.

`Z` holds standardised events as channels x events. `pairs` and `lines` are those of `Sides`. Indices are cast
to unsigned integers in the hottest loops, which spares numba its check for negative ones.
"""

import math

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel, summing_kernel
from cytorule.numerics.small_matrix import decay

NEGLIGIBLE_FORCE = 1e-3  # as a share of a typical stake; most events are this far from most sides
GAIN, DIRECTION, SIGN, STRIP = range(4)  # the four numbers that describe a cut in `best_cuts`


@kernel
def margins(Z: Floats, pairs: Ints, lines: Floats, each: Floats, least: Floats) -> None:
    """Fill `each` (sides x events, or one row that is reused) with margins, and `least` with the smallest."""
    for side in range(len(pairs)):
        x, y, row = Z[pairs[side, 0]], Z[pairs[side, 1]], each[side % len(each)]
        a, b, c = lines[side, 0], lines[side, 1], lines[side, 2]
        for event in range(len(least)):
            margin = a * x[event] + b * y[event] + c
            row[event] = margin
            least[event] = margin if side == 0 or margin < least[event] else least[event]


@summing_kernel
def _loss(stakes: Floats, each: Floats, least: Floats, force: Floats, stiffness: Floats) -> float:
    """Return the loss, and fill in what its derivatives are made of.

    An event is kept with probability p = 1 / (1 + sqrt(sum over sides of exp(-2 margin))). The probability r
    that it is treated rightly is p if it is wanted and 1 - p if not. It costs 2 |stake| (1 - sqrt(r)).

    Each margin in `each` is replaced by that side's influence on the event, exp(-2 (margin - least)), which is
    1 for the nearest side. The slope of the loss in a margin is then -force * influence, and its Gauss-Newton
    curvature in two margins is stiffness times both influences.
    """
    total_influence = np.zeros(len(stakes))
    for side in range(len(each)):
        row = each[side]
        for event in range(len(stakes)):
            influence = decay(2 * (row[event] - least[event]))
            row[event] = influence
            total_influence[event] += influence
    total = 0.0
    for event in range(len(stakes)):
        # p is keeping / (keeping + rejecting), with both scaled so that no exponential can overflow.
        stake, small = stakes[event], decay(least[event])  # exp(-|least|)
        keeping = 1.0 if least[event] > 0 else small
        rejecting = math.sqrt(total_influence[event]) * (small if least[event] > 0 else 1.0)
        right = (keeping if stake > 0 else rejecting) / (keeping + rejecting)
        credit = math.sqrt(right)
        per_influence = 1 / total_influence[event]
        total += 2 * abs(stake) * (1 - credit)
        force[event] = stake * credit * (1 - right) * per_influence
        stiffness[event] = abs(force[event]) * right * per_influence
    return total


@kernel
def _derivatives(
    Z: Floats, pairs: Ints, influences: Floats, force: Floats, stiffness: Floats, cut: float, sums: Floats
) -> None:
    """Add the Gauss-Newton matrix (its lower half) to `sums`, and the gradient as a last row.

    The parameters are a, b and c of the first side, then those of the second, and so on. An event counts for
    a side only if its force on that side exceeds `cut`.
    """
    parameters, slopes = np.empty(3 * len(pairs), np.uint64), np.empty(3 * len(pairs))
    gradient_row = np.uint64(3 * len(pairs))
    for event in range(len(force)):
        # List the parameters that this event affects, each with influence times the margin's slope in it.
        count, strength = 0, abs(force[event])
        for side in range(len(pairs)):
            influence = influences[side, event]
            if influence * strength > cut:
                x, y = np.uint64(pairs[side, 0]), np.uint64(pairs[side, 1])
                slanted = x != y  # an upright side's b stays 0
                parameters[count], slopes[count] = 3 * side, influence * Z[x, event]
                parameters[count + 1], slopes[count + 1] = 3 * side + 1, influence * Z[y, event] * slanted
                parameters[count + 2], slopes[count + 2] = 3 * side + 2, influence
                count += 3
        for first in range(count):
            parameter, slope = parameters[first], slopes[first]
            sums[gradient_row, parameter] -= force[event] * slope
            slope *= stiffness[event]
            for second in range(first + 1):
                sums[parameter, parameters[second]] += slope * slopes[second]


@kernel
def _solve(system: Floats, step: Floats) -> None:
    """Fill `step` with the solution of a symmetric system, by Gaussian elimination that overwrites it.

    `system` holds the lower half of the matrix, and the right-hand side as its last row.
    """
    size = len(step)
    for k in range(size):
        for i in range(k + 1, size + 1):
            factor = system[i, k] / system[k, k]
            for j in range(k + 1, min(i + 1, size)):
                system[i, j] -= factor * system[j, k]
    for k in range(size - 1, -1, -1):
        rest = system[size, k]
        for i in range(k + 1, size):
            rest -= system[i, k] * step[i]
        step[k] = rest / system[k, k]


@kernel
def descend(
    Z: Floats,
    stakes: Floats,
    pairs: Ints,
    lines: Floats,
    ridge: float,
    typical_stake: float,
    tolerance: float,
    steps: int,
) -> float:
    """Improve `lines` in place by Levenberg-Marquardt steps, and return their objective.

    The objective is the loss plus ridge / 2 times the sum of the squared weights. The descent stops after
    `steps` steps, or when one changes the objective by less than `tolerance`.
    """
    size, events = 3 * len(pairs), len(stakes)
    each, least = np.empty((len(pairs), events)), np.empty(events)
    force, stiffness = np.empty(events), np.empty(events)
    trial, step, sums = lines.copy(), np.zeros(size), np.zeros((size + 1, size))
    best = np.inf
    linear_gain = 0.0  # what the last step would have gained if the objective were linear
    step_length = 1.0
    damping = 0.01 * (typical_stake + 1e-3)
    for number in range(steps + 1):
        margins(Z, pairs, trial, each, least)
        value = _loss(stakes, each, least, force, stiffness)
        for side in range(len(pairs)):
            value += ridge * (trial[side, 0] ** 2 + trial[side, 1] ** 2) / 2
        gain = best - value
        if gain > 0:
            best = value
            for i in range(size):
                lines[i // 3, i % 3] = trial[i // 3, i % 3]
        if abs(gain) < tolerance or number == steps:
            break
        if gain > 0:
            sums = np.zeros((size + 1, size))
            _derivatives(Z, pairs, each, force, stiffness, NEGLIGIBLE_FORCE * typical_stake, sums)
            for i in range(size):
                if i % 3 < 2:  # the ridge acts on a and b, and not on the intercept
                    sums[i, i] += ridge
                    sums[size, i] += ridge * lines[i // 3, i % 3]
        if number > 0:
            damping *= 0.3 if gain > 0 else 10.0
            # A true Newton step gains half the linear gain. Where classes overlap, the Gauss-Newton matrix
            # overstates the curvature, so the step falls short and gains more than half: lengthen the next.
            if gain > 0.6 * linear_gain:
                step_length = min(2 * step_length, 8.0)
            elif gain <= 0.3 * linear_gain:
                step_length = max(step_length / 2, 1.0)
        system = sums.copy()
        for i in range(size):
            system[i, i] += damping
        _solve(system, step)
        linear_gain = 0.0
        for i in range(size):
            trial[i // 3, i % 3] = lines[i // 3, i % 3] - step_length * step[i]
            linear_gain += step_length * step[i] * sums[size, i]
    return best


@kernel
def best_cuts(
    bins: Ints,
    pairs: Ints,
    slopes: Floats,
    curvatures: Floats,
    strips: Ints,
    least_curvature: float,
    cuts: Floats,
) -> None:
    """Cut from each pair of channels, one after another, the half-planes that are most worth rejecting.

    `bins` (channels x events) places the events in a square histogram, and `strips` (directions x bins of
    the histogram) says which strip each bin lies in along each direction. As in a Newton step, rejecting a
    half-plane gains the square of its events' summed `slopes`, if that sum is positive, divided by their
    summed `curvatures` plus `least_curvature`.

    `cuts` (pairs x cuts x 4) must hold zeros. It receives each cut's GAIN, its DIRECTION, a SIGN that is 1 if
    the higher strips are kept and -1 if the lower ones are, and the first STRIP above the cut.
    """
    size = int(math.sqrt(strips.shape[1]))
    slope, curvature = 0, 1  # the columns of both arrays of sums
    bin_sums, strip_sums = np.empty((size * size, 2)), np.empty((2 * size, 2))
    for pair in range(len(pairs)):
        x, y = bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        for square in range(len(bin_sums)):
            bin_sums[square, slope] = bin_sums[square, curvature] = 0.0
        for event in range(len(slopes)):
            place = np.uint64(x[event] * size + y[event])
            bin_sums[place, slope] += slopes[event]
            bin_sums[place, curvature] += curvatures[event]
        for number in range(cuts.shape[1]):
            cut = cuts[pair, number]
            for direction in range(len(strips)):
                for strip in range(len(strip_sums)):
                    strip_sums[strip, slope] = strip_sums[strip, curvature] = 0.0
                for square in range(len(bin_sums)):
                    place = np.uint64(strips[direction, square])
                    strip_sums[place, slope] += bin_sums[square, slope]
                    strip_sums[place, curvature] += bin_sums[square, curvature]
                for sign in (1, -1):  # reject ever more strips, from the low end and then from the high end
                    total_slope, total_curvature = 0.0, least_curvature
                    for step in range(len(strip_sums)):
                        strip = step if sign > 0 else len(strip_sums) - 1 - step
                        total_slope += strip_sums[strip, slope]
                        total_curvature += strip_sums[strip, curvature]
                        if total_slope * abs(total_slope) > cut[GAIN] * total_curvature:
                            cut[GAIN] = total_slope * total_slope / total_curvature
                            cut[DIRECTION] = direction
                            cut[SIGN] = sign
                            cut[STRIP] = strip + 1 if sign > 0 else strip
            # The next cut gets no credit for the bins that this one rejects.
            for square in range(len(bin_sums)):
                below = strips[int(cut[DIRECTION]), square] < cut[STRIP]
                if below == (cut[SIGN] > 0):
                    bin_sums[square, slope] = bin_sums[square, curvature] = 0.0
