import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.datasets import load_iris

import cytorule
from cytorule.cells.commands.fit.discriminant_tables import discriminant_tables
from cytorule.cells.commands.fit.logistic_tables import logistic_tables
from cytorule.cells.targets import Target
from cytorule.labelled.events import Events
from cytorule.numerics.discriminant import linear, moments

X, y = load_iris(return_X_y=True)
NAMES = ["setosa", "versicolor", "virginica"]


def columns(table):
    return dict(zip(table.columns, map(list, zip(*table.rows, strict=True)), strict=True))


def tables(method, values, labels, names, wanted, *, groups=None, **options):
    """The published values are on the training rows, so those stand in for the held-out ones."""
    events, channels = Events.from_arrays(values, labels, tuple(names)), "abcd"[: values.shape[1]]
    target = Target(np.array(wanted), **options)
    groups = groups or moments(values, labels, len(names))
    fit = linear(groups)
    found = []
    if method != "logistic":
        logs = values @ fit.coefficients.T + fit.intercepts
        found += discriminant_tables(events, target, channels, groups, logs)
    if method != "lda":
        found += logistic_tables(events, target.wanted, channels, values[:, 0])
    assert all(str(table) for table in found)
    return {table.key: columns(table) for table in found}


def tables_of_pair(method, values, wanted, **options):
    return tables(method, values[50:], y[50:] - 1, NAMES[1:], wanted, **options)


def test_two_group_discriminant():
    found = tables_of_pair("lda", X, [True, False])
    published = [16.663085, 3.556303, 5.578621, -6.970128, -12.386041]
    assert found["discriminant"]["Coefficient"] == pytest.approx(published, abs=1e-6)
    spread = np.sqrt((X[50:100].var(axis=0, ddof=1) + X[100:].var(axis=0, ddof=1)) / 2)
    assert found["discriminant"]["Standardised"][1:] == pytest.approx(published[1:] * spread, abs=1e-6)
    assert found["distances"]["D²"] == pytest.approx([14.218886])
    row = {
        name: dict(zip(found["cutoffs"]["Set for"], cells, strict=True))
        for name, cells in found["cutoffs"].items()
    }
    assert row["Leak in theory"]["equal priors"] == pytest.approx(0.029688, abs=1e-6)
    assert row["Yield in theory"]["equal priors"] == pytest.approx(1 - 0.029688, abs=1e-6)
    assert (row["Yield observed"]["equal priors"], row["Leaked cells"]["equal priors"]) == (0.96, "1 of 50")
    assert row["Leak in theory"]["0.1% leak"] == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("prior", "cost", "wrong"), [(1 / 2, 1, (2, 1)), (5 / 6, 1, (1, 5)), (5 / 6, 10, (3, 0))]
)
def test_priors_and_costs_move_the_calls(prior, cost, wrong):
    options = {"priors": np.array([prior, 1 - prior]), "costs": np.array([1.0, cost])}
    calls = tables_of_pair("lda", X, [True, False], **options)["calls"]
    assert (calls["Called virginica"][0], calls["Called versicolor"][1]) == wrong


def test_theory_at_the_papers_frequencies():
    groups = moments(X[50:], y[50:] - 1, 2)
    counts = np.array([500, 100])
    groups = type(groups)(counts, groups.means, groups.scatters * 598 / 98)  # the same pooled covariance
    found = tables_of_pair("lda", X, [True, False], groups=groups)["cutoffs"]
    figures = zip(
        found["Cutoff"], 1 - np.array(found["Yield in theory"]), found["Leak in theory"], strict=True
    )
    rows = dict(zip(found["Set for"], figures, strict=True))
    assert rows["frequency priors"] == pytest.approx((-1.609438, 0.010383, 0.072340), abs=1e-6)
    assert rows["frequency priors, 10:1 cost"] == pytest.approx((0.693147, 0.044417, 0.019263), abs=1e-6)


def test_classification_function_of_setosa():
    found = tables("auto", X, y, NAMES, [True, True, False])
    published = [-85.209858, 23.544167, 23.587870, -16.430639, -17.398411]
    assert found["functions"]["setosa"] == pytest.approx(published, abs=1e-6)
    assert set(found["logistic"]["Event"]) == {"setosa", "versicolor"}
    assert set(found["logistic"]["p"]) == {None}  # setosa is separated, and Wald's test would mislead


def test_logistic_table_equals_r():
    found = tables_of_pair("logistic", X[:, :2], [False, True])
    assert found["logistic"]["Estimate"] == pytest.approx([-13.04603, 1.90238, 0.40466], abs=1e-5)
    assert found["logistic"]["SE"] == pytest.approx([3.0974, 0.5169, 0.8628], abs=1e-4)
    figures = [cells[0] for cells in found["logistic_fit"].values()]
    assert figures[:5] == pytest.approx([100, 138.6294, 110.3257, 28.3037, 2], abs=1e-4)
    pairs = [
        found["pairs"][name][1] for name in ("Concordant", "Discordant", "Tied", "AUC", "Gamma", "Tau-a")
    ]
    assert pairs == pytest.approx([1972 / 2500, 513 / 2500, 15 / 2500, 0.7918, 1459 / 2485, 1459 / 4950])


def test_the_table_of_a_fit_equals_statsmodels_on_the_same_cells():
    rng = np.random.default_rng(0)
    good = rng.random(600) < 0.8
    values = rng.normal(size=(600, 3)) + good[:, None] * [1, 0.5, 0]
    labels = np.where(good, "normal", "tumour")
    fit = cytorule.cells.fit(data=values, label=labels, keep="normal", method="logistic", transform="none")
    ours = columns(next(table for table in fit.tables() if table.key == "logistic"))
    theirs = sm.Logit(good, sm.add_constant(values)).fit(disp=False)
    found = np.array([ours[name] for name in ("Estimate", "SE", "p", "Lower 95%", "Upper 95%")])
    assert found == pytest.approx(
        np.vstack([theirs.params, theirs.bse, theirs.pvalues, theirs.conf_int().T]), abs=1e-6
    )
