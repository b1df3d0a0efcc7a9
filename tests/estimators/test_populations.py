import numpy as np
import pandas as pd
from gated_samples import MARKERS, SHARES, sample
from sklearn.utils.estimator_checks import check_estimator

from cytorule.estimators import PopulationClassifier


def test_it_keeps_scikit_learns_contract():
    check_estimator(PopulationClassifier(method="lda"), on_skip=None)


def test_each_sample_is_adapted_to_by_itself():
    train = pd.concat([sample(0), sample(1)])
    classifier = PopulationClassifier(method="lda")
    classifier.fit(np.arcsinh(train[MARKERS] / 100), train.label, groups=np.repeat([0, 1], 1500))
    new = pd.concat([sample(2), sample(3, SHARES | {"new": 0.1})])
    groups = np.repeat(["a", "b"], 1500)
    values = np.arcsinh(new[MARKERS] / 100) + 1.5 * (groups == "a")[:, None]
    known = (new.label != "new").to_numpy()
    assert (classifier.predict(values, groups) == new.label)[known].mean() > 0.99
    assert (classifier.unassigned(values, groups) != known).mean() > 0.98
    assert (classifier.set_params(adapt=False).predict(values) == new.label)[known].mean() < 0.99


def test_one_wild_value_spoils_neither_a_fit_nor_a_sample():
    train, new = sample(0), sample(1, SHARES | {"new": 0.1})
    values, new_values = (np.arcsinh(each[MARKERS].to_numpy() / 100) for each in (train, new))
    new_values[0, 0] = -3e38
    unassigned = PopulationClassifier(method="lda").fit(values, train.label).unassigned(new_values)
    assert unassigned[0] and (unassigned == (new.label == "new")).mean() > 0.98
    values[0, 0] = 1e30
    assert (PopulationClassifier().fit(values, train.label).predict(values) == train.label).mean() > 0.9
