"""The saved forms of a classifier.

Each is called with scaled values, events by channels, and returns log likelihoods, events by classes, up to a
constant for each event. Its `shape` is the number of channels and the number of classes.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, require
from cytorule.numerics import scoring


class LinearScores(Struct, frozen=True, tag="linear"):
    """Log likelihoods `x · weights + intercepts`, with `weights` channels by classes."""

    weights: Floats
    intercepts: Floats

    def __post_init__(self) -> None:
        require(self.weights.ndim == 2 and self.weights.size, "weights must be a table")
        require(self.intercepts.shape == self.weights.shape[1:], "each column of weights needs an intercept")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape

    def __call__(self, values: Floats) -> Floats:
        return scoring.layer(values, self.weights, self.intercepts, False)  # False: keep negative values


class Gaussians(Struct, frozen=True, tag="gaussians"):
    """Log likelihoods `offsets[k] − ½‖(x − means[k]) · whiteners[k]‖²`."""

    means: Floats
    whiteners: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        require(self.means.ndim == 2 and self.means.size, "means must be classes by channels")
        classes, width = self.means.shape
        require(self.whiteners.shape == (classes, width, width), "each class needs a square whitener")
        require(self.offsets.shape == (classes,), "each class needs an offset")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape[::-1]

    def __call__(self, values: Floats) -> Floats:
        return scoring.gaussians(values, self.means, self.whiteners, self.offsets)


class Blend(Struct, frozen=True, tag="blend"):
    """Log likelihoods as the sum of several parts."""

    parts: tuple["LinearScores | Gaussians | Trees | Network", ...]

    def __post_init__(self) -> None:
        require(len({part.shape for part in self.parts}) == 1, "the parts of a blend must have one shape")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def __call__(self, values: Floats) -> Floats:
        return np.add.reduce([part(values) for part in self.parts])


class Trees(Struct, frozen=True, tag="trees"):
    """Log likelihoods as sums over full binary trees, one tree a row.

    The trees split on the columns of `projection`: the channels themselves, and some sums of them. From node i
    an event goes to 2i + 2 if its value in `channels[i]` exceeds `thresholds[i]`, and otherwise to 2i + 1.
    The leaf it reaches is added to the class in `columns`.
    """

    projection: LinearScores
    classes: int
    channels: Ints
    thresholds: Floats
    leaves: Floats
    columns: Ints

    def __post_init__(self) -> None:
        require(self.leaves.ndim == 2 and self.leaves.size, "leaves must be trees by leaves")
        trees, leaves = self.leaves.shape
        require(leaves > 1 and leaves.bit_count() == 1, "trees must be full")
        require(self.channels.shape == self.thresholds.shape == (trees, leaves - 1), "nodes are missing")
        require(self.columns.shape == (trees,), "each tree needs a class")
        require(
            np.all((self.channels >= 0) & (self.channels < self.projection.shape[1])),
            "a tree reads no channel",
        )
        require(np.all((self.columns >= 0) & (self.columns < self.classes)), "a tree adds to no class")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.projection.shape[0], self.classes

    def __call__(self, values: Floats) -> Floats:
        return scoring.trees(
            self.projection(values), self.channels, self.thresholds, self.leaves, self.columns, self.classes
        )


class Network(Struct, frozen=True, tag="network"):
    """Log likelihoods from a neural network: linear layers, with negative values set to zero between them."""

    layers: tuple[LinearScores, ...]

    def __post_init__(self) -> None:
        connected = all(layer.shape[1] == following.shape[0] for layer, following in pairwise(self.layers))
        require(self.layers and connected, "the layers of a network must fit each other")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layers[0].shape[0], self.layers[-1].shape[1]

    def __call__(self, values: Floats) -> Floats:
        for layer in self.layers[:-1]:
            values = scoring.layer(values, layer.weights, layer.intercepts, True)  # True: negatives become 0
        return self.layers[-1](values)


ClassScores = LinearScores | Gaussians | Blend
