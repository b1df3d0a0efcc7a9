"""The flexible method: a blend of boosted trees, a small neural network and the linear discriminant.

LightGBM fits the trees, which are copied into plain arrays, so that a saved rule does not need it. The trees
and the network see one weighted draw of the events, which bounds the time at any size.
"""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.classifiers.scores import Blend, Gaussians, LinearScores, Network, Trees
from cytorule.labelled.events import Events
from cytorule.numerics import network

MOST_CELLS = 16_000  # in the draw, shared among the classes
TREES, NETWORK, LINE = 0.5, 0.45, 0.05  # shares of the blend; the line steadies it on other samples
ROUNDS, DEPTH = 150, 5
HIDDEN = (48, 24)
STEPS, PASSES = 700, 60  # the network stops at whichever comes first


@dataclass(frozen=True)
class _Draw:
    values: Floats
    labels: Ints
    weights: Floats
    classes: int

    def standardiser(self, ridge: float) -> LinearScores:
        """Return the map to uncorrelated channels of unit variance, damped by `ridge` where they are alike."""
        centre, spread = self.values.mean(axis=0), self.values.std(axis=0)
        spread[np.ptp(self.values, axis=0) == 0] = 1
        standard = (self.values - centre) / spread
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        weights = (axes / np.sqrt(variances + ridge)) @ axes.T / spread[:, None]
        return LinearScores(weights, -centre @ weights)


def fit_blend(events: Events, line: LinearScores, pilot: Gaussians, seed: int) -> Blend:
    """Return each class's log likelihood, up to a constant for each event, given both discriminants."""
    rng = np.random.default_rng(seed)
    draw = _draw(events, pilot(events.values), rng)
    priors = np.log(np.bincount(draw.labels, draw.weights))  # which the trees and the network have learnt
    plain = LinearScores(LINE * line.weights, LINE * line.intercepts - (TREES + NETWORK) * priors)
    return Blend((_trees(draw, line.weights[:, 1:], rng), _network(draw, rng), plain))


def _draw(events: Events, logs: Floats, rng: np.random.Generator) -> _Draw:
    """Of a large class, take the cells that look most like the other side, and a weighted few of the rest.

    Classes then weigh as the square root of their size, so that a rare one counts without its few cells
    drowning out everything else.
    """
    odds = logs[:, events.wanted].max(axis=1) - logs[:, ~events.wanted].max(axis=1)
    half = max(500, MOST_CELLS // len(events.classes) // 2)
    weights = np.zeros(len(events))
    for label, wanted in enumerate(events.wanted):
        rows = np.flatnonzero(events.labels == label)
        hard, easy = np.split(rows[np.argsort(odds[rows] if wanted else -odds[rows], kind="stable")], [half])
        drawn = rng.choice(easy, min(half, len(easy)), replace=False)
        weights[hard] = len(rows) ** -0.5
        weights[drawn] = len(rows) ** -0.5 * len(easy) / max(1, len(drawn))
    rows = np.flatnonzero(weights)
    return _Draw(
        events.values[rows], events.labels[rows], weights[rows] / weights[rows].mean(), len(events.classes)
    )


def _trees(draw: _Draw, discriminants: Floats, rng: np.random.Generator) -> Trees:
    """Trees cut along axes, so they are also given decorrelated channels and the linear discriminants."""
    width = draw.values.shape[1]
    weights = np.hstack([np.eye(width), draw.standardiser(0.001).weights, discriminants])
    projection = LinearScores(np.ascontiguousarray(weights), np.zeros(weights.shape[1]))
    many = draw.classes > 2  # each class then has its own trees, so there are fewer and bolder rounds
    settings = {
        "objective": "multiclass" if many else "binary",
        "num_class": draw.classes if many else 1,
        "learning_rate": 0.2 if many else 0.1,
        "max_depth": DEPTH,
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
    table = lightgbm.Dataset(projection(draw.values), draw.labels, weight=draw.weights)
    booster = lightgbm.train(settings, table, ROUNDS // 3 if many else ROUNDS)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    inner = 2**DEPTH - 1
    channels, values = np.zeros((len(roots), inner), np.int64), np.zeros((len(roots), 2 * inner + 1))
    for root, *rows in zip(roots, channels, values, strict=True):
        _fill(root, 0, *rows)
    columns = np.arange(len(roots)) % draw.classes if many else np.ones(len(roots), np.int64)
    return Trees(
        projection,
        draw.classes,
        channels,
        values[:, :inner].copy(),
        (TREES * values[:, inner:]).round(6),
        columns,
    )


def _fill(node: dict[str, Any], place: int, channels: Ints, values: Floats) -> None:
    """Write thresholds, then leaves, into a full tree. An early leaf is repeated all the way down."""
    if place >= len(channels):
        values[place] = node["leaf_value"]
        return
    channels[place], values[place] = node.get("split_feature", 0), node.get("threshold", 0)
    _fill(node.get("left_child", node), 2 * place + 1, channels, values)
    _fill(node.get("right_child", node), 2 * place + 2, channels, values)


def _network(draw: _Draw, rng: np.random.Generator) -> Network:
    standardiser = draw.standardiser(0.1)
    steps = max(10, min(STEPS, PASSES * len(draw.labels) // network.BATCH))
    sizes = (*HIDDEN, draw.classes)
    layers = network.train(standardiser(draw.values), draw.labels, draw.weights, sizes, steps, rng)
    first, *middle, last = (LinearScores(*layer) for layer in layers)
    first = LinearScores(
        standardiser.weights @ first.weights, standardiser.intercepts @ first.weights + first.intercepts
    )
    return Network((first, *middle, LinearScores(NETWORK * last.weights, NETWORK * last.intercepts)))
