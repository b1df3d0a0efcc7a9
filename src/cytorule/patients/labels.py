"""Who has which diagnosis, and ways to split or shuffle the samples that keep each subject's together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.data.cohort import Roster
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.numerics.folds import assign_folds
from cytorule.wording import listing


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of the samples to learn from, and of those to test on. No subject is in both."""

    train: Ints
    test: Ints


@dataclass(frozen=True, eq=False)
class Labels:
    """A roster's labels and subjects as numbers from 0.

    Attributes
    ----------
    classes
        The classes' names. The positive class is the last.
    class_of, subject_of
        Each sample's index in `classes`, and the number of its subject.
    has_positive
        Whether a positive class was named. With more than two classes, none need be.
    """

    classes: tuple[str, ...]
    class_of: Ints
    subject_of: Ints
    has_positive: bool = True

    @classmethod
    def of(cls, roster: Roster, positive: str | None) -> Self:
        """Return a roster's labels, with the class that the user typed as `positive` moved to the end."""
        classes = sorted(set(roster.labels))
        if len(classes) < 2:
            raise CytoruleError(
                f"All {len(roster.labels)} samples are labelled '{classes[0]}', and a classifier needs at "
                "least two classes. Add samples of another class.",
                code="too_few_classes",
            )
        if positive is not None:
            classes.append(classes.pop(index_of(positive, classes, "label", parameter="positive")))
        elif len(classes) == 2:
            raise CytoruleError(
                f"Say with {option('positive')} which class is to be detected: {listing(classes)}.",
                code="missing_option",
                parameter="positive",
            )
        class_of = np.array([classes.index(label) for label in roster.labels], dtype=np.int64)
        return cls(tuple(classes), class_of, roster.subject_numbers(), has_positive=positive is not None)

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.class_of)

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if one was named."""
        return len(self.classes) - 1 if self.has_positive else None

    @property
    def scored_classes(self) -> list[int]:
        """The classes that a rule sets against the rest: the last of two, and otherwise each one."""
        return [1] if len(self.classes) == 2 else list(range(len(self.classes)))

    def targets(self) -> Mask:
        """Return scored classes by samples: whether the sample is of that class."""
        return np.array([self.class_of == scored for scored in self.scored_classes])

    def take(self, rows: Ints) -> Self:
        """Return the labels of some samples, with the same numbers for classes and subjects."""
        return replace(self, class_of=self.class_of[rows], subject_of=self.subject_of[rows])

    def against_rest(self, target: Mask, name: str = "target") -> Self:
        """Return two classes: "others", and the samples in `target`, which are positive."""
        return replace(self, classes=("others", name), class_of=target.astype(np.int64))

    def by_subject(self) -> Ints:
        """Return the number of samples of each subject (rows) in each class (columns)."""
        counts = np.zeros((self.subject_of.max() + 1, len(self.classes)), dtype=np.int64)
        np.add.at(counts, (self.subject_of, self.class_of), 1)
        return counts

    def subject_counts(self) -> Ints:
        """Return the number of subjects that have a sample in each class."""
        return (self.by_subject() > 0).sum(axis=0)

    def folds(self, count: int, rng: np.random.Generator) -> Ints:
        """Return each sample's fold, from 0 to `count` − 1, with subjects whole and classes spread evenly."""
        has_class = self.by_subject() > 0
        present = has_class.any(axis=1)  # after `take`, some subjects have no sample left
        fold_of_subject = np.zeros(len(has_class), dtype=np.int64)
        fold_of_subject[present] = assign_folds(has_class[present][:, self._class_order()], count, rng)
        return fold_of_subject[self.subject_of]

    def splits(self, count: int, rng: np.random.Generator) -> list[Split]:
        """Return a split for each of `count` folds, or for each subject if there are fewer."""
        fold_of = self.folds(count, rng)
        return [
            Split(train=np.flatnonzero(fold_of != fold), test=np.flatnonzero(fold_of == fold))
            for fold in np.unique(fold_of)
        ]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return labels with any link to the measurements broken, and the study's design kept.

        Subjects with one class trade labels among themselves. A subject with several, as in a paired
        design, has those classes shuffled among its own samples, replicates staying together.
        """
        has_class = self.by_subject() > 0
        classes_per_subject = has_class.sum(axis=1)
        new_class = np.zeros(has_class.shape, dtype=np.int64)  # by subject and old class

        unpaired = np.flatnonzero(classes_per_subject == 1)
        new_class[unpaired] = rng.permutation(has_class[unpaired].argmax(axis=1))[:, None]

        order = self._class_order()
        for subject in np.flatnonzero(classes_per_subject > 1):
            own_classes = order[has_class[subject, order]]
            new_class[subject, own_classes] = rng.permutation(own_classes)
        return replace(self, class_of=new_class[self.subject_of, self.class_of])

    def _class_order(self) -> Ints:
        """Return the classes in order of first appearance, with the positive one last.

        Random draws follow this order and not the alphabet, so that renaming a class changes no result.
        """
        present, first_row = np.unique(self.class_of, return_index=True)
        return present[np.lexsort((first_row, present == self.positive))]
