"""An external validation: the calls of new subjects against their labels."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.findings import Finding
from cytorule.numerics import binomial, roc
from cytorule.patients.commands.predict.cohort import way_forward
from cytorule.patients.commands.predict.subjects import SubjectCall, class_index
from cytorule.patients.model import PatientModel
from cytorule.patients.validation.intervals import Estimate, auc_estimate
from cytorule.patients.validation.reliability import CalibrationBand, calibration_bands
from cytorule.result import Table
from cytorule.wording import counted, joined, percent

USEFUL_SHARE = 0.75  # of a class that any useful model calls rightly

TITLES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "withheld": "Calls withheld",
}


@dataclass(frozen=True, eq=False)
class Validation:
    """Subjects of known label that the model has not learnt from. Each counts once for each label that it has.

    Attributes
    ----------
    truth, scores
        The class and the scores of those that got a call.
    withheld
        The class of each of the others.
    is_fair
        False if a shift decided which calls were made. Only the counts are then given.
    """

    model: PatientModel
    truth: Ints
    scores: Floats
    withheld: Ints
    is_fair: bool = True

    @classmethod
    def of(
        cls, model: PatientModel, subjects: Sequence[SubjectCall], seen: Collection[str], *, is_fair: bool
    ) -> Self | None:
        """Return None if no subject qualifies. `seen` are the subjects that the model has learnt from."""
        labelled = [(each, class_index(model, each.label)) for each in subjects if each.subject not in seen]
        known = [(each.scores, index) for each, index in labelled if index is not None]
        if not known:
            return None
        scores = np.array([own for own, _ in known if own is not None]).reshape(-1, len(model.classes))
        truth = np.array([index for own, index in known if own is not None], np.int64)
        withheld = np.array([index for own, index in known if own is None], np.int64)
        return cls(model, truth, scores, withheld, is_fair)

    @property
    def subjects(self) -> int:
        return len(self.truth) + len(self.withheld)

    @property
    def scored_classes(self) -> list[int]:
        """The classes that occur and are set against the rest: the positive one, or else each."""
        classes = range(len(self.model.classes))
        wanted = classes[-1:] if self.model.has_positive else classes
        if not self.is_fair:
            return []
        return [index for index in wanted if 0 < np.sum(self.truth == index) < len(self.truth)]

    @cached_property
    def calls(self) -> Ints:
        return self.model.decision.calls(self.scores)

    @cached_property
    def probabilities(self) -> Floats:
        return self.model.decision.probabilities(self.scores)

    @cached_property
    def figures(self) -> dict[str, Estimate | None]:
        """Each of TITLES with its 95% interval, or None if the subjects cannot show it."""
        positive = len(self.model.classes) - 1
        is_case, is_called = self.truth == positive, self.calls == positive
        named = self.model.has_positive and self.is_fair
        return {
            "auc": self._auc(),
            "sensitivity": _share(is_called[is_case]) if named else None,
            "specificity": _share(~is_called[~is_case]) if named else None,
            "accuracy": _share(self.calls == self.truth) if self.is_fair else None,
            "withheld": _share(np.arange(self.subjects) < len(self.withheld)),
        }

    def ranking(self, index: int) -> Floats:
        """Return each subject's log odds of a class, which keep their order where probabilities round to 1."""
        logits = self.model.decision.logits(self.scores)
        return np.asarray(logits[:, index] - np.logaddexp.reduce(np.delete(logits, index, axis=1), axis=1))

    def _auc(self) -> Estimate | None:
        """With no positive class it is the mean of each class against the rest, with the smallest one's interval."""
        if not self.scored_classes:
            return None
        area = np.mean([roc.auc(self.ranking(index), self.truth == index) for index in self.scored_classes])
        members = np.bincount(self.truth)[self.scored_classes]
        # Newcombe's interval assumes classes of equal spread. A few cases that vary widely are not made up for by
        # many controls, so both sides are given the size of the smaller.
        fewest = int(np.minimum(members, len(self.truth) - members).min())
        return auc_estimate(float(area), fewest, fewest, inflation=1)

    def confusion(self) -> Ints:
        """Return counts by label (rows) and call (columns). The last column holds the calls withheld."""
        classes = len(self.model.classes)
        counts = np.zeros((classes, classes + 1), np.int64)
        np.add.at(counts, (self.truth, self.calls), 1)
        counts[:, -1] = np.bincount(self.withheld, minlength=classes)
        return counts

    def calibration(self) -> list[CalibrationBand]:
        if not self.is_fair:
            return []
        classes = len(self.model.classes)
        columns = [1] if classes == 2 else list(range(classes))
        return calibration_bands(self.probabilities[:, columns], np.eye(classes)[self.truth][:, columns])

    def sentence(self) -> str:
        if not self.is_fair:
            return "The shift decided which calls are left, so they do not show how accurate the model is."
        start = f"Against the labels of {counted(self.subjects, 'subject')}"
        if len(self.truth) == 0:
            return f"{start} there is no call to compare."
        classes = self.model.classes
        shown = ("auc", "sensitivity", "specificity") if self.model.has_positive else ("auc", "accuracy")
        figures = [
            f"{'AUC' if name == 'auc' else name} {_shown(name, each.value)} ({_interval(name, each)})"
            for name in shown
            if (each := self.figures[name])
        ]
        if len(self.withheld):
            start += f", leaving out the {len(self.withheld)} without a call"
        text = joined(figures)
        if self.model.has_positive and len(classes) > 2 and (overall := self.figures["accuracy"]):
            text += (
                f" for {classes[-1]} against the rest, and accuracy {percent(overall.value)} "
                f"({_interval('accuracy', overall)}) over all classes"
            )
        return f"{start}: {text}, with 95% intervals."

    def findings(self) -> list[Finding]:
        """Give the way forward if a class is called wrongly more often than rightly, in too many to be chance."""
        for index, name in enumerate(self.model.classes):
            hits = self.calls[self.truth == index] == index
            if (share := _share(hits)) and self.is_fair and share.value < 0.5 and share.upper < USEFUL_SHARE:
                few = f"Only {hits.sum()}" if hits.any() else "None"
                message = (
                    f"{few} of the {len(hits)} subjects labelled {name} got that call. Check the labels. "
                    f"If they are right, this site may have a shift that looks like another class. {way_forward()}"
                )
                return [Finding("class_missed", "warning", message)]
        return []

    def tables(self) -> list[Table]:
        classes = self.model.classes
        figures = [
            [TITLES[name], _shown(name, each.value), _interval(name, each)]
            for name, each in self.figures.items()
            if each
        ]
        counts = [[name, *row] for name, row in zip(classes, self.confusion().tolist(), strict=True)]
        bands = [
            [
                f"{percent(band.lower)} to {percent(band.upper)}",
                band.samples,
                band.mean_probability,
                band.share_true,
            ]
            for band in self.calibration()
        ]
        shares = dict.fromkeys(["Mean probability", "Share that was true"], percent)
        prevalence = percent(self.model.decision.priors[-1])
        return [
            Table(
                "validation",
                "Validation",
                ["Figure", "Value", "95% interval"],
                figures,
                note="Subjects are counted, not samples. All figures but the last are among those with a call.",
            ),
            Table(
                "confusion",
                "Subjects by label and call",
                ["Label", *(f"Called {name}" for name in classes), "Withheld"],
                counts,
                brief=True,
            ),
            Table(
                "calibration",
                "How often the probabilities came true",
                ["Stated probability", "Count", *shares],
                bands,
                shares,
                f"The probabilities assume that {prevalence} of subjects are {classes[-1]}.",
            ),
        ]

    def summary(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"subjects": self.subjects}
        for name, each in self.figures.items():
            fields[name] = each and each.value
            fields[f"{name}_interval"] = each and [each.lower, each.upper]
        fields["classes"] = self.model.classes
        fields["confusion"] = self.confusion().tolist()
        fields["calibration"] = [asdict(band) for band in self.calibration()]
        return fields


def _share(hits: Mask) -> Estimate | None:
    """The rule is fixed, so Clopper and Pearson's interval needs no widening."""
    return Estimate(float(hits.mean()), *binomial.interval(int(hits.sum()), len(hits))) if len(hits) else None


def _shown(name: str, value: float) -> str:
    return f"{value:.3f}" if name == "auc" else percent(value)


def _interval(name: str, estimate: Estimate) -> str:
    return f"{_shown(name, estimate.lower)} to {_shown(name, estimate.upper)}"
