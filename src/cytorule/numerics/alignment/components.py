"""The inner loops over events and Student-t components, in single precision."""

import numpy as np

from cytorule.arrays import Floats, Ints, Singles
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.alignment.kernels import place
from cytorule.numerics.ellipsoids import TILE
from cytorule.numerics.products import aligned, multiply

# Degrees of freedom of every component. Tails this heavy let a population that has moved far still be recognised.
FREEDOM = 6
# Against the highest density, this is as good as 0, and lower ones become slow subnormal numbers.
LOWEST_LOG_DENSITY = -40
# No share falls below this, so that a component which has lost its events can still win them back.
LEAST_SHARE = 1e-5
# In each round the shares within a class are pulled this far back to those of training. Distinct kinds of cell keep
# their events regardless. Components that only tile one long cloud do not, or they could hide a drift along it.
TIE = 0.5
# An event with less of its weight in a component is not counted there, which saves most work.
NEGLIGIBLE = 0.005


@inner_kernel
def nearness(distance: float, channels: int) -> np.float32:
    """Return the weight that a Student-t fit gives to an event at this squared distance. It averages 1."""
    return np.float32(FREEDOM + channels) / (np.float32(FREEDOM) + np.float32(distance))


@inner_kernel
def fill_densities(distances: Singles, heights: Floats, channels: int, densities: Singles) -> Floats:
    """Fill `densities` with each event's as a share of its highest, and return the logs of those highest.

    Both tables are components by events. A density is e^height · (1 + distance / ν)^−p, with p = (ν + channels) / 2.
    As 2p is a whole number, the power takes a few multiplications, which unlike logarithms run in vector registers.
    """
    (count, events), twice = distances.shape, FREEDOM + channels
    top, bits = -np.inf, 0
    for k in range(count):
        top = max(top, heights[k])
    while twice >> (bits + 1):
        bits += 1
    highest, roots, logs = np.zeros(events, np.float32), np.empty(events, np.float32), np.empty(events)
    for k in range(count):
        factor = np.float32(FREEDOM * np.exp((heights[k] - top) * 2 / twice))
        for i in range(events):
            densities[k, i] = factor / (np.float32(FREEDOM) + distances[k, i])
            highest[i] = max(highest[i], densities[k, i])
    least = np.float32(np.exp(LOWEST_LOG_DENSITY * 2 / twice))
    for k in range(count):
        for i in range(events):
            densities[k, i] = roots[i] = np.sqrt(max(densities[k, i] / highest[i], least))
        for bit in range(bits - 1, -1, -1):
            odd = twice >> bit & 1
            for i in range(events):
                densities[k, i] *= densities[k, i] * (roots[i] if odd else np.float32(1))
    for i in range(events):
        logs[i] = top + twice / 2 * np.log(highest[i])
    return logs


@summing_kernel
def share_out(
    distances: Singles,
    heights: Floats,
    channels: int,
    classes: int,
    labels: Ints,
    weights: Floats,
    counts: Singles,
    shares: Floats,
    rounds: int,
) -> tuple[Singles, Floats]:
    """Improve `shares` in place by rounds of EM. Return the members and the log likelihoods of a `Sharing`."""
    count, events = distances.shape
    members, totals = np.empty((count, events), np.float32), np.empty(events, np.float32)
    logs, factors = fill_densities(distances, heights, channels, members), np.empty(events, np.float32)
    for number in range(rounds + 1):
        for i in range(events):
            totals[i] = 0
        for k in range(count):
            share = np.float32(shares[k])
            for i in range(events):
                totals[i] += share * members[k, i]
        everyone = 0.0
        for i in range(events):
            everyone += counts[i]
            factors[i] = counts[i] / totals[i]
        if number == rounds:
            break
        by_class = np.zeros(classes)
        for k in range(count):
            claim = np.float32(0)
            for i in range(events):
                claim += members[k, i] * factors[i]
            shares[k] *= claim / everyone
            by_class[labels[k]] += shares[k]
        for k in range(count):
            shares[k] = max((1 - TIE) * shares[k] + TIE * by_class[labels[k]] * weights[k], LEAST_SHARE)
    for k in range(count):
        share = np.float32(shares[k])
        for i in range(events):
            members[k, i] *= share * factors[i]
    for i in range(events):
        logs[i] += np.log(totals[i])
    return members, logs


@summing_kernel
def likeliest(distances: Singles, heights: Floats, channels: int) -> Ints:
    """Return the component in which each event's density is highest."""
    count, events = distances.shape
    chosen, lowest = np.zeros(events, np.int64), np.full(events, np.inf, np.float32)
    for k in range(count):
        factor = np.float32(np.exp((heights[0] - heights[k]) * 2 / (FREEDOM + channels)))
        for i in range(events):
            own = factor * (np.float32(FREEDOM) + distances[k, i])
            chosen[i] = k if own < lowest[i] else chosen[i]
            lowest[i] = min(own, lowest[i])
    return chosen


@summing_kernel
def pulls(
    values: Floats,
    counts: Singles,
    members: Singles,
    distances: Singles,
    means: Floats,
    scale: Floats,
    precisions: Singles,
    low: Floats,
    high: Floats,
    shapes: Floats,
) -> tuple[Floats, Floats]:
    """Return the slope of each component's log likelihood in each amount of drift: components by channels by shapes.

    Also return three rows of sizes: the events that each component stands for, the same with far events counted for
    less, and the events that were seen in it. `members` and `distances` are components by events. `precisions` are
    those of standardised values, with padded columns.

    Undoing a little more of the shape v changes the log likelihood of an event x by
    v(x) · nearness × precision (x − mean) − v′(x), where the last term allows for the change of scale. A shape is
    straight between its knots, so both terms are gathered there.
    """
    channels, kinds, knots = shapes.shape
    totals, at_knots = np.empty((len(means), channels, kinds)), np.empty((channels, knots))
    sizes = np.empty((3, len(means)))
    rows, densities = np.empty(len(values) + 1, np.uint32), np.empty(channels)
    residuals = np.zeros((TILE, channels), np.float32)
    forces = aligned(TILE, channels)
    for j in range(channels):
        densities[j] = (knots - 1) / (high[j] - low[j])
    for k in range(len(means)):
        count, size, near, seen = 0, np.float32(0), np.float32(0), np.float32(0)
        for i in range(len(values)):
            size += members[k, i]
            near += members[k, i] * nearness(distances[k, i], channels)
            seen += members[k, i] / counts[i]
        sizes[0, k], sizes[1, k], sizes[2, k] = size, near, seen
        for i in range(len(values)):
            rows[count] = i
            count += members[k, i] > np.float32(NEGLIGIBLE) * counts[i]
        for j in range(channels):
            for knot in range(knots):
                at_knots[j, knot] = 0.0
        for start in range(0, count, TILE):
            some = rows[start : min(start + TILE, count)]
            for n in range(len(some)):
                for j in range(channels):
                    residuals[n, j] = (values[some[n], j] - means[k, j]) * scale[j]
            multiply(residuals, precisions[k], forces, len(some), channels, channels)
            for n in range(len(some)):
                i = some[n]
                weight, pull = members[k, i], members[k, i] * nearness(distances[k, i], channels)
                for j in range(channels):
                    interval, along = place(values[i, j], low[j], densities[j], knots)
                    force = pull * forces[n, j] * scale[j]
                    upper = force * along - weight * densities[j]
                    at_knots[j, interval] += force - upper
                    at_knots[j, interval + np.uint32(1)] += upper
        for j in range(channels):
            for s in range(kinds):
                total = 0.0
                for knot in range(knots):
                    total += at_knots[j, knot] * shapes[j, s, knot]
                totals[k, j, s] = total
    return totals, sizes
