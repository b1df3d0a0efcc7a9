"""The saved forms of a classifier.

Each is called with scaled values, events by channels, and returns log likelihoods, events by classes, up to a
constant for each event. Its `shape` is the number of channels and the number of classes.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, check_shape, require
from cytorule.numerics.scoring import kernels, tiles

# A `Blend` scores this many events at a time, so that its hidden layers stay in the CPU's cache.
BLEND_CHUNK = 1024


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
        return kernels.layer(values, self.weights, self.intercepts, False)  # False: keep negative values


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
        return kernels.gaussians(values, self.means, self.whiteners, self.offsets)


class Flexible(Struct, frozen=True, dict=True, tag="flexible"):
    """Log likelihoods as the sum of symmetric trees, a neural network and a linear term, in single precision.

    All three read the standardised values `z = (x − centre) · scale`. They score the classes after the first,
    whose own score is zero.

    The trees' features are the columns of z and then those of `z · directions`. Bit d of the leaf that an event
    reaches in tree t is set if its feature `features[t, d]` exceeds `thresholds[t, d]`. `leaves` is trees by
    leaves by classes. The network is `layers`, with negative values set to zero between them.
    """

    centre: Floats
    scale: Floats
    directions: Floats
    features: Ints
    thresholds: Floats
    leaves: Floats
    layers: tuple[LinearScores, ...]
    linear: LinearScores

    def __post_init__(self) -> None:
        width, outputs = self.linear.shape
        check_shape("centre", self.centre, width)
        check_shape("scale", self.scale, width)
        check_shape("directions", self.directions, width, -1)
        require(self.features.ndim == 2 and self.features.size, "features must be trees by levels")
        trees, depth = self.features.shape
        check_shape("thresholds", self.thresholds, trees, depth)
        check_shape("leaves", self.leaves, trees, 2**depth, outputs)
        require(trees * 2**depth <= tiles.MOST_LEAVES, "the trees have too many leaves")
        feature_count = width + self.directions.shape[1]
        require(np.all((self.features >= 0) & (self.features < feature_count)), "a tree reads no channel")
        given = [width, *(layer.shape[1] for layer in self.layers)]
        taken = [*(layer.shape[0] for layer in self.layers), outputs]
        require(self.layers and given == taken, "the layers of a network must fit each other")
        terms = [
            array for layer in (*self.layers, self.linear) for array in (layer.weights, layer.intercepts)
        ]
        largest = max(
            abs(array).max(initial=0) for array in (*terms, self.directions, self.thresholds, self.leaves)
        )
        require(largest <= float(np.finfo(np.float32).max), "it holds a number beyond single precision")

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.centre), 1 + self.linear.shape[1]

    def __call__(self, values: Floats) -> Floats:
        require(values.shape[1:] == self.centre.shape, f"the classifier needs {len(self.centre)} channels")
        return tiles.score(values, self._packed)

    @cached_property
    def _packed(self) -> tiles.Packed:
        return tiles.pack(
            self.centre,
            self.scale,
            self.directions,
            self.features,
            self.thresholds,
            self.leaves,
            [(layer.weights, layer.intercepts) for layer in self.layers],
            (self.linear.weights, self.linear.intercepts),
        )


class Blend(Struct, frozen=True, tag="blend"):
    """Log likelihoods as the sum of several parts, in double precision.

    Files of model format 1 hold the flexible method in this form, with `Trees` and `Network`. It has no exact
    equivalent as a `Flexible`, and such a rule's cutoff was set on these very scores.
    """

    parts: tuple["LinearScores | Gaussians | Trees | Network", ...]

    def __post_init__(self) -> None:
        require(len({part.shape for part in self.parts}) == 1, "the parts of a blend must have one shape")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def __call__(self, values: Floats) -> Floats:
        chunks = np.split(values, range(BLEND_CHUNK, len(values), BLEND_CHUNK))
        return np.concatenate([np.add.reduce([part(chunk) for part in self.parts]) for chunk in chunks])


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
        return kernels.trees(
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
            values = kernels.layer(values, layer.weights, layer.intercepts, True)  # True: negatives become 0
        return self.layers[-1](values)


ClassScores = LinearScores | Gaussians | Flexible | Blend
