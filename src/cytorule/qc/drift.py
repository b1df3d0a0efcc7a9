"""Whether a new sample resembles the training samples, and whether a detector's gain seems to have changed.

Both limits are set by how far left-out training samples stray, so that few sound samples are flagged.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask, check_shape

FACTORS = np.array([1 / 10, 1 / 5, 1 / 3, 0.45, 2.2, 3, 5, 10])
LEAST_DEPARTURE = 10.0  # in SDs; severe disease alone often goes several beyond the training cases
LEAST_EVIDENCE = 10.0  # a log likelihood ratio


class Envelope(Struct, frozen=True):
    """Where each class lies. A sample belongs if, for some class, every value is within `limit` spreads."""

    centres: Floats  # classes by values
    spreads: Floats
    limit: float = 0.0

    def __post_init__(self) -> None:
        check_shape("centres", self.centres, -1, -1)
        check_shape("spreads", self.spreads, *self.centres.shape)
        if not (self.centres.size and (self.spreads > 1e-100).all()):
            raise ValueError("an envelope needs values, and spreads above 0")

    def departures(self, values: Floats) -> Floats:
        """Return samples by values: the signed distances from the class that each sample fits best."""
        z = (values[:, None] - self.centres) / self.spreads
        return z[np.arange(len(z)), np.abs(z).max(axis=2).argmin(axis=1)]


def envelope(values: Floats, y: Ints, folds: Ints, least: Floats) -> Envelope:
    """Learn the envelope of samples by values; `least` is the smallest spread to assume for each value."""

    def reach(out: Mask) -> Floats:
        return np.abs(_outline(values[~out], y[~out], least).departures(values[out]))

    return replace(
        _outline(values, y, least), limit=max(LEAST_DEPARTURE, _seldom_reached(reach, folds, 0.25))
    )


def _outline(values: Floats, y: Ints, least: Floats) -> Envelope:
    groups = [values[y == k] for k in np.unique(y)]
    centres = np.array([group.mean(axis=0) for group in groups])
    scatters = np.array([len(group) * group.var(axis=0) for group in groups])
    freedom = np.array([len(group) - 1 for group in groups])
    pooled = scatters.sum(axis=0) / max(1, freedom.sum())
    variances = (scatters + 10 * pooled) / (freedom[:, None] + 10)  # small classes borrow from the rest
    return Envelope(centres, np.maximum(np.sqrt(variances), np.maximum(least, 1e-12)))


class Brightness(Struct, frozen=True):
    """The logarithms of each channel's raw quantiles in training: classes by channels by quantiles.

    Disease moves some of a channel's cells, but a change of gain multiplies all of its quantiles alike.
    """

    centres: Floats
    precisions: Floats  # one over the SD; 0 for a quantile that is not always above 0
    limit: float = 0.0

    def __post_init__(self) -> None:
        check_shape("centres", self.centres, -1, -1, -1)
        check_shape("precisions", self.precisions, *self.centres.shape)

    def changes(self, quantiles: Floats) -> tuple[Floats, Floats]:
        """Return samples by channels: the likeliest of FACTORS, and its log likelihood ratio against none."""
        moved = np.log(np.maximum(quantiles, 1e-9))[:, None] - self.centres
        z = (moved - np.log([1, *FACTORS]).reshape(-1, 1, 1, 1, 1)) * self.precisions
        height = np.log(np.where(self.precisions > 0, self.precisions, 1))
        # Student's t with 4 degrees of freedom, for the class that suits the channel best.
        misfit = (2.5 * np.log1p(z * z / 4) - height).sum(axis=4).min(axis=2)
        return FACTORS[misfit[1:].argmin(axis=0)], misfit[0] - misfit[1:].min(axis=0)


def brightness(quantiles: Floats, y: Ints, folds: Ints) -> Brightness:
    """Learn from samples by channels by raw quantiles."""

    def reach(out: Mask) -> Floats:
        return _typical(quantiles[~out], y[~out]).changes(quantiles[out])[1]

    return replace(_typical(quantiles, y), limit=max(LEAST_EVIDENCE, _seldom_reached(reach, folds, 0.1)))


def _typical(quantiles: Floats, y: Ints) -> Brightness:
    groups = [np.log(np.maximum(quantiles[y == k], 1e-9)) for k in np.unique(y)]
    centres = np.array([np.median(group, axis=0) for group in groups])
    strays = np.array([np.abs(g - centre).sum(axis=0) for g, centre in zip(groups, centres, strict=True)])
    sizes = np.array([len(group) for group in groups])[:, None, None]
    pooled = strays.sum(axis=0) / max(1, len(y) - len(groups))
    spreads = 1.25 * (strays + 5 * pooled) / (sizes + 4) * np.sqrt(1 + 2 / sizes)
    return Brightness(centres, (quantiles > 0).all(axis=0) / np.hypot(spreads, 0.1))


def _seldom_reached(reach: Callable[[Mask], Floats], folds: Ints, tail: float) -> float:
    """Return the 98th percentile of left-out samples' worst values.

    Fewer than fifty samples show none, so their highest is stretched by the power `tail` of the shortfall.
    """
    worst = np.sort(np.concatenate([reach(folds == fold).max(axis=1) for fold in np.unique(folds)]))
    rank = min(len(worst), int(np.ceil(0.98 * (len(worst) + 1))))
    return float(worst[rank - 1] * max(1, 50 / (len(worst) + 1)) ** tail)
