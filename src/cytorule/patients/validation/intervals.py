"""95% intervals for cross-validated figures. They count subjects, and never samples or repeats."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.numerics import binomial

Z_95 = 1.959964
# Folds share training samples, so a cross-validated figure varies more than that of a fixed rule tested on as
# many subjects. These factors on the variance bring the coverage in simulations up to about 95%.
AUC_INFLATION = 2.0
SHARE_INFLATION = 1.5


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    lower: float
    upper: float


def share_estimate(share: float, subjects: int) -> Estimate:
    """Return a share of calls with its Clopper–Pearson interval, widened and then rounded outwards."""
    effective_subjects = subjects / SHARE_INFLATION
    lower, upper = binomial.interval(share * effective_subjects, effective_subjects)
    return Estimate(float(share), math.floor(1000 * lower) / 1000, math.ceil(1000 * upper) / 1000)


def auc_estimate(auc: float, cases: float, controls: float, inflation: float = AUC_INFLATION) -> Estimate:
    """Return an AUC with the score interval of Newcombe (2006), its variance times `inflation`.

    The interval holds every true AUC from which the measured one lies within 1.96 standard errors. Each
    standard error is that of the true AUC, so the interval stays wide when the measured AUC is 1.
    """
    true_auc = np.linspace(0, 1, 10_001)
    mean_size = (cases + controls) / 2
    dependence = 1 + (mean_size - 1) * ((1 - true_auc) / (2 - true_auc) + true_auc / (1 + true_auc))
    variance = inflation * true_auc * (1 - true_auc) * dependence / (cases * controls)
    plausible = true_auc[(true_auc - auc) ** 2 <= Z_95**2 * variance]
    return Estimate(auc, float(plausible.min(initial=auc)), float(plausible.max(initial=auc)))


def predictive_values(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> dict[str, Estimate]:
    """Return the positive and negative predictive values by Bayes' rule, under their titles.

    The limits take both rates at their own limits together, so they are on the wide side. A call that was
    never made has no predictive value, and is left out.
    """
    caught = np.array([sensitivity.value, sensitivity.lower, sensitivity.upper])
    cleared = np.array([specificity.value, specificity.lower, specificity.upper])
    right_and_wrong = {
        "Positive predictive value": (prevalence * caught, (1 - prevalence) * (1 - cleared)),
        "Negative predictive value": ((1 - prevalence) * cleared, prevalence * (1 - caught)),
    }
    found = {}
    for title, (right, wrong) in right_and_wrong.items():
        if (right + wrong > 0).all():
            found[title] = Estimate(*(right / (right + wrong)).tolist())
    return found
