"""Multinomial logistic regression on a few terms, for calibrating scores and for a study's covariates."""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.decision import softmax

# The prior SD of a term's log odds. It keeps them finite when a covariate separates the classes, and is too wide
# to shrink any real effect.
PRIOR_SD = 5.0


def log_odds_weights(terms: Floats, class_of: Ints, classes: int) -> Floats:
    """Return terms by classes: the weights that give each class's log probability, up to a constant."""
    design = np.einsum("st,cd->sctd", terms, np.eye(classes)).reshape(len(terms), classes, -1)
    parameters = design.shape[2]
    precision = np.full(parameters, 2 * PRIOR_SD**-2)  # only differences between two classes' weights matter
    fitted = posterior_mode(design, class_of, np.ones(len(terms)), np.zeros(parameters), precision)
    return fitted.reshape(-1, classes)


def posterior_mode(
    design: Floats, class_of: Ints, weights: Floats, prior_mean: Floats, prior_precision: Floats
) -> Floats:
    """Return the parameters of a multinomial logistic regression with a normal prior, by Newton's method.

    `design` holds samples by classes by parameters, and `weights` says how much each sample counts.
    """
    fitted = np.zeros(len(prior_mean))
    observed = weights @ design[np.arange(len(class_of)), class_of]
    for _ in range(50):
        probabilities = softmax(design @ fitted)
        expected = np.einsum("sc,scp->sp", probabilities, design)
        gradient = observed - weights @ expected - prior_precision * (fitted - prior_mean)
        deviations = (design - expected[:, None]) * np.sqrt(probabilities * weights[:, None])[:, :, None]
        deviations = deviations.reshape(-1, len(fitted))
        hessian = deviations.T @ deviations + np.diag(prior_precision)
        step = np.linalg.solve(hessian, gradient)
        fitted += step / max(1, np.abs(step).max())  # a full step from far away can overshoot
        if np.abs(step).max() < 1e-9:
            break
    return fitted
