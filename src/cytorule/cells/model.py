"""A saved rule for cells, with all that it takes to apply it to a new file."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Mask
from cytorule.cells.baseline import Baseline
from cytorule.cells.decision import Decision, Guarantee
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.reference import Reference
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.gating import Population
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.cleanup.channels import Cleanup

Rule = LinearRule | RiskRule | GateRule


class Calibration(Struct, frozen=True, omit_defaults=True):
    """What `cells calibrate` did to a model, and what it needs to calibrate the model again.

    Attributes
    ----------
    sample
        The name of the unlabelled file to which the rule was moved, or None if it was not.
    controls
        By class, the names of the control tubes that set the cutoff. If empty, the model has no guarantee.
    target
        The guarantee that the model last had. It says what to aim for, and is no promise.
    parent
        The parent gate as it was in training, if the rule was moved.
    overlapping
        Whether the classes overlapped widely before control tubes took their place in the reference.
    """

    sample: str | None = None
    controls: dict[str, tuple[str, ...]] = {}
    target: Guarantee | None = None
    parent: Population | None = None
    overlapping: bool = False


class CellModel(Struct, frozen=True, tag="cells"):
    """An event is kept when it lies in `parent` and `rule` scores its scaled values strictly above `cutoff`.

    Attributes
    ----------
    method
        "lda", "qda", "logistic", "flexible" or "gates".
    classes, keep
        The names of all the classes, and of the wanted ones.
    decision
        The cutoff, and any guarantee that it carries.
    preprocessing
        Turns a file's events into the compensated, scaled values that the rule reads.
    rule
        Gives each event a score. A high score means keep.
    reference
        A summary of the training cells, with which each new file is compared.
    parent
        A gate outside which no event is kept, or None.
    baseline
        The training events with which `cells calibrate` aligns a new sample. Models of format 1 have none.
    calibration
        How the model was calibrated, or None if it is as it was fitted.
    cleanup
        What is needed to find debris and unstable flow in new files, or None if the clean-up was turned off.
    """

    method: str
    classes: tuple[str, ...]
    keep: tuple[str, ...]
    decision: Decision
    preprocessing: Preprocessing
    rule: Rule
    reference: Reference
    parent: Population | None = None
    baseline: Baseline | None = None
    calibration: Calibration | None = None
    cleanup: Cleanup | None = None

    def __post_init__(self) -> None:
        classes, keep = set(self.classes), set(self.keep)
        if len(classes) < len(self.classes):
            raise ValueError("classes must be distinct")
        if not keep or not keep < classes:
            raise ValueError("some but not all of the classes must be kept")
        if self.rule.width != len(self.preprocessing.channels):
            raise ValueError("the rule and the preprocessing differ in their channels")
        if isinstance(self.rule, RiskRule) and self.rule.likelihoods.shape[1] != len(self.classes):
            raise ValueError("the rule and the model differ in their classes")
        if self.baseline is not None and len(self.baseline.shares) != len(self.classes) + 1:
            raise ValueError("the baseline and the model differ in their classes")

    @property
    def has_every_control(self) -> bool:
        """Whether it was calibrated with a control tube of each class."""
        return self.calibration is not None and set(self.classes) <= set(self.calibration.controls)

    @property
    def wanted(self) -> Mask:
        """Whether each class is kept."""
        return np.isin(self.classes, self.keep)

    @property
    def cutoff(self) -> float:
        """The score that an event must exceed to be kept."""
        return self.decision.cutoff

    @property
    def guarantee(self) -> Guarantee | None:
        """What the cutoff guarantees, or None if no target was asked for or the rule has been moved since."""
        return self.decision.guarantee

    def with_cutoff(self, cutoff: float) -> Self:
        """Return this model with a cutoff chosen by hand, which carries no guarantee."""
        return replace(self, decision=Decision(float(cutoff)))

    def score(self, scaled: Floats) -> Floats:
        """Return a score for each row of scaled values: NaN, which is never kept, if any is not finite."""
        scores = self.rule.score(scaled)
        if not np.isfinite(scaled).all():
            scores[~np.isfinite(scaled).all(axis=1)] = np.nan
        return scores
