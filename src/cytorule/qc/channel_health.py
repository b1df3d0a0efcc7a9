"""Whether a new tube can be trusted, judged against the training tubes.

Sound files can have most of a marker at its floor, or only a hundred events, so nothing is judged by a
fixed limit alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask, Values, check_shape
from cytorule.preprocessing.scales import Scale
from cytorule.wording import percent

LEVELS = (0.1, 0.5, 0.9)  # quantiles that show where a channel's dim, middling and bright cells lie
RAW_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
FEWEST_EVENTS = 10
SEVERAL = 3  # fewer files or subjects than this cannot vouch for one another
FLOOR_MARGIN, CEILING_MARGIN = 0.35, 0.2


@dataclass(frozen=True, eq=False)
class Health:
    """Signs of each channel's working order. Compensation mixes channels, so most are taken before it."""

    floor: Floats  # share of events at the lowest value
    ceiling: Floats  # and at the highest
    quantiles: Floats  # channels by RAW_QUANTILES
    levels: Floats  # channels by LEVELS, compensated and scaled

    @classmethod
    def of(cls, raw: Values, scaled: Floats) -> Self:
        """Take the signs from a spread of events (rows) in the model's channels."""
        raw, scaled = raw.T.copy(), scaled.T.copy()
        raw.sort(axis=1)
        scaled.sort(axis=1)
        count = raw.shape[1]
        return cls(
            np.count_nonzero(raw == raw[:, :1], axis=1) / count,
            np.count_nonzero(raw == raw[:, -1:], axis=1) / count,
            raw[:, [int(share * count) for share in RAW_QUANTILES]].astype(np.float64),
            scaled[:, [int(share * count) for share in LEVELS]],
        )


def _spans(healths: Sequence[Health], scales: Sequence[Scale]) -> Floats:
    """Return channels by files: the distance between the outer quantiles, scaled but not compensated."""
    ends = np.array([health.quantiles[:, [0, -1]] for health in healths])
    return np.array(
        [scale.forward(ends[:, j, 1]) - scale.forward(ends[:, j, 0]) for j, scale in enumerate(scales)]
    )


class Limits(Struct, frozen=True):
    """The worst that the typical training files of one tube showed."""

    events: int
    floor: Floats
    ceiling: Floats
    span: Floats

    def __post_init__(self) -> None:
        check_shape("floor", self.floor, -1)
        check_shape("ceiling", self.ceiling, len(self.floor))
        check_shape("span", self.span, len(self.floor))

    @classmethod
    def of(
        cls, events: Sequence[int], healths: Sequence[Health], scales: Sequence[Scale], labels: Sequence[str]
    ) -> Self:
        """Only files near the usual level set a limit, so that faulty ones cannot switch a check off."""
        counts, spans = np.array(events), _spans(healths, scales).T
        floors, ceilings = np.array([h.floor for h in healths]), np.array([h.ceiling for h in healths])
        flat = floors == 1
        floor, ceiling, narrow = (_usual(sign, labels, flat) for sign in (floors, ceilings, -spans))
        blank = (floor >= 0.9) & (floors >= 0.9)  # as where mass cytometry counts next to nothing
        # Several files may vouch for a marker that three quarters of the cells lack, but for no more.
        floor = np.maximum(floor, np.minimum(np.sort(floors, axis=0)[-SEVERAL:][0], 0.25))
        return cls(
            int(counts[counts >= -_usual(-counts, labels) / 10].min()),
            floors.max(axis=0, initial=0, where=blank | ~_piled(floors, floor, FLOOR_MARGIN, 3)),
            ceilings.max(axis=0, initial=0, where=blank | ~_piled(ceilings, ceiling, CEILING_MARGIN, 3)),
            spans.min(axis=0, initial=np.inf, where=blank | (spans >= -narrow / 5)),
        )

    @property
    def needed_events(self) -> int:
        """A twentieth of the smallest training file but at least 100, or half of it if that is fewer."""
        return max(FEWEST_EVENTS, min(self.events // 2, max(100, self.events // 20)))

    def faults(self, health: Health, markers: Sequence[str], scales: Sequence[Scale]) -> list[str]:
        """Return what rules out a call, channel by channel."""
        return [f"{markers[j]} {fault}" for j, fault in self.by_channel([health], scales)[0].items()]

    def by_channel(self, healths: Sequence[Health], scales: Sequence[Scale]) -> list[dict[int, str]]:
        """Return for each file what is wrong with each faulty channel, by its place."""
        return list(map(self._wrong, healths, _spans(healths, scales).T))

    def _wrong(self, health: Health, spans: Floats) -> dict[int, str]:
        found = {}
        for j, span in enumerate(spans):
            floor, ceiling = health.floor[j], health.ceiling[j]
            if floor == 1 and self.floor[j] < 1:
                found[j] = "is dead or saturated: every event has the same value"
            elif _piled(ceiling, self.ceiling[j], CEILING_MARGIN):
                found[j] = f"is saturated: {_pile(ceiling, 'highest', self.ceiling[j])}"
            elif _piled(floor, self.floor[j], FLOOR_MARGIN):
                found[j] = f"looks dead: {_pile(floor, 'lowest', self.floor[j])}"
            elif span < self.span[j] / 10 and self.floor[j] < 0.8:
                found[j] = "looks dead: its values vary a tenth as much as in typical training files, or less"
        return found


def _usual(values: Floats, labels: Sequence[str], flat: Mask | bool = False) -> Floats:
    """Return the highest level that half of all files (rows) reach, or most of a class and several of it.

    A `flat` channel, of one value only, says nothing about a class.
    """
    median = np.median(values, axis=0)
    values = np.where(flat, median, values)
    classes = [np.sort(values[np.equal(labels, name)], axis=0) for name in set(labels)]
    reached = [own[-max(SEVERAL, len(own) // 2 + 1)] for own in classes if len(own) >= SEVERAL]
    return np.max([median, *reached], axis=0)


def _piled(share: Floats, worst: Floats, margin: float, fewer: int = 20) -> Mask:
    """Far more events are at an end of the scale than `worst`, or many times `fewer` are left off it."""
    return (share > margin + 2 * worst) | (1 - share < (1 - worst) / fewer)


def _pile(share: float, end: str, worst: float) -> str:
    usual = f"at most {percent(worst)} in typical training files"
    return f"{percent(share)} of events have the {end} value, against {usual}"
