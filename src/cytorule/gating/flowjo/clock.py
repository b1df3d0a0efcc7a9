"""FlowJo's time axis. It stretches each file's time so that the events last from $BTIM to $ETIM."""

import math
import re
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.data.sample import Sample, is_time
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Interval, Polygon, Region

SECONDS_IN_A_DAY = 24 * 3600


@dataclass(frozen=True)
class Clock:
    """How FlowJo's time axis for one file relates to that file's time channel, as we read it."""

    unit: float = 1.0  # the time channel's value for one of FlowJo's seconds
    bottom: float | None = None  # the edges of FlowJo's plot, as values of the time channel
    top: float | None = None

    @classmethod
    def of(cls, sample: Sample) -> "Clock":
        """Return the clock that FlowJo would give a file, or plain seconds if the file does not say."""
        columns = [column for column, channel in enumerate(sample.channels) if is_time(channel.name)]
        begun, ended = _seconds(sample.keywords.get("$BTIM", "")), _seconds(sample.keywords.get("$ETIM", ""))
        duration = (ended - begun) % SECONDS_IN_A_DAY  # an acquisition may run past midnight
        if not columns or not sample.events or not duration > 0:
            return cls()
        first, last = (float(sample.rows(row, row + 1)[0, columns[0]]) for row in (0, sample.events - 1))
        span = last - first
        # Time stands still or runs backwards, or squaring the unit would overflow.
        if not 1e-30 < span < 1e30:
            return cls()
        return cls.between(span / duration, first, span)

    @classmethod
    def between(cls, unit: float, bottom: float, top: float) -> "Clock":
        """Return the clock of a plot with these edges, which are ignored unless they enclose something."""
        return cls(unit, bottom, top) if bottom < top else cls(unit)

    def equals(self, other: "Clock") -> bool:
        """Say whether the two agree, to the digits that a workspace stores."""
        ours = np.array([self.unit, self.bottom, self.top], dtype=np.float64)  # None becomes NaN
        theirs = np.array([other.unit, other.bottom, other.top], dtype=np.float64)
        return np.allclose(ours, theirs, rtol=1e-5, atol=1e-9, equal_nan=True)

    def drift(self, other: "Clock") -> float:
        """Return the share by which the two differ in speed."""
        return abs(other.unit / self.unit - 1)

    def converted(self, region: Region) -> Region:
        """Return a region with its coordinates in FlowJo's time turned into values of the time channel."""
        if isinstance(region, Boolean):
            return region
        axes, units = list(region.axes), np.ones(len(region.axes))
        for number, axis in enumerate(region.axes):
            if isinstance(axis.source, Signal) and axis.source.flowjo_time:
                axes[number] = Axis(replace(axis.source, flowjo_time=False), low=self.bottom, high=self.top)
                units[number] = self.unit
        if isinstance(region, Polygon):
            return Polygon(tuple(axes), units * region.vertices)
        if isinstance(region, Ellipsoid):
            covariance = np.outer(units, units) * region.covariance
            return Ellipsoid(tuple(axes), units * region.centre, covariance, region.limit)
        lows = units * [-math.inf if low is None else low for low in region.low]
        highs = units * [math.inf if high is None else high for high in region.high]
        return Box.between(list(map(Interval, axes, lows, highs)), include_top_edge=True)


def _seconds(time: str) -> float:
    """Return a time of day such as 14:03:59.20 in whole seconds since midnight, or NaN if it is not one."""
    parts = re.match(r"\s*(\d\d?):(\d\d?):(\d\d?)", time)
    if parts is None:
        return math.nan
    hours, minutes, seconds = map(int, parts.groups())
    return 3600 * hours + 60 * minutes + seconds
