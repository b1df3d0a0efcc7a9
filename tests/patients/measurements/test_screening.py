import numpy as np
import pytest
from cohorts import CHANNELS, events, write_rows

from cytorule import patients
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.measurements.measure import measure


def piled(share, value=1.0):
    def change(cells):
        cells[: round(share * len(cells)), 1] = value
        return cells

    return change


def noise(cells):
    cells[:, 1] = np.random.default_rng(0).normal(5, 0.5, len(cells))
    return cells


def sheet(folder, changes, *, subjects=16, floor=0.0):
    """Odd samples are cases. `changes` alter CD16, by sample; `floor` is every file's share at its floor."""
    folder.mkdir(exist_ok=True)
    rng, rows = np.random.default_rng(subjects), [("file", "sample", "label")]
    for number in range(subjects):
        cells = piled(floor)(events(rng, blasts=0.3 * (number % 2)))
        write_fcs(folder / f"{number}.fcs", CHANNELS, changes.get(number, np.array)(cells))
        rows.append((f"{number}.fcs", str(number), ("normal", "aml")[number % 2]))
    return write_rows(folder / "sheet.csv", rows)


def fit_and_call(folder, changes, new, **options):
    """Return the fit, the samples that it lost, and its calls on a control and a case changed by `new`."""
    quick = {"features": "mean", "permutations": 19, "transform": "arcsinh:150"}
    result = patients.fit(sheet(folder, changes, **options), positive="aml", **quick)
    later = sheet(folder / "new", {0: new, 1: new}, **options | {"subjects": 2})
    lost = set(range(16)) - set(map(int, result.roster.samples))
    return result, lost, patients.predict(result.model, later)


@pytest.mark.parametrize("fault", [piled(0.99), piled(0.6, 2.0**18), noise, lambda cells: cells[:15]])
@pytest.mark.parametrize("bad", [{1}, {1, 3}, {0, 1, 2, 3}])
def test_faulty_files_are_left_out_and_the_check_stays_on(tmp_path, fault, bad):
    result, lost, later = fit_and_call(tmp_path, dict.fromkeys(bad, fault), fault)
    assert lost == bad and "Left out sample 1" in str(result)
    assert [call.call for call in later.calls] == [None, None]


def test_a_lesser_fault_does_not_cover_for_a_worse_one(tmp_path):
    _, lost, later = fit_and_call(tmp_path, {1: piled(0.95), 3: piled(0.99)}, piled(0.99), floor=0.4)
    assert lost == {3} and later.calls[0].call is None


@pytest.mark.parametrize("fault", [piled(0.99), noise])
def test_cases_that_would_get_no_call_do_not_count_towards_the_accuracy(tmp_path, fault):
    result, lost, later = fit_and_call(tmp_path, dict.fromkeys((1, 3, 5), fault), fault)
    assert lost == {1, 3, 5} and "Check the files of 1, 3, 5" in str(result)
    assert "leave out 3 samples that would get no call (3 of 8 aml)" in result.headline()
    assert later.calls[0].call is None


def test_files_of_one_value_do_not_vouch_for_one_another(tmp_path):
    _, lost, later = fit_and_call(tmp_path, dict.fromkeys((1, 3, 5, 7, 9), piled(1)), piled(1))
    assert lost == {1, 3, 5, 7, 9} and later.calls[0].call is None


@pytest.mark.parametrize(("cases", "share"), [(range(1, 6, 2), 0.7), (range(1, 16, 2), 0.99)])
def test_a_marker_that_cases_lack_is_disease(tmp_path, cases, share):
    _, lost, later = fit_and_call(tmp_path, dict.fromkeys(cases, piled(share)), piled(share))
    assert not lost and later.calls[1].call == "aml"
    assert ("cannot be told from aml" in str(later)) == (share == 0.99)


def test_a_channel_that_is_nearly_all_zeros_loses_no_file(tmp_path):
    data = measure(sheet(tmp_path, {0: piled(1), 1: piled(0.999)}, floor=0.96), features="mean")
    assert len(data.values) == 16 and not data.notes


@pytest.mark.parametrize(
    "name",
    ["aml_tube4_small/train", "aml_tube4_small/test"]
    + [f"{cohort}/samples" for cohort in ("aml_tube4_raw", "bcrxl", "covid_cd8", "itn")]
    + [f"{cohort}/sheet" for cohort in ("ball_ddpr", "hiv_bcells")]
    + ["aml/train_49", "aml/train_98"],
)
def test_no_sound_real_file_is_doubted(data, name):
    found = measure(data / f"patients/{name}.csv", features="mean,sd")
    doubts = {"dead_channel", "saturated_channel", "too_few_events", "class_looks_like_fault"}
    assert not doubts & {note.code for note in found.notes}


def test_a_real_cohort_loses_only_its_file_of_35_events(data):
    (note,) = measure(data / "patients/melanoma_pd1/sheet.csv", features="mean").notes
    assert (note.code, note.sample) == ("too_few_events", "s012")
