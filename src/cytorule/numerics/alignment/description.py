"""The saved description of the training classes, and the likelihood of events under it."""

import math

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, Values, check_shape, require
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.drifts import SHAPES, Drifts
from cytorule.numerics.scoring import kernels

# Degrees of freedom of every component. Tails this heavy let a population that has moved far still be recognised.
FREEDOM = 6.0
CHUNK = 2048  # events handled at a time, which bounds the memory for events by components


def log_densities(distances: Values, whiteners: Floats) -> Values:
    """Return the Student-t log densities for squared distances, events by components."""
    channels = whiteners.shape[1]
    power = (FREEDOM + channels) / 2
    constant = math.lgamma(power) - math.lgamma(FREEDOM / 2) - channels / 2 * math.log(FREEDOM * math.pi)
    volumes = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1)
    return np.asarray((constant + volumes).astype(distances.dtype) - power * np.log(1 + distances / FREEDOM))


def nearness(distances: Values, channels: int) -> Values:
    """Return the weight that a Student-t fit gives to events at these squared distances. It averages 1."""
    return (FREEDOM + channels) / (FREEDOM + distances)


class Description(Struct, frozen=True):
    """Each training class as a few Student-t components.

    Attributes
    ----------
    class_shares
        The share of each class among the training events.
    labels, weights
        The class of each component, and its share of that class.
    means, whiteners
        An event's squared distance from component k is ‖(x − means[k]) · whiteners[k]‖². Whiteners are triangular.
    edge
        The distance to the nearest component that 99.9% of the training events stay within.
    drifts
        The ways in which each channel can drift.
    resting_pulls
        Components by channels by shapes: the mean pull of the training events themselves towards each drift.
        No population is exactly Student-t, so this is not zero, and only a pull beyond it is evidence of drift.
    """

    class_shares: Floats
    labels: Ints
    weights: Floats
    means: Floats
    whiteners: Floats
    edge: float
    drifts: Drifts
    resting_pulls: Floats

    def __post_init__(self) -> None:
        components, channels = self.labels.size, len(self.drifts.low)
        check_shape("class_shares", self.class_shares, -1)
        check_shape("labels", self.labels, components)
        check_shape("weights", self.weights, components)
        check_shape("means", self.means, components, channels)
        check_shape("whiteners", self.whiteners, components, channels, channels)
        check_shape("resting_pulls", self.resting_pulls, components, channels, SHAPES)
        require(
            components and 0 <= self.labels.min() <= self.labels.max() < self.classes, "a class is unknown"
        )
        require((self.weights > 0).all() and (self.class_shares >= 0).all(), "shares must be positive")
        require((self.shares > 0).all() and self.edge > 0, "shares and distances must be positive")
        require((np.diagonal(self.whiteners, axis1=1, axis2=2) > 0).all(), "spreads must be positive")
        require(not np.tril(self.whiteners, -1).any(), "whiteners must be triangular")

    @property
    def channels(self) -> int:
        return int(self.means.shape[1])

    @property
    def classes(self) -> int:
        return len(self.class_shares)

    @property
    def shares(self) -> Floats:
        """The share of each component among the training events."""
        return self.weights * self.class_shares[self.labels]

    @property
    def precisions(self) -> Floats:
        """The inverse of each component's scale matrix."""
        return self.whiteners @ self.whiteners.transpose(0, 2, 1)

    def distances(self, values: Floats) -> Floats:
        """Return squared distances, events by components. An event's do not depend on the other events."""
        require(values.ndim == 2 and values.shape[1] == self.channels, f"{self.channels} channels are needed")
        values = np.ascontiguousarray(values, dtype=np.float64)
        return -2 * kernels.gaussians(values, self.means, self.whiteners, np.zeros(len(self.means)))

    def class_log_likelihoods(self, values: Floats) -> Floats:
        """Return the log density of each event in each class, events by classes."""
        result = np.full((len(values), self.classes), -np.inf)
        for start in range(0, len(values), CHUNK):
            rows = slice(start, start + CHUNK)
            logs = log_densities(self.distances(values[rows]), self.whiteners) + np.log(self.weights)
            for label in np.unique(self.labels):
                result[rows, label] = _log_of_sum(logs[:, self.labels == label])
        return result

    def log_likelihood(self, values: Floats, shares: Floats | None = None) -> Floats:
        """Return the log density of each event, given the share of each class: by default, that in training."""
        with np.errstate(divide="ignore"):
            log_shares = np.log(self.class_shares if shares is None else shares)
        return _log_of_sum(self.class_log_likelihoods(values) + log_shares)

    def unlikeness(self, values: Floats) -> Floats:
        """Return each event's distance to the nearest component, where 1 is the edge of the training events."""
        chunks = np.split(values, range(CHUNK, len(values), CHUNK))
        return np.sqrt(np.concatenate([self.distances(chunk).min(axis=1) for chunk in chunks])) / self.edge

    def is_beyond(self, values: Floats, limit: float) -> Mask:
        """Return `unlikeness(values) > limit`, without measuring most events against more than one component."""
        scaled_means = self.means * np.diagonal(self.precisions, axis1=1, axis2=2).mean(axis=0)
        halves = (scaled_means * self.means).sum(axis=1) / 2
        chunks = np.split(values, range(CHUNK, len(values), CHUNK))
        guesses = np.concatenate([(chunk @ scaled_means.T - halves).argmax(axis=1) for chunk in chunks])
        beyond = np.empty(len(values), np.bool_)
        for k in np.unique(guesses):
            rows, own = np.flatnonzero(guesses == k), slice(k, k + 1)
            events = np.ascontiguousarray(values[rows], dtype=np.float64)
            distances = -2 * kernels.gaussians(events, self.means[own], self.whiteners[own], np.zeros(1))
            beyond[rows] = np.sqrt(distances[:, 0]) / self.edge > limit
        beyond[beyond] = self.unlikeness(values[beyond]) > limit
        return beyond

    def draw(self, events: int, label: int, seed: int = 0) -> Floats:
        """Return simulated events of one class, events by channels."""
        rng = np.random.default_rng(seed)
        own = np.flatnonzero(self.labels == label)
        drawn = rng.choice(len(own), events, p=self.weights[own] / self.weights[own].sum())
        values = rng.standard_normal((events, self.channels))
        values /= np.sqrt(rng.chisquare(FREEDOM, (events, 1)) / FREEDOM)
        for i, k in enumerate(own):
            values[drawn == i] = self.means[k] + values[drawn == i] @ np.linalg.inv(self.whiteners[k])
        return values

    def class_moments(self) -> tuple[Floats, Floats]:
        """Return the centre and the spread of each class, both as classes by channels; NaN for an empty class."""
        parts = (self.labels == np.arange(self.classes)[:, None]) * self.weights
        with np.errstate(invalid="ignore"):
            parts /= parts.sum(axis=1, keepdims=True)
        centres = parts @ self.means
        within = (np.linalg.inv(self.whiteners) ** 2).sum(axis=1)
        return centres, np.sqrt(parts @ (within + (self.means - centres[self.labels]) ** 2))

    def shifts(self, correction: Correction) -> Floats:
        """Return how far each class has moved today, in its own spreads: classes by channels, positive if brighter."""
        centres, spreads = self.class_moments()
        return np.nan_to_num((correction.undo(centres) - centres) / spreads)


def _log_of_sum(logs: Values) -> Floats:
    largest = logs.max(axis=1)
    return np.asarray(largest + np.log(np.exp(logs - largest[:, None]).sum(axis=1)))
