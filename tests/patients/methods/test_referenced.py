from dataclasses import replace

import numpy as np
import pytest
from cohorts import table

from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import measure
from cytorule.patients.methods import referenced
from cytorule.patients.methods.method import Method


def test_the_default_on_the_leukaemia_test_set(data):
    old, new = (measure(data / f"patients/aml/{part}_98.csv") for part in ("train", "test"))
    rule, decision = Method().fit(old.values, Labels.of(old.roster, "aml"), 0)
    assert (
        decision.calls(rules.scores(rule, new.values)) != Labels.of(new.roster, "aml").class_of
    ).sum() <= 2


@pytest.mark.parametrize("width", [4, 30])
def test_each_control_is_seen_as_if_left_out(width):
    values = np.random.default_rng(0).normal(size=(12, width))
    z = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    rest = z[1:] - z[1:].mean(axis=0)
    step = z[0] - z[1:].mean(axis=0)
    left_out = z.copy()
    referenced.leave_each_out(left_out, np.ones(12, dtype=bool))
    np.testing.assert_allclose(left_out[0], step / rest.std(axis=0, ddof=1))
    residuals = referenced.fit_residuals(z, np.ones(12, dtype=bool))
    penalty = 11 * referenced.SHRINKAGE
    np.testing.assert_allclose(
        residuals.values[0] / residuals.gain,
        penalty * np.linalg.solve(rest.T @ rest + penalty * np.eye(width), step),
    )


@pytest.mark.parametrize("each", [2, 3])
def test_a_few_controls_do_not_make_every_new_control_look_ill(each):
    rng, y, errors = np.random.default_rng(0), np.arange(2 * each + 40) % 2, []
    for _ in range(10):
        X, old = rng.normal(size=(len(y), 300)) + 4 * y[:, None] * (np.arange(300) < 60), np.arange(2 * each)
        rule, decision = Method().fit(X[old], Labels(("a", "b"), y[old], old), 0)
        errors.append(np.mean(decision.calls(rules.scores(rule, X[-40:])) != y[-40:]))
    assert np.mean(errors) < 0.05


def test_the_controls_are_the_tight_majority_whichever_class_is_positive():
    rng, y = np.random.default_rng(0), (np.arange(30) < 8).astype(int)
    X = rng.normal(size=(30, 10)) * (1 + 2 * y[:, None])
    for class_of, expected in ((y, 0), (1 - y, 1)):
        assert referenced.control_class(X, Labels(("a", "b"), class_of, np.arange(30))) == expected


def test_a_wide_panel_is_measured_against_as_many_controls_as_a_model_can_hold(monkeypatch):
    monkeypatch.setattr(referenced, "MOST_BASIS_NUMBERS", 2000)
    rng, y = np.random.default_rng(0), (np.arange(300) % 4 == 0).astype(int)
    X = rng.normal(size=(300, 100)) + 2 * y[:, None] * (np.arange(100) < 10)
    rule, decision = Method().fit(X[:100], Labels(("a", "b"), y[:100], np.arange(100)), 0)
    assert rule.basis.size == 2000
    assert np.mean(decision.calls(rules.scores(rule, X[100:])) != y[100:]) < 0.03


def test_a_feature_that_is_zero_in_every_control_counts_for_much_but_not_for_everything():
    values = np.random.default_rng(0).normal(size=(40, 3))
    ill = np.arange(40) % 2
    values[:, 0] = ill
    rule = referenced.fit_referenced(values, Labels(("a", "b"), ill, np.arange(40)))
    assert 25 < rule.gain[0] < 65  # the z-score of a case


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        (6, [0.57386, 0.747406, 0.420916, 0.324341]),
        (14, [0.376732, 0.629483, 0.427207, 0.337052]),
        (40, [0.038527, 0.927148, 0.074449, 0.012692]),
    ],
)
def test_the_method_gives_the_probabilities_of_the_first_release(subjects, expected):
    """The published accuracy rests on the method's constants together. Measure it again before changing these."""
    study, new = (
        table(np.random.default_rng(0), subjects, shift=2),
        table(np.random.default_rng(1), 4, shift=2),
    )
    # That release numbered subjects alphabetically, and the numbers decide the inner folds.
    alphabetical = np.unique(study.roster.subjects, return_inverse=True)[1]
    labels = replace(Labels.of(study.roster, "ill"), subject_of=alphabetical)
    rule, decision = Method().fit(study.values, labels, 0)
    np.testing.assert_allclose(
        decision.probabilities(rules.scores(rule, new.values))[:, 1], expected, atol=1e-5
    )
