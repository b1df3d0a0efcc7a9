"""Linear and quadratic discriminant analysis, as saved class scores."""

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.classifiers.scores import Gaussians, LinearScores
from cytorule.numerics import discriminant
from cytorule.numerics.discriminant import Moments

# Events at the top of a detector's range distort a class's mean and covariance, so they are left out. When
# they are more than this share of a class, being off scale is part of how that class looks, and they stay.
MOST_SATURATED = 0.1


def saturation_is_rare(saturated: Ints, totals: Ints) -> bool:
    """Say whether saturated events are few enough in every class to be left out. Both counts are by class."""
    return bool(np.all(saturated <= MOST_SATURATED * totals))


def class_moments(
    values: Floats, labels: Ints, class_count: int, *, saturated: Mask, streamed: Moments | None
) -> tuple[Moments, int]:
    """Return each class's moments, and the number of saturated events that were left out of them.

    `streamed` holds the moments of further events that are not in memory: a group for each class's
    unsaturated events, then a group for each class's saturated ones.
    """
    groups = labels + class_count * saturated if saturated.any() else labels
    moments = discriminant.moments(values, groups, 2 * class_count)
    if streamed is not None:
        moments = moments + streamed
    on_scale, off_scale = moments[:class_count], moments[class_count:]
    if saturation_is_rare(off_scale.counts, on_scale.counts + off_scale.counts):
        return on_scale, int(off_scale.counts.sum())
    return on_scale + off_scale, 0


def fit_lda(moments: Moments) -> LinearScores:
    """Return the log likelihoods of Gaussian classes that share one covariance."""
    fit = discriminant.linear(moments)
    return LinearScores(np.ascontiguousarray(fit.coefficients.T), fit.intercepts)


def fit_qda(moments: Moments) -> Gaussians:
    """Return the log likelihoods of Gaussian classes that each have their own covariance."""
    fit = discriminant.quadratic(moments)
    return Gaussians(fit.means, np.ascontiguousarray(fit.whiteners.swapaxes(1, 2)), fit.constants)
