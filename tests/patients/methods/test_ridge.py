import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from cytorule.patients.methods.ridge import RIDGE, KernelRidge, balanced_ridge


@pytest.mark.parametrize("width", [3, 40])
def test_the_ridge_step_equals_scikit_learn(width):
    rng = np.random.default_rng(0)
    design, target, spread = rng.normal(size=(20, width)), np.arange(20) < 6, rng.uniform(0.5, 2, width)
    weights, intercept = balanced_ridge(design, target, spread**2)
    peer = Ridge(RIDGE).fit(design * spread, 2.0 * target - 1, np.where(target, 10 / 6, 10 / 14))
    np.testing.assert_allclose([*weights, intercept], [*(peer.coef_ * spread), peer.intercept_], atol=1e-10)


def test_the_evidence_is_the_ratio_of_normal_densities_integrated_over_the_noise():
    rng, target = np.random.default_rng(0), np.arange(10) % 2 == 1
    design, extra = rng.normal(size=(10, 30)) / 5 + 0.1 * target[:, None], rng.normal(size=10) + target
    contrasts = np.linalg.svd(np.ones((1, 10)))[2][1:]  # which leave out the intercept

    def log_density(gram):
        covariance = contrasts @ (gram + RIDGE * np.eye(10)) @ contrasts.T
        labels = contrasts @ (2.0 * target - 1)
        scales = np.exp(np.linspace(-6, 6, 100))
        return np.logaddexp.reduce([multivariate_normal.logpdf(labels, cov=s * covariance) for s in scales])

    gram = design @ design.T
    ridge = KernelRidge(gram, target)
    assert ridge.log_evidence() == pytest.approx(log_density(gram) - log_density(0 * gram), abs=1e-6)
    gain = log_density(gram + np.outer(extra, extra)) - log_density(gram)
    assert ridge.log_evidence_for(extra[:, None]) == pytest.approx([gain], abs=1e-6)
