"""Turn held-out scores into probabilities and calls that suit a stated prevalence, costs or sensitivity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError
from cytorule.patients.labels import Labels, class_index
from cytorule.patients.rules import Decision, softmax
from cytorule.wording import percent

SLOPE, SLOPE_SD, OFFSET_SD = 2.0, 1.5, 1.0  # what is expected before any held-out score is seen
LEAST_SLOPE = 0.02


@dataclass(frozen=True)
class Aim:
    """What the calls are for. With nothing stated they make the fewest errors in the training mix."""

    prevalence: float | None = None  # of the positive class
    costs: Mapping[str, float] = field(default_factory=dict)  # of missing a sample of each class; 1 if absent
    min_sensitivity: float | None = None

    @property
    def stated(self) -> bool:
        """Whether the calls serve another end than the fewest errors here, so that the error cannot judge them."""
        return bool(self.prevalence or self.costs or self.min_sensitivity)

    def check(self, labels: Labels) -> None:
        """Refuse an aim that makes no sense, or that this many subjects cannot support."""
        for name, share in (("prevalence", self.prevalence), ("min_sensitivity", self.min_sensitivity)):
            if share is not None and not 1e-50 < share < 1:
                raise CytoruleError(f"{name} is {share}, and must lie between 0 and 1.")
        if not all(1e-50 < cost < 1e50 for cost in self.cost_of(labels.classes)):
            raise CytoruleError(f"Costs must lie between 1e-50 and 1e50; found {dict(self.costs)}.")
        if self.min_sensitivity is None:
            return
        if self.costs:
            raise CytoruleError("--cost and --min-sensitivity both set the cutoff. Give one of them.")
        have = int(labels.subject_counts()[-1])
        needed = math.ceil(self.min_sensitivity / (1 - self.min_sensitivity) - 1e-9)
        if have < needed:
            raise CytoruleError(
                f"A sensitivity of {percent(self.min_sensitivity)} needs at least {needed} "
                f"{labels.classes[-1]} subjects to set the cutoff, and there are {have}. They support up to "
                f"{math.floor(100 * have / (have + 1))}%. Ask for that, or add subjects."
            )

    def cost_of(self, classes: tuple[str, ...]) -> Floats:
        costs = np.ones(len(classes))
        for name, cost in self.costs.items():
            costs[class_index(name, classes)] = cost
        return costs


def decide(labels: Labels, aim: Aim, inner: Floats | None, *, log_odds: bool) -> Decision:
    """Return the decision for training samples whose cross-validated scores are `inner`.

    Scores that are already `log_odds` (at equal priors) are kept as they are, and need `inner` only for
    a sensitivity target. A class of one subject cannot be cross-validated, so there is no `inner` then.
    """
    counts = np.maximum(np.bincount(labels.y, minlength=len(labels.classes)), 0.5)
    shares = counts / counts.sum()
    if log_odds:
        slope, offsets = 0.5, np.log(shares)
    else:
        slope, offsets = (SLOPE, np.zeros(len(shares))) if inner is None else _calibrate(inner, labels)
    priors = shares
    if aim.prevalence is not None:
        priors = np.append((1 - aim.prevalence) * shares[:-1] / shares[:-1].sum(), aim.prevalence)
    decision = Decision(slope, offsets, shares, priors, aim.cost_of(labels.classes))
    if aim.min_sensitivity is None or inner is None:
        return decision
    return replace(decision, threshold=_threshold(decision.probabilities(inner), labels, aim.min_sensitivity))


def _threshold(probabilities: Floats, labels: Labels, sensitivity: float) -> float:
    """A new case falls below the r-th lowest of n earlier ones with chance r / (n + 1)."""
    cases = np.sort(probabilities[labels.y == len(labels.classes) - 1, -1])
    subjects = int(labels.subject_counts()[-1])
    rank = max(1, math.floor((subjects + 1) * (1 - sensitivity) + 1e-9))
    return float(cases[(rank - 1) * len(cases) // subjects]) if subjects else 0.0


def _calibrate(scores: Floats, labels: Labels) -> tuple[float, Floats]:
    """Fit softmax(slope · scores + offsets) under a weak normal prior, each subject counting once."""
    classes = len(labels.classes)
    weight = 1 / labels.by_subject()[labels.subjects, labels.y]
    design = np.concatenate([scores[:, :, None], np.tile(np.eye(classes), (len(scores), 1, 1))], axis=2)
    expected = np.append(SLOPE, np.zeros(classes))
    precision = np.append(SLOPE_SD**-2, np.full(classes, 2 * OFFSET_SD**-2))
    fitted = _newton(design, labels.y, weight, expected, precision)
    if fitted[0] < LEAST_SLOPE:  # no sign of signal: keep the ranking, and little more than the class shares
        expected[0], precision[0] = LEAST_SLOPE, 1e9
        fitted = _newton(design, labels.y, weight, expected, precision)
    return float(fitted[0]), fitted[1:]


def _newton(design: Floats, y: Ints, weight: Floats, expected: Floats, precision: Floats) -> Floats:
    fitted, observed = np.zeros(len(expected)), weight @ design[np.arange(len(y)), y]
    for _ in range(50):
        p = softmax(design @ fitted)
        means = np.einsum("nk,nkj->nj", p, design)
        spread = ((design - means[:, None]) * np.sqrt(p * weight[:, None])[:, :, None]).reshape(
            -1, len(fitted)
        )
        gradient = observed - weight @ means - precision * (fitted - expected)
        step = np.linalg.solve(spread.T @ spread + np.diag(precision), gradient)
        fitted += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return fitted
