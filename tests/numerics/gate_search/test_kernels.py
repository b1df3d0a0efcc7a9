import numpy as np
import pytest

from cytorule.numerics.gate_search import kernels


def test_the_descent_ends_where_a_general_optimiser_does():
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    Z, pairs = rng.normal(size=(3, 500)), np.array([[0, 1], [2, 1]])
    stakes = np.where(np.minimum(Z[0] + Z[1], 1 - Z[2]) + 0.5 * rng.normal(size=500) > 0, 1.0, -2.0)

    def objective(flat):
        lines = flat.reshape(2, 3)
        margins = np.einsum("sk,ske->se", lines[:, :2], Z[pairs]) + lines[:, 2:]
        kept = 1 / (1 + np.sqrt(np.exp(-2 * margins).sum(axis=0)))
        right = np.where(stakes > 0, kept, 1 - kept)
        return 2 * abs(stakes) @ (1 - np.sqrt(right)) + 0.1 * (lines[:, :2] ** 2).sum() / 2

    lines = np.array([[1.0, 0, 0], [-1, 0, 0]])
    best = minimize(objective, lines.flatten()).fun
    reached = kernels.descend(Z, stakes, pairs, lines, 0.1, 1.0, 1e-9, 100)
    assert reached == pytest.approx(objective(lines.ravel()), rel=1e-9)
    assert reached == pytest.approx(best, rel=1e-5)
