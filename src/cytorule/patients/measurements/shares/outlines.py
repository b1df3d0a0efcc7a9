"""Draw a gate of a few sides around each cluster, so that a cluster can be named and found in any program."""

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.jit import inner_kernel, kernel
from cytorule.patients.measurements.shares.grid import LEVELS, Levels, Outline, Side

MOST_SIDES = 6  # three dot plots; a longer phenotype cannot be read
# While sides are being added, each must admit this share of the members that are left. Otherwise the first
# side around a rare cluster would be drawn through its far tail, where the other cells are fewest.
LEAST_ADMITTED = 0.9
ENOUGH_MEMBERS = 250  # to draw a gate around; a larger cluster is drawn on a part of the events
LEAST_GAIN = 0.03  # of F1, as a share of the gate's own, for which a side is worth having


def outlines_of(levels: Levels, memberships: list[Mask]) -> list[Outline]:
    """Return for each set of events the gate that matches it best by F1. It has no sides if none helps.

    The events must be in a random order.
    """
    by_event = np.ascontiguousarray(levels.T)
    totals: dict[int, Ints] = {}  # channels by levels, for each number of events that has been used
    outlines = []
    for is_member in memberships:
        used = len(by_event) >> int(np.log2(max(np.count_nonzero(is_member) / ENOUGH_MEMBERS, 1)))
        if used not in totals:
            totals[used] = np.array([np.bincount(own[:used], minlength=LEVELS) for own in levels])
        sides = np.zeros((MOST_SIDES, 3), dtype=np.int64)
        count = _add_sides(by_event[:used], is_member[:used], totals[used], sides)
        kept = _settle_sides(levels, is_member[:used], sides[:count])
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
        own, cut, admits_above = by_event[:, sides[count, 0]], sides[count, 1], sides[count, 2]
        for row in rows:
            rows[left] = row
            left += (own[row] >= cut) == admits_above
        rows = rows[:left]
        everyone[:], members[:] = 0, 0
        for row in rows:
            for channel in range(channels):
                everyone[channel, by_event[row, channel]] += 1
            if is_member[row]:
                for channel in range(channels):
                    members[channel, by_event[row, channel]] += 1
    return len(sides)


@kernel
def _settle_sides(levels: Levels, is_member: Mask, sides: Ints) -> Mask:
    """Move each side to its best level given the others, twice over. Return which sides are worth keeping."""
    size = is_member.sum()
    # Bit k of `refusals` says that side k keeps the event out.
    refusals = np.zeros(len(is_member), dtype=np.uint8)
    for number in range(len(sides)):
        _toggle(levels, sides, number, refusals)

    kept = np.ones(len(sides), dtype=np.bool_)
    for turn in range(2 * len(sides)):
        number = turn % len(sides)
        if not kept[number]:
            continue
        _toggle(levels, sides, number, refusals)
        own, above = levels[sides[number, 0]], sides[number, 2] == 1
        everyone, members = np.zeros(LEVELS, dtype=np.int64), np.zeros(LEVELS, dtype=np.int64)
        for event in range(len(refusals)):
            if refusals[event] == 0:
                everyone[own[event]] += 1
                members[own[event]] += is_member[event]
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
            _toggle(levels, sides, number, refusals)
    return kept


@inner_kernel
def _toggle(levels: Levels, sides: Ints, number: int, refusals: Levels) -> None:
    """Put in a side's refusals, or take them out if they are in."""
    own, cut, bit = levels[sides[number, 0]], np.uint8(sides[number, 1]), np.uint8(1 << number)
    if_above, if_below = (np.uint8(0), bit) if sides[number, 2] else (bit, np.uint8(0))
    for event in range(len(refusals)):
        refusals[event] ^= if_above if own[event] >= cut else if_below
