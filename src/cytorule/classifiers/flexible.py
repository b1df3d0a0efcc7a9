"""The flexible method: a blend of boosted trees, a small neural network and the linear discriminant.

The trees and the network see one weighted subsample of the events, which bounds the time at any size.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Values
from cytorule.classifiers.discriminants import fit_lda, fit_qda
from cytorule.classifiers.scores import Flexible, LinearScores
from cytorule.numerics import boosting, discriminant, network
from cytorule.numerics.ellipsoids import Ellipsoids

SUBSAMPLE_SIZE = 16_000  # shared equally among the classes
LEAST_PER_CLASS = 1000  # the subsample has room for this many of each class, however many classes there are

# The weights of the three parts. A little of the discriminant steadies the blend on other samples.
TREES_WEIGHT, NETWORK_WEIGHT, LDA_WEIGHT = 0.5, 0.45, 0.05

# Each tree is shaped for one class, so there are more trees for more classes. The limit bounds the model's file.
LEAST_TREES, TREES_PER_CLASS, MOST_TREES = 72, 4, 300
LEAF_DECIMALS = 4  # of log odds; more would only lengthen the model's file
HIDDEN_LAYERS = (48, 24)
MOST_STEPS, MOST_EPOCHS = 700, 60  # the network's training stops at whichever comes first


@dataclass(frozen=True)
class _Subsample:
    values: Floats  # each channel has mean 0, and variance 1 unless it is constant
    labels: Ints
    weights: Floats
    class_count: int

    def whitening(self, ridge: float) -> Floats:
        """Return the matrix that makes the channels uncorrelated, with unit variance (ZCA whitening).

        `ridge` is added to each variance, so that the noise between two near copies is not blown up.
        """
        variances, axes = np.linalg.eigh(self.values.T @ self.values / len(self.values))
        return (axes / np.sqrt(variances + ridge)) @ axes.T


def fit_flexible(values: Floats, labels: Ints, superclasses: Ints, seed: int) -> Flexible:
    """Return each class's log likelihood, up to a constant for each event. See `fit_classifier`."""
    rng = np.random.default_rng(seed)
    moments = discriminant.moments(values, labels, len(superclasses))
    lda = fit_lda(moments)
    qda = fit_qda(moments)
    qda_scores = qda.offsets.astype(np.float32) - Ellipsoids(qda.means, qda.whiteners).distances(values) / 2
    rows, weights = _draw_subsample(labels, superclasses, qda_scores, rng)
    drawn = values[rows]
    centre, scale = drawn.mean(axis=0), 1 / np.where(np.ptp(drawn, axis=0) > 0, drawn.std(axis=0), 1)
    subsample = _Subsample((drawn - centre) * scale, labels[rows], weights, len(superclasses))
    discriminants = lda.weights[:, 1:] / scale[:, None]  # those of class 0 are zero

    # Trees cut only along axes, so they are also given whitened channels and the linear discriminants.
    directions = np.hstack([subsample.whitening(ridge=0.001), discriminants])
    features = np.hstack([subsample.values, subsample.values @ directions])
    rounds = min(LEAST_TREES + TREES_PER_CLASS * len(superclasses), MOST_TREES)
    # Classes are often gates that someone drew on the channels themselves, so those are always tried.
    trees = boosting.train(features, subsample.labels, weights, rounds, rng, favoured=len(centre))

    return Flexible(
        centre=centre,
        scale=scale,
        directions=directions,
        features=trees.features,
        thresholds=trees.thresholds,
        leaves=(TREES_WEIGHT * _against_first(trees.leaves)).round(LEAF_DECIMALS),
        layers=_fit_network(subsample, rng),
        linear=LinearScores(LDA_WEIGHT * discriminants, LDA_WEIGHT * lda(centre[None])[0, 1:]),
    )


def _against_first(by_class: Floats) -> Floats:
    """Return each later class's value less the first class's. The classes are the last axis."""
    return by_class[..., 1:] - by_class[..., :1]


def _draw_subsample(
    labels: Ints, superclasses: Ints, qda_scores: Values, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return the rows and weights of each class's hardest events, and of a random draw that stands for the others.

    The hardest events are those that look most like another superclass. Each class weighs as the square root
    of its size, so that a rare one counts without its few events drowning out everything else.
    """
    class_count = len(superclasses)
    half = max(LEAST_PER_CLASS, SUBSAMPLE_SIZE // class_count) // 2
    weights = np.zeros(len(labels))
    for label in range(class_count):
        rows = np.flatnonzero(labels == label)
        scores, same = qda_scores[rows], superclasses == superclasses[label]
        margins = scores[:, same].max(axis=1) - scores[:, ~same].max(axis=1)
        hardest_first = rows[np.argsort(margins, kind="stable")]
        hard, easy = hardest_first[:half], hardest_first[half:]
        drawn = rng.choice(easy, min(half, len(easy)), replace=False)
        weight = len(rows) ** -0.5
        weights[hard] = weight
        weights[drawn] = weight * len(easy) / max(1, len(drawn))
    rows = np.flatnonzero(weights)
    return rows, weights[rows] / weights[rows].mean()


def _fit_network(subsample: _Subsample, rng: np.random.Generator) -> tuple[LinearScores, ...]:
    """The network learns on whitened values. The whitening is then multiplied into its first layer."""
    whitening = subsample.whitening(ridge=0.1)
    steps = max(10, min(MOST_STEPS, MOST_EPOCHS * len(subsample.labels) // network.BATCH))
    sizes = (*HIDDEN_LAYERS, subsample.class_count)
    layers = network.train(
        subsample.values @ whitening, subsample.labels, subsample.weights, sizes, steps, rng
    )
    first, *middle, last = (LinearScores(*layer) for layer in layers)
    # The network learns the subsample's class frequencies, which a likelihood must not hold.
    intercepts = last.intercepts - np.log(np.bincount(subsample.labels, subsample.weights))
    return (
        LinearScores(whitening @ first.weights, first.intercepts),
        *middle,
        LinearScores(
            NETWORK_WEIGHT * _against_first(last.weights), NETWORK_WEIGHT * _against_first(intercepts)
        ),
    )
