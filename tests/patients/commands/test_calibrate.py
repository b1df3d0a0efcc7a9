from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table, write_rows
from msgspec import structs
from sites import CHANNELS, Subjects, accuracy, is_stopped, trained

import cytorule
from cytorule import CytoruleError, patients
from cytorule.data.cohort import Roster
from cytorule.io.sheets.reader import read_cohort
from cytorule.preprocessing.scales import plain

GAINS = np.array([1.7, 0.6, 1, 1.4, 1])


def draw(controls, cases, seed):
    return Subjects.draw("diffuse", controls, cases, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    sheet = draw(15, 15, 0).sheet(tmp_path_factory.mktemp("home"))
    return trained(sheet)


@pytest.fixture(scope="module")
def table_model():
    return trained(draw(30, 30, 0).table())


def test_the_gains_of_files_are_found_and_undone(cli, model, tmp_path):
    new = draw(15, 15, 1)
    home, away = patients.predict(model, new.sheet(tmp_path / "home")), new.at(GAINS).sheet(tmp_path / "away")
    assert is_stopped(patients.predict(model, away)) and not is_stopped(home)

    controls = draw(10, 0, 2).at(GAINS).sheet(tmp_path)
    rows = [(path.name, name, "Control") for (name, _), path in controls.files.items()]
    sheet = write_rows(tmp_path / "local.csv", [("file", "sample", "label"), *rows])
    cytorule.save(model, tmp_path / "model.json")
    said = cli(
        "patients", "calibrate", tmp_path / "model.json", sheet, "--out", tmp_path / "out", "--json"
    ).json
    np.testing.assert_allclose(
        [each["gain"] * np.exp(each["offset"]) for each in said["channels"]], GAINS, rtol=0.15
    )
    assert "How this site differs" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    result = patients.predict(tmp_path / "out/model.json", away)
    assert not any(call.flags for call in result.calls)
    references = draw(2, 2, 3)
    here, there = references.at(GAINS).sheet(tmp_path / "here"), references.sheet(tmp_path / "there")
    exact = patients.predict(patients.calibrate(model, here, reference=there).model, away)
    np.testing.assert_allclose(
        *([call.probability for call in each.calls] for each in (exact, home)), atol=0.1
    )
    # It has learnt from them all.
    assert patients.predict(tmp_path / "out/model.json", sheet).validation is None
    again = patients.calibrate(tmp_path / "out/model.json", sheet)
    assert again.fields()["channels"] == said["channels"]


def test_ten_controls_restore_the_accuracy_on_average_over_studies():
    new, losses = draw(60, 60, 100), []
    home, away = new.table(), new.at(GAINS).table()
    for seed in range(16):
        fitted = trained(draw(20, 20, seed).table())
        local = patients.calibrate(fitted, draw(10, 0, 200 + seed).at(GAINS).table()).model
        losses.append(accuracy(patients.predict(fitted, home)) - accuracy(patients.predict(local, away)))
    assert accuracy(patients.predict(fitted, away)) < 0.6 and np.mean(losses) < 0.03


def test_chance_differences_in_many_features_do_not_make_local_cases_look_healthy():
    def cohort(seed, subjects, moved=0):
        made = table(np.random.default_rng(seed), subjects, width=200)
        made.values[1::2] += 0.35
        made.values[:] += moved
        return made

    moved = np.random.default_rng(0).normal(0, 2, 200)
    controls = table(np.random.default_rng(1), 5, width=200, classes=("healthy",))
    local = patients.calibrate(
        trained(cohort(2, 16), "ill"), replace(controls, values=controls.values + moved)
    )
    assert patients.predict(local.model, cohort(3, 60, moved)).validation.figures["sensitivity"].value > 0.8


def test_reference_samples_need_no_labels(table_model):
    references, new = draw(1, 2, 3), draw(40, 40, 1)
    references.roster = replace(references.roster, labels=("reference",) * 3)
    here = references.at(GAINS).table()
    with pytest.raises(CytoruleError, match="not reference"):
        patients.calibrate(table_model, here)
    result = patients.calibrate(table_model, here, reference=references.table())
    home = accuracy(patients.predict(table_model, new.table()))
    assert accuracy(patients.predict(result.model, new.at(GAINS).table())) > home - 0.03


def test_too_few_subjects_are_refused_and_few_are_warned_of(table_model):
    with pytest.raises(CytoruleError, match="at least 3 subjects"):
        patients.calibrate(table_model, draw(2, 0, 1).table())
    assert "few_subjects" in codes(patients.calibrate(table_model, draw(3, 0, 1).table()))


def test_a_dead_channel_is_left_out_and_not_corrected(model, tmp_path):
    local = draw(5, 0, 1)
    local.cells[0][:, 1] = 0
    result = patients.calibrate(model, local.sheet(tmp_path))
    assert result.local.subjects == 4 and "dead_channel" in codes(result)


def test_a_marker_that_is_dead_at_the_site_is_set_aside_unless_the_model_needs_it(tmp_path):
    def sheet(controls, cases, seed, gains=1):
        return (
            Subjects.draw("brighter", controls, cases, np.random.default_rng(seed)).at(gains).sheet(tmp_path)
        )

    fitted, spare, needed = trained(sheet(15, 15, 0)), [1, 1, 1, 1, 0], [0, 1, 1, 1, 1]
    result = patients.calibrate(fitted, sheet(10, 0, 1, spare))
    assert "marker_set_aside" in codes(result)
    assert accuracy(patients.predict(result.model, sheet(15, 15, 2, spare))) > 0.8
    with pytest.raises(CytoruleError, match="no usable signal for CD1"):
        patients.calibrate(fitted, sheet(10, 0, 1, needed))


def test_a_model_without_a_description_of_its_training_still_works_and_says_so(table_model):
    old, away = structs.replace(table_model, home=None), draw(30, 30, 1).at(GAINS).table()
    before = patients.predict(old, away)
    result = patients.calibrate(old, draw(10, 0, 2).at(GAINS).table())
    assert is_stopped(before) and "earlier_format" in codes(before) & codes(result)
    assert accuracy(patients.predict(result.model, away)) > 0.75


def controls_and_model(seed):
    """The site reads 3 SDs higher in every feature, and a case is 6 SDs higher in the first."""
    controls = table(np.random.default_rng(seed), 10, classes=("healthy",))
    controls.values[:] += 3
    return controls, trained(table(np.random.default_rng(0), 60, shift=6), "ill")


def test_a_case_among_the_controls_is_named_and_changes_nothing():
    controls, fitted = controls_and_model(1)
    assert not patients.calibrate(fitted, controls).misfits
    others = replace(controls, roster=controls.roster.take(list(range(1, 10))), values=controls.values[1:])
    controls.values[0, 0] += 8
    result, clean = patients.calibrate(fitted, controls), patients.calibrate(fitted, others)
    assert result.misfits == ("0",) and "contradicted_sample" in codes(result)
    np.testing.assert_allclose(result.model.site.features.offset, clean.model.site.features.offset)
    assert patients.predict(result.model, controls).validation is None


def test_a_control_that_is_far_too_healthy_moves_the_site_only_a_little():
    controls, fitted = controls_and_model(1)
    sound = patients.calibrate(fitted, controls).model.site.features.offset
    controls.values[0, 0] -= 30
    np.testing.assert_allclose(
        patients.calibrate(fitted, controls).model.site.features.offset, sound, atol=0.5
    )


def test_training_samples_among_the_local_ones_are_pointed_out(table_model):
    assert "training_sample" in codes(patients.calibrate(table_model, draw(10, 0, 0).table()))


def test_a_parent_gate_that_was_drawn_again_holds_the_same_cells_as_at_home(tmp_path, table_model):
    def gate_file(least):
        root, path = "http://www.isac-net.org/std/Gating-ML/v2.0", tmp_path / f"{least}.xml"
        path.write_text(
            f'<g:Gating-ML xmlns:g="{root}/gating" xmlns:d="{root}/datatypes"><g:RectangleGate g:id="T">'
            f'<g:dimension g:compensation-ref="uncompensated" g:min="{least}"><d:fcs-dimension d:name="FL1-A"/>'
            "</g:dimension></g:RectangleGate></g:Gating-ML>"
        )
        return path

    sheet = draw(8, 8, 0).sheet(tmp_path / "home")
    fitted = quick_fit(sheet, "case", features="mean", gates=gate_file(1000), parent="T").model
    new = draw(3, 2, 1)
    there, here = new.sheet(tmp_path / "there"), new.at([0.5, 1, 1, 1, 1]).sheet(tmp_path / "here")
    with pytest.raises(CytoruleError, match="The gate T is drawn on CD1"):
        patients.calibrate(fitted, here, reference=there)
    other = new.at([1, 0.5, 1, 1, 1]).sheet(tmp_path / "other")
    assert "parent_not_moved" in codes(patients.calibrate(fitted, other, reference=there))
    result = patients.calibrate(fitted, here, reference=there, gates=gate_file(500))
    assert "parent_not_moved" not in codes(result)
    assert result.moves[0].here / result.moves[0].at_home == pytest.approx(0.5, rel=0.01)
    calls = patients.predict(result.model, here).calls, patients.predict(fitted, there).calls
    np.testing.assert_allclose(*([call.probability for call in own] for own in calls), atol=0.05)
    unmeasured = quick_fit(
        sheet, "case", features="mean", gates=gate_file(1000), parent="T", channels="CD2,CD3"
    )
    with pytest.raises(CytoruleError, match="FL1-A, which the model does not measure"):
        patients.calibrate(unmeasured.model, here, reference=there)
    with pytest.raises(CytoruleError, match="parent gate"):
        patients.calibrate(table_model, new.table(), gates=gate_file(500))


@pytest.mark.parametrize("batch", ["Data23", "Data29"])
def test_three_healthy_samples_carry_a_real_model_to_the_other_batch(data, batch):
    cohort = read_cohort(data / "patients/melanoma_pd1/sheet.csv")
    is_home, is_healthy = (
        np.array(cohort.roster.batches) == batch,
        np.array(cohort.roster.labels) == "healthy",
    )

    def part(rows):
        roster = cohort.roster.take(list(rows))
        files = {key: path for key, path in cohort.files.items() if key[0] in roster.samples}
        return replace(cohort, roster=roster, files=files)

    model = trained(part(np.flatnonzero(is_home)), "melanoma")
    three = np.flatnonzero(~is_home & is_healthy)[:3]
    rest = part(np.setdiff1d(np.flatnonzero(~is_home), three))
    assert not any(call.call for call in patients.predict(model, rest).calls)
    local = patients.calibrate(model, part(three)).model
    made = patients.predict(local, rest).validation.confusion()[:, :2]
    assert made.sum() >= 9 and np.trace(made) >= 0.8 * made.sum()


def with_a_rare_marker(controls, cases, seed, *, background=1.0, stain=1.0, share=0.05):
    """A share of the cells have the first marker, which is dimmer on them in cases."""
    rng, cells = np.random.default_rng(seed), []
    for is_case in [False] * controls + [True] * cases:
        own = rng.normal(40, 70, (3000, len(CHANNELS)))
        own[:, 0] *= background
        count = rng.binomial(len(own), share)
        own[:count, 0] += stain * (3000 if is_case else 5000) * rng.lognormal(rng.normal(0, 0.07), 0.3, count)
        cells.append(rng.permutation(own))
    names = tuple(f"S{number:03}" for number in range(len(cells)))
    return Subjects(
        Roster(names, ("control",) * controls + ("case",) * cases, names, subject_columns=()), cells
    )


@pytest.mark.parametrize("site", [{"background": 0.55}, {"stain": 0.6}, {"background": 0.6, "stain": 0.6}])
def test_the_background_and_the_stain_of_a_rare_marker_are_corrected_each_by_itself(tmp_path, site):
    model = trained(with_a_rare_marker(15, 15, 0).sheet(tmp_path / "home"))
    result = patients.calibrate(model, with_a_rare_marker(10, 0, 1, **site).sheet(tmp_path / "local"))
    assert "CD1" in result.shifts()
    assert result.moves[0].ratio == pytest.approx(site.get("stain", 1), rel=0.1)
    new = with_a_rare_marker(15, 15, 2, **site).sheet(tmp_path / "new")
    assert accuracy(patients.predict(result.model, new)) > 0.85


@pytest.mark.parametrize(("at_home", "here"), [(0.016, 0.007), (0.006, 0.015), (0.16, 0.07), (0.065, 0.13)])
def test_a_share_that_carries_a_percentile_to_the_other_peak_moves_no_cell(tmp_path, at_home, here):
    model = trained(with_a_rare_marker(15, 15, 0, share=at_home).sheet(tmp_path / "home"))
    result = patients.calibrate(model, with_a_rare_marker(10, 0, 1, share=here).sheet(tmp_path / "local"))
    scale = result.model.tubes[0].preprocessing.scales[0]
    assert scale.forward([40, 5000]) == pytest.approx(plain(scale).forward([40, 5000]), abs=0.15)


def test_a_weaker_stain_of_a_rare_marker_stops_a_cohort_without_calibration(tmp_path):
    model = trained(with_a_rare_marker(15, 15, 0).sheet(tmp_path / "home"))
    assert not is_stopped(patients.predict(model, with_a_rare_marker(10, 10, 1).sheet(tmp_path / "same")))
    assert is_stopped(
        patients.predict(model, with_a_rare_marker(10, 10, 1, stain=0.4).sheet(tmp_path / "new"))
    )


def test_a_difference_that_no_channel_explains_is_warned_of_until_each_class_is_there(tmp_path):
    def drawn(name, controls, cases, seed, share):
        pairs = (
            with_a_rare_marker(controls, 0, seed, share=share),
            with_a_rare_marker(cases, 0, seed + 1, share=3 * share),
        )
        roster = with_a_rare_marker(controls, cases, 0).roster
        return Subjects(roster, pairs[0].cells + pairs[1].cells).sheet(tmp_path / name)

    model = trained(drawn("home", 15, 15, 0, 0.01))
    assert "unexplained_shift" in codes(patients.calibrate(model, drawn("more", 10, 0, 2, 0.03)))
    assert "unexplained_shift" not in codes(patients.calibrate(model, drawn("both", 10, 3, 2, 0.03)))
    assert "unexplained_shift" not in codes(patients.calibrate(model, drawn("same", 10, 0, 2, 0.01)))


def test_reasons_show_the_values_as_measured_beside_ranges_in_the_same_units(table_model):
    local = patients.calibrate(table_model, draw(10, 0, 2).at(GAINS).table()).model
    new = draw(15, 15, 1).at(GAINS).table()
    within = []
    for call, values in zip(patients.predict(local, new).calls, new.values, strict=True):
        for reason in call.reasons:
            assert reason.value == pytest.approx(values[new.names.index(reason.feature)])
            lows, _, highs = zip(*reason.ranges.values(), strict=True)
            within.append(min(lows) <= reason.value <= max(highs))
    assert np.mean(within) > 0.8
