"""Who has which diagnosis, and ways to divide or shuffle them that never part a subject's samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.data.cohort import Roster
from cytorule.data.names import label_key
from cytorule.errors import CytoruleError, unknown
from cytorule.wording import listing


def class_index(name: str, classes: Sequence[str]) -> int:
    """Return the place of a class that a user typed, whatever its case and spacing."""
    folded = [label_key(known) for known in classes]
    if label_key(str(name)) not in folded:
        raise unknown("label", str(name), classes)
    return folded.index(label_key(str(name)))


@dataclass(frozen=True, eq=False)
class Labels:
    """Each sample's class and subject as numbers from 0. The positive class, if `named`, is the last."""

    classes: tuple[str, ...]
    y: Ints
    subjects: Ints
    named: bool = True

    @classmethod
    def of(cls, roster: Roster, positive: str | None) -> Self:
        """Number a roster's labels. With more than two classes, none need be named as positive."""
        classes = sorted(set(roster.labels))
        if len(classes) < 2:
            raise CytoruleError(
                f"All {len(roster.labels)} samples are labelled '{classes[0]}', and a classifier needs at "
                "least two classes. Add samples of another class."
            )
        if positive is not None:
            classes.append(classes.pop(class_index(positive, classes)))
        elif len(classes) == 2:
            raise CytoruleError(f"Say with --positive which class is to be detected: {listing(classes)}.")
        y = np.array([classes.index(label) for label in roster.labels], dtype=np.int64)
        subjects = np.unique(roster.subjects, return_inverse=True)[1].astype(np.int64)
        return cls(tuple(classes), y, subjects, positive is not None)

    @property
    def positive(self) -> int | None:
        return len(self.classes) - 1 if self.named else None

    @property
    def _ranked(self) -> Ints:
        """The classes as they first appear, the positive one last: an order that owes nothing to spelling."""
        present, first = np.unique(self.y, return_index=True)
        return present[np.lexsort((first, present == self.positive))]

    def take(self, rows: Ints) -> Self:
        """Return the labels of some samples, with the same numbers for classes and subjects."""
        return replace(self, y=self.y[rows], subjects=self.subjects[rows])

    def against_rest(self, target: Mask) -> Self:
        """Return two classes: the samples in `target`, which are positive, and all others."""
        return replace(self, classes=("others", "target"), y=target.astype(np.int64))

    def by_subject(self) -> Ints:
        """Return the number of samples of each subject (rows) in each class (columns)."""
        counts = np.zeros((self.subjects.max() + 1, len(self.classes)), dtype=np.int64)
        np.add.at(counts, (self.subjects, self.y), 1)
        return counts

    def subject_counts(self) -> Ints:
        """Return the number of subjects that have a sample in each class."""
        return (self.by_subject() > 0).sum(axis=0)

    def folds(self, count: int, rng: np.random.Generator) -> Ints:
        """Return each sample's fold, from 0 to `count` − 1, with every class spread evenly.

        Subjects are grouped by the set of classes that they have, and dealt out in turn.
        """
        present = self.by_subject() > 0
        order = rng.permutation(np.flatnonzero(present.any(axis=1)))
        order = order[np.lexsort(present[order].T[self._ranked])]
        dealt = np.zeros(len(present), dtype=np.int64)
        dealt[order] = np.arange(len(order)) % count
        return dealt[self.subjects]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return labels with any link to the measurements broken, and the study's design kept.

        Subjects with one class trade labels among themselves. A subject with several, as in a paired
        design, has those classes shuffled among its own samples, replicates staying together.
        """
        present = self.by_subject() > 0
        ranked, recode = self._ranked, np.zeros(present.shape, dtype=np.int64)
        single = np.flatnonzero(present.sum(axis=1) == 1)
        recode[single] = rng.permutation(present[single].argmax(axis=1))[:, None]
        for subject in np.flatnonzero(present.sum(axis=1) > 1):
            own = ranked[present[subject, ranked]]
            recode[subject, own] = rng.permutation(own)
        return replace(self, y=recode[self.subjects, self.y])
