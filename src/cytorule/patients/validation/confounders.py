"""Whether something other than the cells, such as the day they were run, gives the label away."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.roles import role_of
from cytorule.io.tables.values import numbers
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.measurements.measure import Measurements

SHUFFLES = 499
LEVEL = 0.01
LEAST_EXPLAINED = 0.1

_LAYOUTS = ("%d %b %Y", "%d %b %y", "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%b %d %Y")


@dataclass(frozen=True)
class Confounder:
    """The share of the label's variance that one circumstance explains, and its permutation p-value."""

    name: str
    explained: float
    p: float

    @property
    def serious(self) -> bool:
        return self.p <= LEVEL and self.explained >= LEAST_EXPLAINED


def confounders(data: Measurements, labels: Labels, seed: int) -> list[Confounder]:
    """Test each circumstance that the files or the sheet record by itself, shuffling labels by subject."""
    circumstances = list(_circumstances(data))
    if not circumstances:
        return []
    rng = np.random.default_rng(seed)
    y = np.array([labels.y, *(labels.shuffled(rng).y for _ in range(SHUFFLES))])
    found = []
    for name, basis in circumstances:
        explained = _explained(basis, y, len(labels.classes))
        found.append(Confounder(name, float(explained[0]), float(np.mean(explained >= explained[0] - 1e-12))))
    return found


def _explained(basis: Floats, y: Ints, classes: int) -> Floats:
    """Return R² of the class indicators on orthonormal columns, for each row of labels."""
    between, total = np.zeros(len(y)), np.zeros(len(y))
    for k in range(classes):
        centred = (y == k) - (y == k).mean(axis=1, keepdims=True)
        between += ((centred @ basis) ** 2).sum(axis=1)
        total += (centred**2).sum(axis=1)
    return between / total


def _circumstances(data: Measurements) -> Iterator[tuple[str, Floats]]:
    first = [row[0] for row in data.readings]
    yield from _categories("batch", "order of batches", data.roster.batches or ())
    yield from _categories("instrument", "order of instruments", [reading.instrument for reading in first])
    yield from _categories("date", "order of dates", [reading.date for reading in first])
    for t, tube in enumerate(data.tubes):
        events = np.array([row[t].summary.events for row in data.readings], dtype=np.float64)
        yield from _trend(in_tube("event count", tube.name), events)
    for heading, values in data.roster.circumstances.items():
        name = f"'{heading}' column"
        if role_of(heading) == "event count":
            yield from _trend(name, _amounts(values))
        else:
            yield from _categories(name, f"order in the {name}", values)


def _categories(name: str, order_name: str, values: Sequence[str]) -> Iterator[tuple[str, Floats]]:
    """Yield the groups of equal values and, if they are dates or numbers, their order."""
    values = [re.sub(r"[ T]\d+:\d\d.*", "", value) for value in values]  # a day, whatever the hour
    if 1 < len(set(values)) < len(values):
        members = np.array(values)[:, None] == np.unique(values)
        yield name, members / np.sqrt(members.sum(axis=0))
    if len(set(values)) > 2:
        yield from _trend(order_name, _amounts(values))


def _trend(name: str, amounts: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield centred ranks, with an unknown amount in the middle."""
    ordered = np.sort(amounts[np.isfinite(amounts)])
    ranks = np.searchsorted(ordered, amounts) + np.searchsorted(ordered, amounts, "right")
    centred = np.where(np.isfinite(amounts), ranks - len(ordered), 0)
    if centred.any():
        yield name, (centred / np.linalg.norm(centred))[:, None]


def _amounts(values: Sequence[str]) -> Floats:
    """Return counts or day numbers, by the way of writing them that fits most values. The rest are NaN."""
    readings = [numbers("", values, mark, str)[0] for mark in ".,"]
    readings += [np.array([_day(value, layout) for value in values]) for layout in _LAYOUTS]
    return max(readings, key=lambda amounts: np.count_nonzero(amounts == np.floor(amounts)))


def _day(date: str, layout: str) -> float:
    try:
        return datetime.strptime(" ".join(re.findall(r"\w+", date)), layout).toordinal()
    except ValueError:
        return np.nan
