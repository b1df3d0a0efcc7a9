"""Labelled events in memory, and the names of their classes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.names import label_key
from cytorule.wording import joined


@dataclass(frozen=True, eq=False)
class Events:
    """Scaled, finite values, events by channels, with each event's class and sample as indices."""

    values: Floats
    labels: Ints
    groups: Ints
    saturated: Mask  # in any channel
    spare: Mask  # took no part in choosing the scales, so it may set a cutoff
    classes: tuple[str, ...]
    wanted: Mask  # by class
    samples: tuple[str, ...]  # one name when the events are not grouped
    totals: Ints  # samples by classes: the cells in the files, of which these may be a random draw

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | Mask) -> Self:
        """Return some of the events."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        names = ("values", "labels", "groups", "saturated", "spare")
        return replace(self, **{name: getattr(self, name).take(rows, axis=0) for name in names})

    def counts(self) -> Ints:
        """Return the number of events in each class."""
        return np.bincount(self.labels, minlength=len(self.classes))

    def named(self, classes: Mask, many: str = "") -> str:
        """Return the words for the cells of some classes."""
        return cells_of(compress(self.classes, classes), many)

    def strata(self, classes: Mask) -> Iterator[tuple[int, int, Ints]]:
        """Yield the class, the sample and the rows of each pair that has events, for some of the classes."""
        for label in np.flatnonzero(classes):
            rows = np.flatnonzero(self.labels == label)
            rows = rows[np.argsort(self.groups[rows], kind="stable")]
            for group, own in enumerate(np.split(rows, np.cumsum(np.bincount(self.groups[rows])))):
                if len(own):
                    yield int(label), group, own

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """Return a random draw of at most `most` events of each class."""
        members = (np.flatnonzero(self.labels == label) for label in range(len(self.classes)))
        drawn = [rng.choice(rows, min(most, len(rows)), replace=False) for rows in members]
        return self.take(np.sort(np.concatenate(drawn)))


def cells_of(names: Iterable[str], many: str = "") -> str:
    """Return 'marrow cells', 'NK cells and class 1 cells' or the like; for over three classes, `many` if given."""
    phrases = []
    for name in names:
        plain = name[:1].isalpha() and label_key(name) not in ("true", "false", "yes", "no")
        whole = name.casefold().endswith(("cells", "cytes", "events"))
        phrases.append(name if whole else f"{'' if plain else 'class '}{name} cells")
    return (many or f"cells of {len(phrases)} classes") if len(phrases) > 3 else joined(phrases)
