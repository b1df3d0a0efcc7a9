"""Whether each detector of a file was working. Every job judges this here.

A failed detector shows in one of three ways: events pile up at its lowest value (the floor), they pile up at
its highest (the ceiling), or their values hardly vary. No fixed share can tell a fault, because sound files
can have two thirds of a marker at its floor. So a file's `Health` is held against `Limits` that other files
set. `training_files.py` says which files may set them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask, Values, check_shape
from cytorule.findings import Finding
from cytorule.preprocessing.scales import Scale
from cytorule.wording import percent

LEVELS = (0.1, 0.5, 0.9)  # quantiles that show where a channel's dim, middling and bright cells lie
RAW_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
CHECKED_EVENTS = 2_000  # of a file, which gives each share to about a percentage point
FEWEST_EVENTS = 10  # fewer cannot show whether a channel varies

# A pile is a fault if it exceeds twice the limit plus a margin, which allows for a sample that has more negative
# or very bright cells than any in training. Negative cells sit at the floor by design, so it has the wider one.
FLOOR_MARGIN = 0.35
CEILING_MARGIN = 0.2
# Twice a large limit is over 100%. So a pile is also a fault if this many times fewer events are left off it.
FEWER_OFF_THE_PILE = 20
# A channel is dead if its span is this many times smaller than the limit. A change of gain does far less.
NARROWER = 10
# The span says nothing where the limit for the floor is this high, as it then rests on a few stray counts.
SPARSE_FLOOR = 0.8

# An SD is judged against a limit that is itself a noisy SD, so it must be smaller by more than a span must.
NARROWER_SD = 20

# A file needs this many events for a call, or this share of the smallest training file if that is more.
ENOUGH_EVENTS = 100
ENOUGH_SHARE = 1 / 20
FEW_SHARE = 1 / 4  # of the smallest training file, at which features are twice as noisy as in any of them

Sign = Literal["constant", "ceiling", "floor", "narrow"]


@dataclass(frozen=True, eq=False)
class Health:
    """Signs of each channel's working order. Compensation would hide a dead detector, so most are raw."""

    events: int  # that the signs were taken from
    floor: Floats  # by channel: the share of events at the lowest value
    ceiling: Floats  # by channel: the share of events at the highest value
    quantiles: Floats  # channels by RAW_QUANTILES
    levels: Floats  # channels by LEVELS, compensated and scaled

    @classmethod
    def of(cls, raw: Values, scaled: Floats) -> Self:
        """Return the signs of some finite events (rows), given both raw and compensated and scaled."""
        events = len(raw)
        raw, levels = _sorted_by_channel(raw), _sorted_by_channel(scaled)
        return cls(
            events=events,
            floor=np.count_nonzero(raw == raw[:, :1], axis=1) / events,
            ceiling=np.count_nonzero(raw == raw[:, -1:], axis=1) / events,
            quantiles=raw[:, [int(share * events) for share in RAW_QUANTILES]].astype(np.float64),
            levels=levels[:, [int(share * events) for share in LEVELS]].astype(np.float64),
        )

    def take(self, channels: Sequence[int]) -> "Health":
        """Return the signs of some of the channels."""
        rows = list(channels)
        return Health(
            self.events, self.floor[rows], self.ceiling[rows], self.quantiles[rows], self.levels[rows]
        )


def _sorted_by_channel(events: Values) -> Values:
    by_channel = events.T.copy()  # each channel's values are then adjacent in memory, and sort faster
    by_channel.sort(axis=1)
    return by_channel


def spans(healths: Sequence[Health], scales: Sequence[Scale]) -> Floats:
    """Return files by channels: the distance from the 2nd to the 98th percentile, scaled but not compensated."""
    low = np.array([health.quantiles[:, 0] for health in healths])
    high = np.array([health.quantiles[:, -1] for health in healths])
    return np.array(
        [scale.forward(high[:, j]) - scale.forward(low[:, j]) for j, scale in enumerate(scales)]
    ).T


def is_piled(share: Floats, limit: Floats, margin: float, fewer: float = FEWER_OFF_THE_PILE) -> Mask:
    """Return whether a `share` of events at one end of the scale is far beyond the `limit`."""
    return (share > 2 * limit + margin) | (1 - share < (1 - limit) / fewer)


@dataclass(frozen=True)
class Fault:
    """What is wrong with one channel of one file."""

    channel: int
    sign: Sign
    share: float  # of the file's events that are in the pile
    limit: float  # of that share

    @property
    def code(self) -> str:
        return "saturated_channel" if self.sign == "ceiling" else "dead_channel"

    def describe(self, marker: str) -> str:
        """Return a clause such as "CD16 looks dead: 99% of events have the lowest value, ..."."""
        if self.sign == "constant":
            return f"{marker} is dead or saturated: every event has the same value"
        if self.sign == "narrow":
            return (
                f"{marker} looks dead: its values vary a tenth as much as in typical training files, or less"
            )
        verdict, end = ("is saturated", "highest") if self.sign == "ceiling" else ("looks dead", "lowest")
        return (
            f"{marker} {verdict}: {percent(self.share)} of events have the {end} value, against at most "
            f"{percent(self.limit)} in typical training files"
        )

    def finding(self, marker: str) -> Finding:
        """Return this fault as a flag."""
        return Finding(self.code, "flag", self.describe(marker), channel=marker)


class Limits(Struct, frozen=True):
    """The worst that sound training files showed: the fewest events, the largest piles, the smallest spans."""

    events: int
    floor: Floats
    ceiling: Floats
    span: Floats

    def __post_init__(self) -> None:
        check_shape("floor", self.floor, -1)
        check_shape("ceiling", self.ceiling, len(self.floor))
        check_shape("span", self.span, len(self.floor))

    @property
    def needed_events(self) -> int:
        """The fewest events that a file may have. Half as many as in a training file are always enough."""
        wanted = max(ENOUGH_EVENTS, int(self.events * ENOUGH_SHARE))
        return max(FEWEST_EVENTS, min(wanted, self.events // 2))

    def check_events(self, events: int, gate: str | None = None) -> list[Finding]:
        """Return an error if a file has too few events (in the `gate` named), or a flag if it has few."""
        count = f"{events:,} in {gate}" if gate else f"{events:,}"
        if events < self.needed_events:
            message = f"too few events: {count}, where {self.needed_events:,} are needed"
            return [Finding("too_few_events", "error", message)]
        if events < self.events * FEW_SHARE:
            message = f"few events: {count}, against at least {self.events:,} in training"
            return [Finding("few_events", "flag", message)]
        return []

    def can_judge(self, events: int) -> Mask:
        """Return by channel whether so many events of a sound file would surely not all be in one pile."""
        return events * (1 - np.maximum(self.floor, self.ceiling)) > FEWEST_EVENTS

    def faults(self, healths: Sequence[Health], scales: Sequence[Scale]) -> list[list[Fault]]:
        """Return the faulty channels of each file."""
        floor = np.array([health.floor for health in healths])
        ceiling = np.array([health.ceiling for health in healths])
        constant = (floor == 1) & (self.floor < 1)
        at_ceiling = is_piled(ceiling, self.ceiling, CEILING_MARGIN)
        at_floor = is_piled(floor, self.floor, FLOOR_MARGIN)
        narrow = (spans(healths, scales) < self.span / NARROWER) & (self.floor < SPARSE_FLOOR)
        found: list[list[Fault]] = [[] for _ in healths]
        for file, j in np.argwhere(constant | at_ceiling | at_floor | narrow).tolist():
            if constant[file, j]:
                fault = Fault(j, "constant", 1.0, self.floor[j])
            elif at_ceiling[file, j]:
                fault = Fault(j, "ceiling", ceiling[file, j], self.ceiling[j])
            else:
                fault = Fault(j, "floor" if at_floor[file, j] else "narrow", floor[file, j], self.floor[j])
            found[file].append(fault)
        return found


@dataclass(frozen=True, eq=False)
class FeatureLimits:
    """What sound rows of a feature table showed. With no events to look at, two signs of a dead channel remain.

    Its SD is next to 0, as its span would be, and its level is exactly 0, as if all events were at the floor.
    """

    names: Sequence[str]
    kinds: Sequence[str]  # such as "mean" and "sd", or "" where the heading does not tell
    markers: Sequence[str]  # as they are shown
    lowest: Floats
    usual: Floats  # the lowest of the classes' medians

    def faults(self, row: Floats) -> dict[int, Finding]:
        """Return the faults of one row, by feature."""
        found = {}
        # A column with negative values has been rescaled, and its 0 means nothing.
        next_to_zero = (self.lowest > 0) & (row < self.lowest / NARROWER_SD)
        for j in np.flatnonzero(next_to_zero).tolist():
            never_near_zero = self.lowest[j] > self.usual[j] / 2
            if self.kinds[j] == "sd":
                message = f"{self.markers[j]} looks dead: its SD is next to 0"
                found[j] = Finding("dead_channel", "error", message, channel=self.markers[j])
            elif row[j] == 0 and never_near_zero:
                message = f"{self.names[j]} is 0, and was never near 0 in training"
                if self.kinds[j]:
                    found[j] = Finding("dead_channel", "error", message, channel=self.markers[j])
                else:  # the column may be the frequency of a population, which can truly be absent
                    found[j] = Finding("unexpected_zero", "flag", message, channel=self.markers[j])
        return found
