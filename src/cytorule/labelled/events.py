"""Labelled events in memory, and the words for their classes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.names import label_key
from cytorule.wording import joined

POOLED = "all"  # the name of the one sample of events that are not grouped


@dataclass(frozen=True)
class Stratum:
    """The events of one class in one sample."""

    label: int
    group: int
    rows: Ints


@dataclass(frozen=True, eq=False)
class Events:
    """Events that each have a class and a sample. A sample is one donor's cells, which may span several files.

    Attributes
    ----------
    values
        Compensated, scaled and finite, events by channels.
    labels, groups
        Each event's index into `classes`, and into `samples`.
    saturated
        Whether each event is at the top of the range in any channel.
    chose_scales
        Whether each event may have helped to choose the scales. If so, it is not wholly new to the model.
    totals
        The numbers of events in the files, samples by classes. These events may be only a draw from them.
    """

    values: Floats
    labels: Ints
    groups: Ints
    saturated: Mask
    chose_scales: Mask
    classes: tuple[str, ...]
    samples: tuple[str, ...]
    totals: Ints

    @classmethod
    def from_arrays(
        cls,
        values: Floats,
        labels: Ints,
        classes: tuple[str, ...],
        *,
        groups: Ints | None = None,
        samples: tuple[str, ...] = (POOLED,),
    ) -> Self:
        """Return events whose values are taken as given: all of them are here, and none is saturated."""
        if groups is None:
            groups = np.zeros(len(labels), np.int64)
            totals = np.bincount(labels, minlength=len(classes))[None]
        else:
            totals = count_strata(labels, groups, (len(samples), len(classes)))
        no_event = np.zeros(len(labels), np.bool_)
        return cls(values, labels, groups, no_event, no_event, classes, samples, totals)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | Mask) -> Self:
        """Return some of the events."""
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            values=self.values.take(rows, axis=0),
            labels=self.labels[rows],
            groups=self.groups[rows],
            saturated=self.saturated[rows],
            chose_scales=self.chose_scales[rows],
        )

    def counts(self) -> Ints:
        """Return the number of these events in each class."""
        return np.bincount(self.labels, minlength=len(self.classes))

    def counts_by_sample(self) -> Ints:
        """Return the numbers of these events, samples by classes."""
        return count_strata(self.labels, self.groups, self.totals.shape)

    def named(self, classes: Mask, if_many: str = "") -> str:
        """Return the words for the cells of the marked classes, as `cells_of` does."""
        return cells_of(compress(self.classes, classes), if_many)

    def strata(self, classes: Mask) -> Iterator[Stratum]:
        """Yield every stratum of the marked classes that has events, by class and then by sample."""
        for label in np.flatnonzero(classes):
            rows = np.flatnonzero(self.labels == label)
            rows = rows[np.argsort(self.groups[rows], kind="stable")]
            ends = np.cumsum(np.bincount(self.groups[rows]))
            for group, rows_of_sample in enumerate(np.split(rows, ends)):
                if len(rows_of_sample):
                    yield Stratum(int(label), group, rows_of_sample)

    def subsample(self, per_class: int, rng: np.random.Generator) -> Self:
        """Return a random draw of at most `per_class` events of each class, in their original order."""
        drawn = []
        for label in range(len(self.classes)):
            rows = np.flatnonzero(self.labels == label)
            drawn.append(rng.choice(rows, min(per_class, len(rows)), replace=False))
        return self.take(np.sort(np.concatenate(drawn)))


def count_strata(labels: Ints, groups: Ints, shape: tuple[int, ...]) -> Ints:
    """Return the numbers of events as a table of the given shape, samples by classes."""
    sample_count, class_count = shape
    return np.bincount(groups * class_count + labels, minlength=sample_count * class_count).reshape(shape)


def cells_of(names: Iterable[str], if_many: str = "") -> str:
    """Return words such as "marrow cells" or "NK cells and class 1 cells".

    More than three classes are not listed: they are called `if_many`, or else counted.
    """
    phrases = [_cells_of_class(name) for name in names]
    if len(phrases) > 3:
        return if_many or f"cells of {len(phrases)} classes"
    return joined(phrases)


def _cells_of_class(name: str) -> str:
    if name.casefold().endswith(("cells", "cytes", "events")):
        return name
    if name[:1].isalpha() and label_key(name) not in ("true", "false", "yes", "no"):
        return f"{name} cells"
    return f"class {name} cells"
