"""Who has which diagnosis, and ways to split or shuffle the samples that keep each subject's together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.data.cohort import Roster
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.tables.values import is_number
from cytorule.numerics.folds import assign_folds
from cytorule.patients.design import Design, indicators, numbered
from cytorule.patients.shuffles import Shuffler
from cytorule.wording import listing

# Labels that are numbers are classes, such as grades 1 to 4, only if there are this few. More are an amount.
MOST_NUMBERED_CLASSES = 6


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
    given_design
        The batches and covariates, if they are known. Read them as `design`.
    """

    classes: tuple[str, ...]
    class_of: Ints
    subject_of: Ints
    has_positive: bool = True
    given_design: Design | None = None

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
        if len(classes) > MOST_NUMBERED_CLASSES and sum(map(is_number, classes)) > len(classes) / 2:
            raise CytoruleError(
                f"The labels are {len(classes)} different numbers ({listing(classes, 4)}), as an amount or a time "
                "would be. Only classes are supported: give each sample the name of its group, such as 'high' or "
                "'low', by a limit that was fixed in advance.",
                code="numeric_outcome",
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
        return cls(
            tuple(classes), class_of, roster.subject_numbers(), positive is not None, Design.of(roster)
        )

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.class_of)

    @property
    def design(self) -> Design:
        return self.given_design or Design.plain(len(self))

    @cached_property
    def is_paired(self) -> Mask:
        """For each sample, whether its subject also has a sample of another class."""
        return np.asarray((self.by_subject() > 0).sum(axis=1) > 1)[self.subject_of]

    @cached_property
    def strata(self) -> Ints:
        """The group within which each sample is compared: its subject if it is paired, or else its batch."""
        return numbered(self.is_paired, np.where(self.is_paired, self.subject_of, self.design.batch_of))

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
        design = self.design.take(rows) if self.given_design else None
        return replace(
            self, class_of=self.class_of[rows], subject_of=self.subject_of[rows], given_design=design
        )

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
        """Return each sample's fold, from 0 to `count` − 1. Subjects stay whole; classes and batches are spread."""
        has_class = self.by_subject() > 0
        present = has_class.any(axis=1)  # after `take`, some subjects have no sample left
        in_batch = indicators(self.design.batch_of) > 0
        has_batch = np.zeros((len(has_class), in_batch.shape[1]), dtype=bool)
        np.logical_or.at(has_batch, self.subject_of, in_batch)
        kinds = np.hstack([has_batch, has_class[:, self._class_order()]])
        fold_of_subject = np.zeros(len(has_class), dtype=np.int64)
        fold_of_subject[present] = assign_folds(kinds[present], count, rng)
        return fold_of_subject[self.subject_of]

    def splits(self, count: int, rng: np.random.Generator) -> list[Split]:
        """Return a split for each of `count` folds, or for each subject if there are fewer."""
        fold_of = self.folds(count, rng)
        return [
            Split(train=np.flatnonzero(fold_of != fold), test=np.flatnonzero(fold_of == fold))
            for fold in np.unique(fold_of)
        ]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return labels with any link to the measurements broken, and the study's design kept."""
        return replace(self, class_of=self._shuffler.shuffled(rng))

    @cached_property
    def _shuffler(self) -> Shuffler:
        return Shuffler.of(self.class_of, self.subject_of, self.design)

    def _class_order(self) -> Ints:
        """Return the classes in order of first appearance, with the positive one last.

        Random draws follow this order and not the alphabet, so that renaming a class changes no result.
        """
        present, first_row = np.unique(self.class_of, return_index=True)
        return present[np.lexsort((first_row, present == self.positive))]
