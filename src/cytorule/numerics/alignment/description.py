"""The saved description of the training classes, and the likelihood of events under it."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, Singles, check_shape, require
from cytorule.numerics.alignment.components import FREEDOM, likeliest
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.drifts import Drifts
from cytorule.numerics.alignment.shapes import SHAPES
from cytorule.numerics.ellipsoids import Ellipsoids
from cytorule.numerics.products import aligned

CHUNK = 4096  # events handled at a time, which bounds the memory for events by components
# A cell is outside the training range if it differs from every component by this many typical spreads in some channel.
LEAST_GAP = 3.5


class Description(Struct, frozen=True, dict=True):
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
        count, channels = self.labels.size, len(self.drifts.low)
        check_shape("class_shares", self.class_shares, -1)
        check_shape("labels", self.labels, count)
        check_shape("weights", self.weights, count)
        check_shape("means", self.means, count, channels)
        check_shape("whiteners", self.whiteners, count, channels, channels)
        check_shape("resting_pulls", self.resting_pulls, count, channels, SHAPES)
        require(count and 0 <= self.labels.min() <= self.labels.max() < self.classes, "a class is unknown")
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

    @cached_property
    def precisions(self) -> Floats:
        """The inverse of each component's scale matrix."""
        return self.whiteners @ self.whiteners.transpose(0, 2, 1)

    @cached_property
    def matrices(self) -> Floats:
        """Each component's scale matrix."""
        roots = np.linalg.inv(self.whiteners)
        return roots.transpose(0, 2, 1) @ roots

    @cached_property
    def spreads(self) -> Floats:
        """Each component's spread in each channel."""
        return np.sqrt(np.diagonal(self.matrices, axis1=1, axis2=2))

    @cached_property
    def typical_spreads(self) -> Floats:
        """The root mean square of the components' spreads in each channel."""
        return np.asarray(np.sqrt(np.average(self.spreads**2, axis=0, weights=self.shares)))

    @cached_property
    def ellipsoids(self) -> Ellipsoids:
        return Ellipsoids(self.means, self.whiteners)

    @cached_property
    def standard_precisions(self) -> Singles:
        """The precisions of values that have been multiplied by `ellipsoids.scale`, with padded columns.

        `products.multiply` reads whole vectors, and the padding keeps it within the array.
        """
        padded = aligned(len(self.means) * self.channels, self.channels)
        padded = padded.reshape(*self.means.shape, -1)
        padded[:, :, : self.channels] = self.precisions / np.outer(
            self.ellipsoids.scale, self.ellipsoids.scale
        )
        return padded

    def distances(self, values: Floats) -> Singles:
        """Return squared distances, events by components. An event's do not depend on the other events."""
        return self.ellipsoids.distances(values)

    @cached_property
    def heights(self) -> Floats:
        """The log of each component's density at its mean."""
        half = self.channels / 2
        constant = (
            math.lgamma(FREEDOM / 2 + half) - math.lgamma(FREEDOM / 2) - half * math.log(FREEDOM * math.pi)
        )
        return np.asarray(constant + np.log(np.diagonal(self.whiteners, axis1=1, axis2=2)).sum(axis=1))

    def nearest(self, values: Floats, shares: Floats | float = 1.0) -> tuple[Ints, Singles]:
        """Return each event's most probable component, given the components' shares, and its squared distance."""
        components, squares, heights = [], [], self.heights + np.log(shares)
        for chunk in np.split(values, range(CHUNK, len(values), CHUNK)):
            distances = self.distances(chunk)
            components.append(likeliest(distances.T, heights, self.channels))
            squares.append(distances[np.arange(len(chunk)), components[-1]])
        return np.concatenate(components), np.concatenate(squares)

    def unlikeness(self, values: Floats) -> Floats:
        """Return each event's distance to the nearest component, where 1 is the edge of the training events."""
        chunks = np.split(values, range(CHUNK, len(values), CHUNK))
        squares = np.concatenate([self.distances(chunk).min(axis=1) for chunk in chunks])
        return np.asarray(np.sqrt(squares, dtype=np.float64) / self.edge)

    def is_beyond(self, values: Floats, limit: float) -> Mask:
        """Return `unlikeness(values) > limit`, without measuring most events against more than one component."""
        beyond = np.sqrt(self.ellipsoids.bounds(values), dtype=np.float64) / self.edge > limit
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
        return centres, np.sqrt(parts @ (self.spreads**2 + (self.means - centres[self.labels]) ** 2))

    def shifts(self, correction: Correction) -> Floats:
        """Return how far each class has moved today, in its own spreads: classes by channels, positive if brighter."""
        centres, spreads = self.class_moments()
        return np.nan_to_num((correction.undo(centres) - centres) / spreads)
