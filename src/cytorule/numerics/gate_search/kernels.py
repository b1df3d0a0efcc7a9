"""The inner loops of the gate search. `Z` holds standardised events as channels x events."""

import math

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel, summing_kernel
from cytorule.numerics.small_matrix import decay

FAINT = 1e-3  # of a typical stake: a smaller force of an event on a side is left out of a step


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
def _loss(
    stakes: Floats, sharp: bool, each: Floats, least: Floats, force: Floats, stiffness: Floats
) -> float:
    """Return the loss, and turn each margin into that side's say, exp(-2 (margin - least)).

    An event is kept with probability p = 1 / (1 + sqrt(sum over sides of exp(-2 margin))). It costs
    2 |stake| (1 - sqrt(r)), where r is p if its stake is positive (wanted) and 1 - p if not. If `sharp` it
    costs |stake| (1 - r), which is nearer to a count of errors but has more local minima. Its slope in a
    margin is -force * say, and its Gauss-Newton curvature in two is stiffness times both says.
    """
    crowds = np.zeros(len(stakes))
    for side in range(len(each)):
        row = each[side]
        for event in range(len(stakes)):
            say = decay(2 * (row[event] - least[event]))
            row[event] = say
            crowds[event] += say
    total = 0.0
    for event in range(len(stakes)):
        stake, crowd, lesser = stakes[event], crowds[event], decay(least[event])
        keeping = 1.0 if least[event] > 0 else lesser
        rejecting = math.sqrt(crowd) * (lesser if least[event] > 0 else 1.0)
        right = (keeping if stake > 0 else rejecting) / (keeping + rejecting)
        root, share = right if sharp else math.sqrt(right), 1 / crowd
        total += 2 * abs(stake) * (1 - root)
        force[event] = stake * root * (1 - right) * share
        stiffness[event] = abs(force[event]) * right * share
    return total / 2 if sharp else total


@kernel
def _derivatives(
    Z: Floats, pairs: Ints, says: Floats, force: Floats, stiffness: Floats, faint: float, sums: Floats
) -> None:
    """Add the Gauss-Newton matrix of the flattened lines (lower half) to `sums`, and the gradient as a last row."""
    places, pulls = np.empty(3 * len(pairs), np.uint64), np.empty(3 * len(pairs))
    last = np.uint64(3 * len(pairs))
    for event in range(len(force)):
        count, weight = 0, abs(force[event])
        for side in range(len(pairs)):
            say = says[side, event]
            if say * weight > faint:
                x, y = np.uint64(pairs[side, 0]), np.uint64(pairs[side, 1])
                places[count], pulls[count] = 3 * side, say * Z[x, event]
                places[count + 1], pulls[count + 1] = 3 * side + 1, say * Z[y, event] * (x != y)
                places[count + 2], pulls[count + 2] = 3 * side + 2, say
                count += 3
        for first in range(count):
            place, pull = places[first], pulls[first]
            sums[last, place] -= force[event] * pull
            pull *= stiffness[event]
            for second in range(first + 1):
                sums[place, places[second]] += pull * pulls[second]


@kernel
def _solve(system: Floats, step: Floats) -> None:
    """Solve the matrix in `system` (lower half) for its last row, by elimination that uses it up."""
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
    sharp: bool,
    pairs: Ints,
    lines: Floats,
    ridge: float,
    grain: float,
    enough: float,
    steps: int,
) -> float:
    """Improve `lines` by damped Gauss-Newton steps, and return their loss plus ridge / 2 times squared weights.

    `grain` is a typical stake. The descent stops early when a step changes the result by less than `enough`.
    """
    size, events = 3 * len(pairs), len(stakes)
    each, least = np.empty((len(pairs), events)), np.empty(events)
    force, stiffness = np.empty(events), np.empty(events)
    trial, step, sums = lines.copy(), np.zeros(size), np.zeros((size + 1, size))
    best, promised, stride, damping = np.inf, 0.0, 1.0, 0.01 * (grain + 1e-3)
    for number in range(steps + 1):
        margins(Z, pairs, trial, each, least)
        value = _loss(stakes, sharp, each, least, force, stiffness)
        for side in range(len(pairs)):
            value += ridge * (trial[side, 0] ** 2 + trial[side, 1] ** 2) / 2
        gain = best - value
        if gain > 0:
            best = value
            for i in range(size):
                lines[i // 3, i % 3] = trial[i // 3, i % 3]
        if abs(gain) < enough or number == steps:
            break
        if gain > 0:
            sums = np.zeros((size + 1, size))
            _derivatives(Z, pairs, each, force, stiffness, FAINT * grain, sums)
            for i in range(size):
                sums[i, i] += ridge * (i % 3 < 2)
                sums[size, i] += ridge * (i % 3 < 2) * lines[i // 3, i % 3]
        if number:
            damping *= 0.3 if gain > 0 else 10.0
            # The matrix overstates the curvature where classes overlap: a true Newton step gains half its promise.
            stride *= 2.0 if gain > 0.6 * promised else 1.0 if gain > 0.3 * promised else 0.5
            stride = min(max(stride, 1.0), 8.0)
        system, promised = sums.copy(), 0.0
        for i in range(size):
            system[i, i] += damping
        _solve(system, step)
        for i in range(size):
            trial[i // 3, i % 3] = lines[i // 3, i % 3] - stride * step[i]
            promised += stride * step[i] * sums[size, i]
    return best


@kernel
def best_cuts(
    bins: Ints, pairs: Ints, excess: Floats, mass: Floats, slots: Ints, floor: float, cuts: Floats
) -> None:
    """Peel from each pair of channels, one after another, the half-planes that most need rejecting.

    `bins` (channels x events) places events on a square grid, and `slots` (directions x cells) ranks the
    cells along each direction. A half-plane with a positive sum of `excess` gains that sum squared over
    `floor` plus its `mass`. `cuts` (pairs x cuts x 4) receives each one's gain, its direction, the sign of
    the way inwards, and the first slot above it.
    """
    size = int(math.sqrt(slots.shape[1]))
    grid, strips = np.empty((size * size, 2)), np.empty((2 * size, 2))
    for pair in range(len(pairs)):
        x, y = bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        for cell in range(len(grid)):
            grid[cell, 0] = grid[cell, 1] = 0.0
        for event in range(len(excess)):
            place = np.uint64(x[event] * size + y[event])
            grid[place, 0] += excess[event]
            grid[place, 1] += mass[event]
        for number in range(cuts.shape[1]):
            cut = cuts[pair, number]
            for direction in range(len(slots)):
                for slot in range(len(strips)):
                    strips[slot, 0] = strips[slot, 1] = 0.0
                for cell in range(len(grid)):
                    place = np.uint64(slots[direction, cell])
                    strips[place, 0] += grid[cell, 0]
                    strips[place, 1] += grid[cell, 1]
                for sign in (1, -1):
                    gathered, weight = 0.0, floor
                    for step in range(len(strips)):
                        slot = step if sign > 0 else len(strips) - 1 - step
                        gathered += strips[slot, 0]
                        weight += strips[slot, 1]
                        if gathered * abs(gathered) > cut[0] * weight:
                            cut[0], cut[1] = gathered * gathered / weight, direction
                            cut[2], cut[3] = sign, slot + (sign > 0)
            for cell in range(len(grid)):
                if (slots[int(cut[1]), cell] < cut[3]) == (cut[2] > 0):
                    grid[cell, 0] = grid[cell, 1] = 0.0
