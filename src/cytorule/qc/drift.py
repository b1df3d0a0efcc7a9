"""Whether a new sample resembles the training samples, and whether a detector's gain seems to have changed.

The limit of each check comes from cross-validation: it is how far a training sample strays from the others
when it is left out. So few sound samples are flagged, however much the cohort varies.
"""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask, check_shape
from cytorule.findings import Finding
from cytorule.wording import listing

FALSE_ALARMS = 0.02  # the share of sound samples that each check may flag

# The least distance, in SDs, that is flagged. Severe disease alone can go several beyond the training cases.
LEAST_DEPARTURE = 10.0
HOPELESS = 10  # times the limit for a flag: no disease moves a value so far, but another unit does
FEW_VALUES = 3  # one marker can move this many values (its dim, middling and bright level) by itself
POOLED_WEIGHT = 10  # a class's variance is shrunk towards the pooled one, which counts as this many samples

# The changes of gain that are looked for. Smaller ones cannot be told from differences between donors.
FACTORS = np.array([1 / 10, 1 / 5, 1 / 3, 0.45, 2.2, 3, 5, 10])
NEAR_FACTOR = 3.3  # a change that is found is then measured, up to this many times either side of its factor
LEAST_EVIDENCE = 10.0  # as a log likelihood ratio; in a uniform cohort, a gain of about 1.6 times reaches it
# The SD of a log quantile from day to day, which is assumed even if the training files agree better.
STAINING_SD = 0.1
POOLED_GAIN_WEIGHT = 5  # as POOLED_WEIGHT, for the spread of log quantiles
# Log quantiles follow Student's t with these degrees of freedom, whose heavy tails let disease move a few.
FREEDOM = 4

# If a statistic exceeds x with a probability that falls as x ** -k, the worst of n samples grows as n ** (1 / k).
# We assume k = 4 for departures, and 10 for the evidence, which is a logarithm and so has a lighter tail.
DEPARTURE_GROWTH = 0.25
EVIDENCE_GROWTH = 0.1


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
        """Return samples by values: the signed distances, in spreads, from the class that each sample fits best."""
        by_class = (values[:, None] - self.centres) / self.spreads
        nearest = np.abs(by_class).max(axis=2).argmin(axis=1)
        return by_class[np.arange(len(values)), nearest]

    def check(
        self, values: Floats, names: Sequence[str], tubes: Sequence[str], channels: Sequence[str]
    ) -> list[list[Finding]]:
        """Return the findings of each sample (row). The other arguments say what each column measures.

        A sample outside every class gets a flag. It gets an error if one value is hopelessly far out, or if
        most values of a tube are out, because it was then probably measured in another way.
        """
        tube_numbers = np.unique(tubes, return_inverse=True)[1]
        most_of_tube = np.maximum(np.bincount(tube_numbers) / 2, FEW_VALUES)
        found: list[list[Finding]] = []
        for departures in self.departures(values):
            distances = np.abs(departures)
            outside = distances > self.limit
            if not outside.any():
                found.append([])
                continue
            worst_first = [j for j in np.argsort(-distances) if outside[j]]
            phrases = [f"{names[j]} is {'high' if departures[j] > 0 else 'low'}" for j in worst_first]
            which, channel = listing(dict.fromkeys(phrases), 4), channels[worst_first[0]]
            widespread = (np.bincount(tube_numbers, outside) > most_of_tube).any()
            if widespread or distances.max() > HOPELESS * self.limit:
                message = f"far outside every class in training, as if measured in another way: {which}"
                found.append([Finding("far_from_training", "error", message, channel=channel)])
            else:
                found.append(
                    [Finding("drift", "flag", f"unlike any class in training: {which}", channel=channel)]
                )
        return found


def envelope(values: Floats, labels: Ints, folds: Ints, least_spread: Floats) -> Envelope:
    """Learn the envelope of samples by values. No spread is taken to be under `least_spread` (by value)."""

    def departures(held_out: Mask) -> Floats:
        others = fit_envelope(values[~held_out], labels[~held_out], least_spread)
        return np.abs(others.departures(values[held_out]))

    limit = max(LEAST_DEPARTURE, _cross_validated_limit(departures, folds, DEPARTURE_GROWTH))
    return replace(fit_envelope(values, labels, least_spread), limit=limit)


def fit_envelope(values: Floats, labels: Ints, least_spread: Floats) -> Envelope:
    """Return each class's means and SDs, with no limit yet."""
    classes = [values[labels == label] for label in np.unique(labels)]
    centres = np.array([own.mean(axis=0) for own in classes])
    sums_of_squares = np.array([len(own) * own.var(axis=0) for own in classes])
    freedom = np.array([len(own) - 1 for own in classes])
    pooled = sums_of_squares.sum(axis=0) / max(1, freedom.sum())
    variances = (sums_of_squares + POOLED_WEIGHT * pooled) / (freedom[:, None] + POOLED_WEIGHT)
    return Envelope(centres, np.maximum(np.sqrt(variances), np.maximum(least_spread, 1e-12)))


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

    def likeliest_gains(self, quantiles: Floats) -> tuple[Floats, Floats]:
        """Return samples by channels: the likeliest of FACTORS, and its log likelihood ratio against no change."""
        logs = _log(quantiles)
        unchanged = self._log_likelihood(logs)
        changed = np.array([self._log_likelihood(logs - np.log(factor)) for factor in FACTORS])
        return FACTORS[changed.argmax(axis=0)], changed.max(axis=0) - unchanged

    def measured_gains(self, quantiles: Floats, likeliest: Floats) -> Floats:
        """Return by channel the gain of one sample, as the factor near the `likeliest` of FACTORS that fits best."""
        factors = likeliest * np.geomspace(1 / NEAR_FACTOR, NEAR_FACTOR, 241)[:, None]  # in steps of 1%
        fits = self._log_likelihood(_log(quantiles) - np.log(factors)[:, :, None])
        return np.asarray(factors[fits.argmax(axis=0), np.arange(len(likeliest))])

    def _log_likelihood(self, logs: Floats) -> Floats:
        """Return samples by channels: Student's t over the quantiles, in the class that suits the channel best."""
        z = (logs[:, None] - self.centres) * self.precisions  # samples by classes by channels by quantiles
        log_precisions = np.log(np.where(self.precisions > 0, self.precisions, 1))
        log_densities = log_precisions - (FREEDOM + 1) / 2 * np.log1p(z * z / FREEDOM)
        return np.asarray(log_densities.sum(axis=3).max(axis=1))

    def check(self, quantiles: Floats, names: Sequence[str], channels: Sequence[str]) -> list[list[Finding]]:
        """Return for each sample a flag if any gain seems to have changed. `names` are the channels as shown."""
        found: list[list[Finding]] = []
        for own, likeliest, evidence in zip(quantiles, *self.likeliest_gains(quantiles), strict=True):
            changed = np.flatnonzero(evidence > self.limit).tolist()
            if not changed:
                found.append([])
                continue
            factors = self.measured_gains(own, likeliest)
            shifts = listing((f"{names[j]} reads about {factors[j]:.2g} times" for j in changed), 4)
            message = f"the gain, voltage or staining may have changed: {shifts} as high as in training"
            found.append([Finding("gain_changed", "flag", message, channel=channels[changed[0]])])
        return found


def brightness(quantiles: Floats, labels: Ints, folds: Ints) -> Brightness:
    """Learn the brightness from samples by channels by raw quantiles."""

    def evidence(held_out: Mask) -> Floats:
        others = _fit_brightness(quantiles[~held_out], labels[~held_out])
        _, log_ratios = others.likeliest_gains(quantiles[held_out])
        return log_ratios

    limit = max(LEAST_EVIDENCE, _cross_validated_limit(evidence, folds, EVIDENCE_GROWTH))
    return replace(_fit_brightness(quantiles, labels), limit=limit)


def _log(quantiles: Floats) -> Floats:
    return np.log(np.maximum(quantiles, 1e-9))  # raw values can be 0 or negative


def _fit_brightness(quantiles: Floats, labels: Ints) -> Brightness:
    """Use medians and absolute deviations, so that one odd training file has little effect."""
    classes = [_log(quantiles[labels == label]) for label in np.unique(labels)]
    centres = np.array([np.median(own, axis=0) for own in classes])
    deviations = np.array(
        [np.abs(own - centre).sum(axis=0) for own, centre in zip(classes, centres, strict=True)]
    )
    sizes = np.array([len(own) for own in classes])[:, None, None]
    pooled = deviations.sum(axis=0) / max(1, len(labels) - len(classes))
    mean_deviation = (deviations + POOLED_GAIN_WEIGHT * pooled) / (sizes - 1 + POOLED_GAIN_WEIGHT)
    # A normal SD is 1.25 mean deviations. The square root adds the uncertainty of the class's median.
    spreads = 1.25 * mean_deviation * np.sqrt(1 + 2 / sizes)
    always_positive = (quantiles > 0).all(axis=0)
    return Brightness(centres, always_positive / np.hypot(spreads, STAINING_SD))


def _cross_validated_limit(statistic: Callable[[Mask], Floats], folds: Ints, growth: float) -> float:
    """Return the value that the worst `statistic` of a held-out sample exceeds with probability FALSE_ALARMS.

    That is the 98th percentile, which cannot be observed with under 49 samples. With n of them, we extrapolate
    it from their maximum as `maximum * (50 / (n + 1)) ** growth`.
    """
    worst = np.sort(np.concatenate([statistic(folds == fold).max(axis=1) for fold in np.unique(folds)]))
    count = len(worst)
    rank = min(count, int(np.ceil((1 - FALSE_ALARMS) * (count + 1))))
    shortfall = max(1, 1 / FALSE_ALARMS / (count + 1))
    return float(worst[rank - 1] * shortfall**growth)
