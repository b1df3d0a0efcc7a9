import numpy as np
import pandas as pd
import pytest
from cohorts import table
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytorule import patients
from cytorule.estimators import PatientClassifier


@parametrize_with_checks([PatientClassifier(), PatientClassifier("lasso")])
def test_the_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_it_is_the_commands_classifier(method):
    study = table(np.random.default_rng(0), 10, shift=2, replicates=2, width=3)
    model = patients.fit(study, positive="ill", method=method, permutations=19).model
    fitted = PatientClassifier(method).fit(
        study.values, np.equal(study.roster.labels, "ill"), study.roster.subjects
    )
    expected = [call.probability for call in patients.predict(model, study).calls]
    np.testing.assert_allclose(fitted.predict_proba(study.values)[:, 1], expected)


def test_a_grid_search_over_a_pipeline_with_feature_names():
    study = table(np.random.default_rng(0), 30, shift=5)
    frame = pd.DataFrame(study.values, columns=study.names)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), PatientClassifier())
    search = GridSearchCV(pipeline, {"patientclassifier__method": ["auto", "lasso"]}, cv=3, scoring="roc_auc")
    assert search.fit(frame, study.roster.labels).best_score_ > 0.95
    assert tuple(search.best_estimator_[-1].feature_names_in_) == study.names


def test_the_spelling_of_labels_changes_nothing():
    rng, ill = np.random.default_rng(0), np.arange(24) % 2 == 1
    X = rng.normal(size=(24, 10)) * (1 + 2 * ill[:, None])
    expected = PatientClassifier().fit(X, ill).predict_proba(X)[:, 1]
    for case, column in (("aml", 0), ("tumour", 1)):
        fitted = PatientClassifier().fit(X, np.where(ill, case, "normal"))
        np.testing.assert_allclose(fitted.predict_proba(X)[:, column], expected, atol=1e-6)


@pytest.mark.parametrize("setting", [{"select": "bic"}, {"alpha": 0.5}])
def test_a_setting_of_the_lasso_implies_it(setting):
    study = table(np.random.default_rng(0), 20, shift=2)
    fits = [
        PatientClassifier(name, **setting).fit(study.values, study.roster.labels)
        for name in ("auto", "lasso")
    ]
    np.testing.assert_array_equal(*(fitted.predict_proba(study.values) for fitted in fits))
