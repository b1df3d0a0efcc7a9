"""The saved form of the flexible method, against its definition in plain NumPy."""

import numpy as np
import pytest
from msgspec.structs import asdict

from cytorule.classifiers.scores import Flexible, LinearScores


def made_up(width=5, classes=3, hidden=(7, 6), trees=9, depth=4):
    rng = np.random.default_rng(0)

    def linear(inputs, outputs):
        return LinearScores(rng.normal(size=(inputs, outputs)), rng.normal(size=outputs))

    return Flexible(
        centre=rng.normal(size=width),
        scale=rng.uniform(0.5, 2, width),
        directions=rng.normal(size=(width, 3)),
        features=rng.integers(width + 3, size=(trees, depth)),
        thresholds=rng.normal(size=(trees, depth)),
        leaves=rng.normal(size=(trees, 2**depth, classes - 1)),
        layers=tuple(map(linear, (width, *hidden), (*hidden, classes - 1))),
        linear=linear(width, classes - 1),
    )


def by_definition(model, X):
    z = (X - model.centre) * model.scale
    bits = np.hstack([z, z @ model.directions])[:, model.features] > model.thresholds
    reached = bits @ 2 ** np.arange(bits.shape[2])
    trees = model.leaves[np.arange(len(model.leaves)), reached].sum(axis=1)
    hidden = z
    for layer in model.layers[:-1]:
        hidden = np.maximum(layer(hidden), 0)
    return np.column_stack([np.zeros(len(X)), trees + model.layers[-1](hidden) + model.linear(z)])


SHAPES = [(1, 2, ()), (12, 2, (48, 24)), (5, 3, (7,)), (6, 17, (5, 9, 3)), (40, 35, (48, 24))]


@pytest.mark.parametrize("depth", [4, 6, 7])
@pytest.mark.parametrize(("width", "classes", "hidden"), SHAPES)
def test_scores_follow_the_definition_in_any_block(width, classes, hidden, depth):
    model, X = (
        made_up(width, classes, hidden, depth=depth),
        np.random.default_rng(1).normal(size=(333, width)),
    )
    expected = by_definition(model, X)
    assert model(X) == pytest.approx(expected, abs=1e-5 * np.abs(expected).max())
    pieces = np.concatenate([model(part) for part in np.split(X, [0, 1, 18, 82, 147])])
    assert np.array_equal(pieces, model(X))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_an_unusable_event_gets_no_finite_score_and_disturbs_no_other(bad):
    model, X = made_up(), np.random.default_rng(1).normal(size=(100, 5))
    expected = model(X)
    X[7, 2] = bad
    found = model(X)
    assert not np.isfinite(found[7, 1:]).any()
    assert np.array_equal(np.delete(found, 7, axis=0), np.delete(expected, 7, axis=0))


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("centre", lambda centre: centre[1:]),
        ("scale", lambda scale: scale[1:]),
        ("directions", lambda directions: directions[1:]),
        ("features", lambda features: features + 1),
        ("features", lambda features: features - 1),
        ("thresholds", lambda thresholds: thresholds[:, 1:]),
        ("leaves", lambda leaves: leaves[:, 1:]),
        ("leaves", lambda leaves: leaves * 1e50),
        ("layers", lambda layers: layers[1:]),
        ("layers", lambda layers: layers[:-1]),
        ("layers", lambda layers: ()),
    ],
)
def test_a_damaged_classifier_never_reaches_the_kernel(field, damage):
    fields = asdict(made_up())
    with pytest.raises(ValueError, match=r"shape|channel|precision|layers"):
        Flexible(**fields | {field: damage(fields[field])})
