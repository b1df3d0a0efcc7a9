import shlex
from dataclasses import replace

import numpy as np
import pytest
from cohorts import CHANNELS, events, table, write_rows, write_study
from sklearn.linear_model import Ridge

import cytorule
from cytorule import CytoruleError, patients
from cytorule.cli.options import names as split
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.model_file import dumps
from cytorule.numerics.roc import auc
from cytorule.patients import rules
from cytorule.patients.commands.fit import tables as fit_tables
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import measure
from cytorule.patients.methods import referenced
from cytorule.patients.methods.decision import Aim
from cytorule.patients.methods.training import Method, held_out, train
from cytorule.patients.validation import cross_validation as validation


def quick(source, positive="ill", **options):
    return patients.fit(source, positive=positive, permutations=19, **options)


@pytest.fixture(autouse=True)
def two_repeats(monkeypatch):
    monkeypatch.setattr(validation, "effort", lambda *_: (2, 19))


def test_the_default_on_the_leukaemia_test_set(data):
    old, new = (measure(data / f"patients/aml/{part}_98.csv") for part in ("train", "test"))
    rule, decision = train(Method(), old.values, Labels.of(old.roster, "aml"), 0)
    assert (decision.calls(rules.scores(rule, new.values)) != Labels.of(new.roster, "aml").y).sum() <= 2


@pytest.mark.parametrize("width", [3, 40])
def test_the_ridge_step_equals_scikit_learn(width):
    rng = np.random.default_rng(0)
    design, target, spread = rng.normal(size=(20, width)), np.arange(20) < 6, rng.uniform(0.5, 2, width)
    weights, intercept = referenced._balanced_ridge(design, target, spread)
    peer = Ridge(referenced.RIDGE).fit(design * spread, 2.0 * target - 1, np.where(target, 10 / 6, 10 / 14))
    np.testing.assert_allclose([*weights, intercept], [*(peer.coef_ * spread), peer.intercept_], atol=1e-10)


@pytest.mark.parametrize("width", [4, 30])
def test_each_control_is_seen_as_if_left_out(width):
    values = np.random.default_rng(0).normal(size=(12, width))
    z = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    rest = z[1:] - z[1:].mean(axis=0)
    step = z[0] - z[1:].mean(axis=0)
    np.testing.assert_allclose(referenced._left_out(z)[0], step / rest.std(axis=0, ddof=1))
    _, gain, r = referenced._residuals(z, np.ones(12, dtype=bool))
    penalty = 11 * referenced.SHRINKAGE
    np.testing.assert_allclose(
        r[0] / gain, penalty * np.linalg.solve(rest.T @ rest + penalty * np.eye(width), step)
    )


@pytest.mark.parametrize("each", [2, 3])
def test_a_few_controls_do_not_make_every_new_control_look_ill(each):
    rng, y, errors = np.random.default_rng(0), np.arange(2 * each + 40) % 2, []
    for _ in range(10):
        X, old = rng.normal(size=(len(y), 300)) + 4 * y[:, None] * (np.arange(300) < 60), np.arange(2 * each)
        rule, decision = train(Method(), X[old], Labels(("a", "b"), y[old], old), 0)
        errors.append(np.mean(decision.calls(rules.scores(rule, X[-40:])) != y[-40:]))
    assert np.mean(errors) < 0.05


def test_the_controls_are_the_tight_majority_whichever_class_is_positive():
    rng, y = np.random.default_rng(0), (np.arange(30) < 8).astype(int)
    X = rng.normal(size=(30, 10)) * (1 + 2 * y[:, None])
    assert (referenced.control_class(X, y, 1), referenced.control_class(X, 1 - y, 1)) == (0, 1)


def test_splits_and_shuffles_respect_subjects():
    rng = np.random.default_rng(0)
    replicated = Labels.of(table(rng, 12, replicates=3).roster, "ill")
    paired = Labels(("a", "b"), np.tile([0, 0, 1], 12), np.repeat(np.arange(12), 3))
    for labels in (replicated, paired):
        assert (np.ptp(labels.folds(5, rng).reshape(12, 3), axis=1) == 0).all()
    shuffled = replicated.shuffled(rng).y.reshape(12, 3)
    assert (np.ptp(shuffled, axis=1) == 0).all() and shuffled.sum() == 18
    assert (shuffled.ravel() != replicated.y).any()
    swapped = paired.shuffled(rng).y.reshape(12, 3)
    assert {tuple(row) for row in swapped} == {(0, 0, 1), (1, 1, 0)}


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_held_out_labels_and_cells_take_no_part_in_training(tmp_path, method):
    sheet = write_study(tmp_path, tubes=("A",))
    data = measure(sheet, transform="arcsinh:150")
    labels, rows = Labels.of(data.roster, "aml"), np.arange(8)
    before = held_out(Method(method), data, labels, rows, np.array([8, 9]))
    write_fcs(tmp_path / "S10A.fcs", CHANNELS, events(np.random.default_rng(9), blasts=0.9))
    flipped = replace(labels, y=np.append(labels.y[:8], 1 - labels.y[8:]))
    after = held_out(Method(method), measure(sheet, transform="arcsinh:150"), flipped, rows, np.array([8, 9]))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_noise_with_replicates_is_reported_as_noise():
    fits = [quick(table(np.random.default_rng(seed), 16, replicates=3, width=4)) for seed in range(20)]
    assert np.mean([fit.held_out.auc.value for fit in fits]) == pytest.approx(0.5, abs=0.08)
    assert sum(fit.permutations.signal for fit in fits) <= 3
    doubtful = next(fit for fit in fits if not fit.permutations.signal)
    assert doubtful.headline().startswith("There is no evidence")
    new = table(np.random.default_rng(0), 2, width=4)
    prediction = patients.predict(doubtful.model, new)
    assert "no better than chance" in prediction.attention()[0]
    assert all("no better than chance" in str(row) for row in prediction.rows()[1:])
    assert "Smaller panels" not in str(doubtful)


@pytest.mark.parametrize("replicates", [1, 2, 4])
def test_replicates_that_were_not_declared_are_kept_together(replicates):
    for seed in range(20):
        study = table(np.random.default_rng(seed), 16, replicates=replicates, shift=5)
        data = measure(replace(study, roster=replace(study.roster, subjects=study.roster.samples)))
        assert data.roster.subjects == tuple(np.repeat(study.roster.samples[::replicates], replicates))
        assert ("near copies" in str(data.notes)) == (replicates > 1)


def test_the_interval_of_an_auc_covers_it_even_near_one():
    rng = np.random.default_rng(0)
    y, truth = np.arange(20) < 8, 0.9615  # Φ(2.5 / √2)
    found = [validation.Estimate.area(auc(rng.normal(size=20) + 2.5 * y, y), 8, 12) for _ in range(400)]
    assert np.mean([e.lower <= truth <= e.upper for e in found]) >= 0.93
    assert 0.6 < validation.Estimate.area(1.0, 8, 12).lower < 0.9


def test_probabilities_and_aims_hold_on_new_subjects():
    rng, new = np.random.default_rng(0), table(np.random.default_rng(1), 1000, shift=1.5)
    ill, caught, stated = np.array(new.roster.labels) == "ill", [], []
    for _ in range(30):
        old = table(rng, 58, shift=1.5)
        rule, decision = train(
            Method(aim=Aim(min_sensitivity=0.9)), old.values, Labels.of(old.roster, "ill"), 0
        )
        scores = rules.scores(rule, new.values)
        caught.append(decision.calls(scores)[ill].mean())
        stated.append(decision.probabilities(scores)[:, 1])
    assert np.mean(caught) == pytest.approx(0.9, abs=0.03)
    p, truth = np.ravel(stated), np.tile(ill, 30)
    for band in (p < 0.2, (p > 0.4) & (p < 0.6), p > 0.8):
        assert p[band].mean() == pytest.approx(truth[band].mean(), abs=0.05)


def test_prevalence_shifts_the_odds_and_costs_the_cutoff():
    study = table(np.random.default_rng(0), 20, shift=3)
    plain, aimed = quick(study), quick(study, prevalence=0.1, costs={"ILL": 4})
    p, q = (np.array([c.probability for c in patients.predict(f.model, study).calls]) for f in (plain, aimed))
    np.testing.assert_allclose(q / (1 - q), p / (1 - p) / 9)
    assert [call.call == "ill" for call in patients.predict(aimed.model, study).calls] == list(q > 0.2)
    assert "Positive predictive value" in str(aimed)


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_three_diagnoses_and_their_smallest_panel(method):
    classes = ("healthy", "all", "aml")
    result = quick(table(np.random.default_rng(0), 36, shift=8, classes=classes), None, method=method)
    assert result.held_out.auc.value > 0.97 and result.permutations.signal
    assert set(result.summary()["panel"]["markers"]) == {"f0", "f1"}
    new = table(np.random.default_rng(1), 30, shift=8, classes=classes)
    assert tuple(call.call for call in patients.predict(result.model, new).calls) == new.roster.labels


def test_the_spelling_of_labels_changes_nothing_when_none_is_positive():
    found = []
    for healthy in ("healthy", "normal"):
        study = table(np.random.default_rng(0), 21, shift=2, classes=(healthy, "aml", "lymphoma"))
        study.values[::3] /= 3
        found.append(quick(study, None).summary())
    for figure in ("auc", "error", "brier"):
        assert found[0]["held_out"][figure] == pytest.approx(found[1]["held_out"][figure])
    assert found[0]["permutation"] == found[1]["permutation"]
    assert found[1]["positive"] is None and "sensitivity" not in found[1]["held_out"]


@pytest.mark.parametrize("aim", [{"prevalence": 0.02}, {"costs": {"ill": 20}}, {"min_sensitivity": 0.8}])
def test_a_stated_aim_is_judged_class_by_class(aim):
    study = table(np.random.default_rng(0), 40, shift=2)
    study.values[1::2, 1:4] += 1.5
    result = quick(study, **aim)
    assert "subjects with sensitivity (ill) " in result.headline() and "wrong" not in result.headline()
    whole, small = result.panel.steps[0], result.panel.steps[result.panel.chosen]
    assert all(small.rates[title] >= rate - 0.01 for title, rate in whole.rates.items())
    assert "99.9999" not in str(result) and len(result.figures()["panel"].axes) == 3


def test_predictive_values_follow_bayes_rule_to_the_ends():
    half, whole, none = (validation.Estimate(*v) for v in ((0.5, 0.2, 0.8), (1, 0.9, 1), (0, 0, 0.1)))
    positive, negative = fit_tables._predictive_values(half, whole, 0.02).values()
    assert (positive.value, positive.upper, negative.value) == (1, 1, pytest.approx(0.98 / 0.99))
    assert list(fit_tables._predictive_values(none, whole, 0.02)) == ["Negative predictive value"]


def refitted(source, panel):
    """Return the tubes and markers that a panel's printed options give on the command line."""
    words = shlex.split(panel.options)
    data = measure(
        source, **{key[2:]: split(text) for key, text in zip(words[::2], words[1::2], strict=True)}
    )
    return {(feature.tube, marker) for feature in data.features for marker in feature.markers}


@pytest.mark.parametrize(
    "names",
    [
        ("Q1: CD4- , CD8+ | Freq. (%)", "Q1: CD4-", 'Q3: "CD4+",CD8-, $x', "Q2: CD4+ , CD8+"),
        ("T1_CD3_mean", "T1_CD4_mean", "T,2_CD3_mean", "T,2_CD4_mean"),
    ],
)
@pytest.mark.parametrize("kept", [[1, 0, 0, 1], [0, 1, 1, 0], [0, 0, 1, 1]])
def test_the_printed_options_give_a_tables_panel(names, kept):
    study = replace(table(np.random.default_rng(0), 8, width=4), names=names)
    panel = replace(quick(study).panel, kept=np.array(kept, dtype=bool))
    assert refitted(study, panel) == {panel.markers[j] for j in np.flatnonzero(kept)}


def test_the_printed_options_give_a_sheets_panel(tmp_path):
    sheet = write_study(tmp_path, subjects=6)
    for path in tmp_path.glob("*.fcs"):
        write_fcs(path, [Channel("FL1-A", "CD3, CD19"), *CHANNELS[1:]], np.array(cytorule.read(path).values))
    panel = replace(quick(sheet, "aml", features="mean").panel, kept=np.array([1, 1, 0, 0, 1, 1], dtype=bool))
    assert refitted(sheet, panel) == {("A", "CD3, CD19"), ("A", "CD16"), ("B", "CD16"), ("B", "CD34")}
    named = measure(sheet, features="mean", tubes="A,B", channels="CD16,tube b:cd34").names
    assert named == ("A_CD16_mean", "B_CD16_mean", "B_CD34_mean")


def test_an_aim_for_one_of_three_classes_must_name_it():
    with pytest.raises(CytoruleError, match="Name it with --positive"):
        quick(table(np.random.default_rng(0), 12, classes=("a", "b", "c")), None, prevalence=0.1)


def test_tubes_of_a_table_can_be_chosen():
    names = tuple(f"Tube{tube}_{marker}_mean" for tube in (1, 2) for marker in ("CD3", "CD4"))
    study = replace(table(np.random.default_rng(0), 8, width=4), names=names)
    assert measure(study, tubes=["2"], channels=["cd4"]).names == ("Tube2_CD4_mean",)


def test_a_fit_to_files_drops_the_idle_tube_and_notices_the_dates(cli, tmp_path, monkeypatch):
    dates = [f"{number + 1:02}-{('JAN', 'JUN')[number % 2]}-2020" for number in range(14)]
    sheet = write_study(tmp_path, subjects=14, dates=dates)
    found = cli("patients", "fit", sheet, "--positive", "AML", "--out", tmp_path / "out", "--json").json
    assert found["held_out"]["auc"] == 1 and found["panel"]["markers"] == ["CD34 (tube B)"]
    assert [c["name"] for c in found["confounders"] if c["serious"]] == ["order of dates"]
    saved = (tmp_path / "out/model.json").read_bytes()
    assert found["panel"]["options"] == '--tubes "B" --channels "CD34"'
    (tube,) = quick(sheet, "aml", tubes=["tube b"], channels=["CD34"]).model.tubes
    assert (tube.name, tube.markers) == ("B", ("CD34",))
    assert b"JUN" not in saved and str(tmp_path).encode() not in saved
    monkeypatch.setenv("CYTORULE_THREADS", "3")
    assert dumps(quick(sheet, "aml").model) == saved == dumps(cytorule.load(tmp_path / "out/model.json"))


def test_a_batch_effect_passing_for_disease_is_exposed():
    rng = np.random.default_rng(0)
    late = (np.arange(60) % 2 == 1) ^ (np.arange(60) < 8)
    study = table(rng, 60, batches=tuple(np.where(late, "late", "early").tolist()))
    study.values[:] += 3 * late[:, None]
    result = quick(study)
    assert result.held_out.auc.value > 0.75 > result.across_batches.auc.value
    assert "may reflect the batch" in result.headline()
    assert any("a batch that it has not seen" in note for note in result.attention())


def test_a_small_population_inside_every_channels_range_is_seen(tmp_path):
    rng, rows = np.random.default_rng(0), [("file", "sample", "label")]
    for number in range(20):
        cells = rng.normal(size=(6000, 3)) + 6 * (rng.random((6000, 1)) < rng.uniform(0.3, 0.7))
        cells[: 30 * (number % 2)] = rng.normal([0, 6, 0], 1, (30 * (number % 2), 3))
        write_fcs(tmp_path / f"{number}.fcs", CHANNELS, cells + rng.normal(0, 0.3, 3))
        rows.append((f"{number}.fcs", number, ("healthy", "ill")[number % 2]))
    sheet = write_rows(tmp_path / "sheet.csv", rows)
    result = quick(sheet, transform="none", features="mean,sd,rare")
    assert result.held_out.auc.value > 0.95 > 0.8 > quick(sheet, method="lasso").held_out.auc.value
    assert patients.predict(result.model, sheet).calls[1].reasons[0].marker == "unusual cells"


def test_faulty_training_samples_are_left_out_by_name(tmp_path):
    sheet = write_study(tmp_path, tubes=("A",))
    write_fcs(tmp_path / "S1A.fcs", CHANNELS, events(np.random.default_rng(5)) * [1, 0, 1])
    write_fcs(tmp_path / "S2A.fcs", CHANNELS, events(np.random.default_rng(6), count=3))
    data = measure(sheet, features="mean")
    assert len(data.values) == 10 and {"S1", "S2"}.isdisjoint(data.roster.samples)
    assert "S1: CD16 (tube A) is dead" in data.notes[0] and "S2: only 3" in data.notes[1]


@pytest.mark.parametrize(
    ("subjects", "options", "message"),
    [
        (1, {}, "at least two classes"),
        (3, {}, "Only one subject is labelled 'ill'"),
        (8, {"positive": "il"}, "Did you mean ill"),
        (8, {"positive": None}, "--positive"),
        (8, {"min_sensitivity": 0.95}, "at least 19 ill subjects.*up to 80%"),
        (8, {"costs": {"sick": 2}}, "no label 'sick'"),
        (8, {"method": "auto", "select": "bic"}, "belong to --method lasso"),
        (8, {"alpha": 0}, "--alpha"),
        (8, {"features": "means"}, "Did you mean mean"),
        (8, {"tubes": ["2"]}, "no tube '2'"),
        (8, {"transform": "log"}, "holds no events"),
    ],
)
def test_refusals(subjects, options, message):
    with pytest.raises(CytoruleError, match=message):
        quick(table(np.random.default_rng(0), subjects), **options)
