"""Draw a gate of a few sides around each cluster, so that a cluster can be named and found in any program."""

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.jit import kernel
from cytorule.patients.measurements.shares.grid import LEVELS, Levels, Outline, Side

MOST_SIDES = 6  # three dot plots; a longer phenotype cannot be read
# While sides are being added, each must admit this share of the members that are left. Otherwise the first
# side around a rare cluster would be drawn through its far tail, where the other cells are fewest.
LEAST_ADMITTED = 0.9
LEAST_GAIN = 0.03  # of F1, as a share of the gate's own, for which a side is worth having


def outlines_of(levels: Levels, memberships: list[Mask]) -> list[Outline]:
    """Return for each set of events the gate that matches it best by F1. It has no sides if none helps."""
    by_event = np.ascontiguousarray(levels.T)
    totals = np.array([np.bincount(own, minlength=LEVELS) for own in levels])
    outlines = []
    for is_member in memberships:
        sides = np.zeros((MOST_SIDES, 3), dtype=np.int64)
        count = _add_sides(by_event, is_member, totals, sides)
        kept = _settle_sides(levels, is_member, sides[:count])
        drawn = [Side(channel, level, bool(above)) for channel, level, above in sides[:count][kept].tolist()]
        outlines.append(tuple(sorted(drawn)))
    return outlines


@kernel
def _add_sides(by_event: Levels, is_member: Mask, totals: Ints, sides: Ints) -> int:
    """Fill `sides`, each time with the one that raises F1 most, and return how many there are."""
    channels = by_event.shape[1]
    rows = np.arange(len(by_event))
    size = is_member.sum()
    everyone, members = totals.copy(), np.zeros_like(totals)  # channels by levels, of the events still inside
    for row in np.flatnonzero(is_member):
        for channel in range(channels):
            members[channel, by_event[row, channel]] += 1
    for count in range(len(sides)):
        hits = members[0].sum()
        best, found = hits / (len(rows) + size) * (1 + LEAST_GAIN), False
        for channel in range(channels):
            hits_below = below = 0
            for level in range(1, LEVELS):
                hits_below += members[channel, level - 1]
                below += everyone[channel, level - 1]
                for above in range(2):
                    admitted_hits = hits - hits_below if above else hits_below
                    score = admitted_hits / ((len(rows) - below if above else below) + size)
                    if admitted_hits >= LEAST_ADMITTED * hits and score > best:
                        best, found = score, True
                        sides[count, 0], sides[count, 1], sides[count, 2] = channel, level, above
        if not found:
            return count
        left = 0
        for row in rows:
            rows[left] = row
            left += (by_event[row, sides[count, 0]] >= sides[count, 1]) == sides[count, 2]
        rows = rows[:left]
        everyone[:], members[:] = 0, 0
        for row in rows:
            for channel in range(channels):
                everyone[channel, by_event[row, channel]] += 1
                members[channel, by_event[row, channel]] += is_member[row]
    return len(sides)


@kernel
def _settle_sides(levels: Levels, is_member: Mask, sides: Ints) -> Mask:
    """Move each side to its best level given the others, twice over. Return which sides are worth keeping."""
    size = is_member.sum()
    # Bit k of `refusals` says that side k keeps the event out.
    refusals = np.zeros(levels.shape[1], dtype=np.uint8)
    for number in range(len(sides)):
        own, bit = levels[sides[number, 0]], np.uint8(1 << number)
        level, above = np.uint8(sides[number, 1]), sides[number, 2] == 1
        for event in range(len(refusals)):
            refusals[event] |= bit if (own[event] >= level) != above else np.uint8(0)
    # Only events that few sides refuse can come inside as the sides move.
    fewer = refusals & (refusals - np.uint8(1))
    rows = np.flatnonzero((fewer & (fewer - np.uint8(1))) == 0)
    refusals = refusals[rows]

    kept = np.ones(len(sides), dtype=np.bool_)
    for turn in range(2 * len(sides)):
        number = turn % len(sides)
        if not kept[number]:
            continue
        own, bit, above = levels[sides[number, 0]], np.uint8(1 << number), sides[number, 2] == 1
        everyone, members = np.zeros(LEVELS, dtype=np.int64), np.zeros(LEVELS, dtype=np.int64)
        for index in range(len(rows)):
            refusals[index] &= ~bit
            if refusals[index] == 0:
                everyone[own[rows[index]]] += 1
                members[own[rows[index]]] += is_member[rows[index]]
        hits, held = members.sum(), everyone.sum()
        best, first, last = 0.0, 1, 1
        hits_below = below = 0
        for level in range(1, LEVELS):
            hits_below += members[level - 1]
            below += everyone[level - 1]
            score = (hits - hits_below) / (held - below + size) if above else hits_below / (below + size)
            if score > best:
                best, first = score, level
            if score == best:
                last = level
        sides[number, 1] = (first + last) // 2  # the middle of a gap between populations
        kept[number] = best > hits / (held + size) * (1 + LEAST_GAIN)
        if kept[number]:
            for index in range(len(rows)):
                if (own[rows[index]] >= sides[number, 1]) != above:
                    refusals[index] |= bit
    return kept
