"""The flexible method: a blend of boosted trees, a small neural network and the linear discriminant.

LightGBM fits the trees, which are copied into plain arrays, so that a saved rule does not need it. The trees
and the network see one weighted subsample of the events, which bounds the time at any size.
"""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.classifiers.discriminants import fit_lda, fit_qda
from cytorule.classifiers.scores import Blend, LinearScores, Network, Trees
from cytorule.numerics import discriminant, network

SUBSAMPLE_SIZE = 16_000  # shared equally among the classes
LEAST_PER_CLASS = 1000  # the subsample has room for this many of each class, however many classes there are

# The weights of the three parts. A little of the discriminant steadies the blend on other samples.
TREES_WEIGHT, NETWORK_WEIGHT, LDA_WEIGHT = 0.5, 0.45, 0.05

BOOSTING_ROUNDS = 150
TREE_DEPTH = 5
HIDDEN_LAYERS = (48, 24)
MOST_STEPS, MOST_EPOCHS = 700, 60  # the network's training stops at whichever comes first


@dataclass(frozen=True)
class _Subsample:
    values: Floats
    labels: Ints
    weights: Floats
    class_count: int

    def whitening(self, ridge: float) -> LinearScores:
        """Return the linear map to uncorrelated channels of unit variance (ZCA whitening).

        `ridge` is added to each variance, so that the noise between two near copies is not blown up.
        """
        centre, spread = self.values.mean(axis=0), self.values.std(axis=0)
        spread[np.ptp(self.values, axis=0) == 0] = 1
        standard = (self.values - centre) / spread
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        weights = (axes / np.sqrt(variances + ridge)) @ axes.T / spread[:, None]
        return LinearScores(weights, -centre @ weights)


def fit_flexible(values: Floats, labels: Ints, superclasses: Ints, seed: int) -> Blend:
    """Return each class's log likelihood, up to a constant for each event. See `fit_classifier`."""
    rng = np.random.default_rng(seed)
    moments = discriminant.moments(values, labels, len(superclasses))
    lda = fit_lda(moments)
    subsample = _subsample(values, labels, superclasses, fit_qda(moments)(values), rng)
    trees = _fit_trees(subsample, lda.weights[:, 1:], rng)
    layers = _fit_network(subsample, rng)
    # The trees and the network learn the subsample's class frequencies, which a likelihood must not hold.
    log_priors = np.log(np.bincount(subsample.labels, subsample.weights))
    intercepts = LDA_WEIGHT * lda.intercepts - (TREES_WEIGHT + NETWORK_WEIGHT) * log_priors
    return Blend((trees, layers, LinearScores(LDA_WEIGHT * lda.weights, intercepts)))


def _subsample(
    values: Floats, labels: Ints, superclasses: Ints, qda_scores: Floats, rng: np.random.Generator
) -> _Subsample:
    """Return each class's hardest events, and a random draw of the others that is weighted to stand for them.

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
    return _Subsample(values[rows], labels[rows], weights[rows] / weights[rows].mean(), class_count)


def _fit_trees(subsample: _Subsample, discriminants: Floats, rng: np.random.Generator) -> Trees:
    """Trees cut only along axes, so they are also given whitened channels and the linear discriminants."""
    width = subsample.values.shape[1]
    weights = np.hstack([np.eye(width), subsample.whitening(ridge=0.001).weights, discriminants])
    projection = LinearScores(np.ascontiguousarray(weights), np.zeros(weights.shape[1]))
    # With over two classes a round adds a tree for each, so there are fewer rounds with larger steps.
    multiclass = subsample.class_count > 2
    settings = {
        "objective": "multiclass" if multiclass else "binary",
        "num_class": subsample.class_count if multiclass else 1,
        "learning_rate": 0.2 if multiclass else 0.1,
        "max_depth": TREE_DEPTH,
        "num_leaves": 24,
        "min_data_in_leaf": 20,
        "lambda_l2": 0.1,
        "feature_fraction_bynode": 0.3,
        "max_bin": 127,
        "use_missing": False,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": int(rng.integers(2**31)),
        "verbosity": -1,
    }
    table = lightgbm.Dataset(projection(subsample.values), subsample.labels, weight=subsample.weights)
    booster = lightgbm.train(settings, table, BOOSTING_ROUNDS // 3 if multiclass else BOOSTING_ROUNDS)
    return _copy_trees(booster, projection, subsample.class_count)


def _copy_trees(booster: lightgbm.Booster, projection: LinearScores, class_count: int) -> Trees:
    """Return LightGBM's trees as full binary trees in plain arrays, with their weight in the blend."""
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    splits = 2**TREE_DEPTH - 1
    channels = np.zeros((len(roots), splits), np.int64)
    thresholds = np.zeros((len(roots), splits))
    leaves = np.zeros((len(roots), splits + 1))

    def copy(node: dict[str, Any], tree: int, place: int) -> None:
        """A leaf above the last level becomes a split with that same leaf on both sides."""
        if place >= splits:
            leaves[tree, place - splits] = node["leaf_value"]
            return
        channels[tree, place] = node.get("split_feature", 0)
        thresholds[tree, place] = node.get("threshold", 0)
        copy(node.get("left_child", node), tree, 2 * place + 1)
        copy(node.get("right_child", node), tree, 2 * place + 2)

    for tree, root in enumerate(roots):
        copy(root, tree, 0)
    # LightGBM's trees take the classes in turn, but with two classes they all score the second.
    columns = np.arange(len(roots)) % class_count if class_count > 2 else np.ones(len(roots), np.int64)
    return Trees(projection, class_count, channels, thresholds, (TREES_WEIGHT * leaves).round(6), columns)


def _fit_network(subsample: _Subsample, rng: np.random.Generator) -> Network:
    """The network learns on whitened values. The whitening is then multiplied into its first layer."""
    whitening = subsample.whitening(ridge=0.1)
    steps = max(10, min(MOST_STEPS, MOST_EPOCHS * len(subsample.labels) // network.BATCH))
    sizes = (*HIDDEN_LAYERS, subsample.class_count)
    layers = network.train(
        whitening(subsample.values), subsample.labels, subsample.weights, sizes, steps, rng
    )
    first, *middle, last = (LinearScores(*layer) for layer in layers)
    first = LinearScores(
        whitening.weights @ first.weights, whitening.intercepts @ first.weights + first.intercepts
    )
    last = LinearScores(NETWORK_WEIGHT * last.weights, NETWORK_WEIGHT * last.intercepts)
    return Network((first, *middle, last))
