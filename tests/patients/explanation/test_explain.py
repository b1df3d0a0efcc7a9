import re

import numpy as np
import pytest
from cohorts import quick_fit, read_rows, write_rows

import cytorule
from cytorule import patients
from cytorule.data.sample import Channel
from cytorule.errors import CytoruleError
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.explanation.phenotype import name_of

CHANNELS = [
    Channel(f"FL{n}-A", marker, range=2**18) for n, marker in enumerate(("CD3", "CD19", "CD34", "CD45/RA"))
]
EVENTS = 3000


def study(folder, *, planted=0.0, shift=0.0, grown=1.0, dimmed=0.0, subjects=20, seed=0):
    """T cells, B cells and others. Cases have CD19+ CD34+ cells, more T cells, or more CD34 in every cell."""
    folder.mkdir(exist_ok=True)
    rng, rows = np.random.default_rng(seed), [("file", "sample", "label")]
    centres = 4.0 * np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1]])
    for number in range(subjects):
        case = number % 2
        shares = np.array([0.3 * grown**case, 0.2, 0.5, planted * case]) * rng.lognormal(0, 0.15, 4)
        cells = centres[rng.choice(4, EVENTS, p=shares / shares.sum())] + rng.normal(0, 0.6, (EVENTS, 4))
        cells += rng.normal(0, 0.08, 4) + shift * case * np.eye(4)[2]
        cells[cells[:, 1] > 2, 1] -= dimmed * case
        write_fcs(folder / f"{number}.fcs", CHANNELS, 150 * np.sinh(cells))
        rows.append((f"{number}.fcs", f"S{number:02}", ("well", "ill")[case]))
    return write_rows(folder / "sheet.csv", rows)


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return study(tmp_path_factory.mktemp("planted"), planted=0.01)


@pytest.fixture(scope="module")
def fit(sheet):
    return quick_fit(sheet, transform="arcsinh:150")


def test_a_new_population_is_named_with_its_shares(fit):
    (population,) = fit.summary()["populations"]
    assert "CD34+" in population["name"] and "CD19+" in population["phenotype"]
    assert (
        population["ranges"]["ill"][1] == pytest.approx(0.01, rel=0.3)
        and population["ranges"]["well"][2] < 0.001
    )
    assert population["found_in_folds"] == 1 and population["auc"] > 0.95
    assert population["name"] in fit.headline() and not fit.summary()["shifts"]
    assert {"population_1", "population_shares"} <= set(fit.figures())


@pytest.mark.parametrize("field", ["gate_file", "workspace"])
def test_the_gate_files_count_the_same_cells(cli, fit, sheet, tmp_path, field):
    fit.write(tmp_path, report=False)
    population = fit.summary()["populations"][0]
    files = [sheet.parent / f"{number}.fcs" for number in range(6)]
    counts = cli("gates", "count", tmp_path / population[field], *files, "--json").json["counts"]
    found = [row["events"] for row in counts if row["gate"] == population["name"]]
    assert found == [round(EVENTS * population["shares"][f"S{number:02}"]) for number in range(6)]
    assert len(read_rows(tmp_path / "population_shares.csv")) == 20


def test_a_call_shows_the_patients_own_cells_against_the_controls(fit, tmp_path):
    cytorule.save(fit.model, tmp_path / "model.json")
    result = patients.predict(tmp_path / "model.json", study(tmp_path, planted=0.01, subjects=2, seed=1))
    well, ill = result.calls
    assert (well.call, ill.call) == ("well", "ill")
    assert ill.populations[0].events > 15 and ill.populations[0].share > ill.populations[0].ranges["well"][2]
    assert any(str(reason).startswith(f"{ill.populations[0].name} cells = ") for reason in ill.reasons)
    assert "population_1" in result.figures()
    (tmp_path / "1.fcs").unlink()
    assert "population_1" in result.figures()


def test_a_shift_of_every_cell_is_no_population(tmp_path):
    result = quick_fit(study(tmp_path, shift=0.4), transform="arcsinh:150")
    assert result.summary()["populations"] == []
    assert "diffuse shift of the cells: CD34 is higher in ill." in result.headline()
    assert "shifts" in result.figures()


def test_a_population_that_grows_is_named_whole_and_is_no_shift(tmp_path):
    summary = quick_fit(study(tmp_path, grown=3), transform="arcsinh:150").summary()
    assert "CD3+" in summary["populations"][0]["name"] and summary["populations"][0]["ranges"]["ill"][1] > 0.4
    assert summary["shifts"] == []


def test_no_signal_names_nothing_and_removes_only_our_earlier_gate_files(fit, tmp_path):
    out = tmp_path / "out"
    fit.write(out, report=False)
    (out / "population_2.wsp").write_text("<Workspace/>")
    result = quick_fit(study(tmp_path), transform="arcsinh:150")
    assert not result.permutations.signal and result.summary()["populations"] == []
    result.write(out, report=False)
    assert {path.name for path in out.iterdir()} == {"model.json", "held_out.csv", "population_2.wsp"}
    (out / "population_1.xml").write_text("<mine/>")
    with pytest.raises(CytoruleError, match="would be overwritten"):
        fit.write(out, report=False)


def test_unusual_cells_are_described_by_their_markers(sheet):
    model = quick_fit(sheet, transform="arcsinh:150", features="rare").model
    (reason,) = patients.predict(model, sheet).calls[1].reasons
    assert "cells unlike well cells (CD34 high at " in str(reason) and 0.005 < reason.value < 0.03


def test_stimulated_b_cells_are_named(data):
    result = quick_fit(data / "patients/bcrxl/samples.csv", positive="BCRXL")
    phenotypes = [each["phenotype"] for each in result.summary()["populations"]]
    assert any("pS6" in words and "CD20+" in words for words in phenotypes)


@pytest.mark.parametrize(("in_step", "named"), [(True, 1), (False, 2)])
def test_a_part_of_a_population_is_not_named_again(tmp_path, in_step, named):
    """Cases have two new subsets that no gate holds together. They count as one if their shares go together."""
    rng, rows = np.random.default_rng(0), [("file", "sample", "label")]
    centres = 4.0 * np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1], [0, 0, 1, 0]])
    for number in range(20):
        amounts = 0.03 * (number % 2) * rng.lognormal(0, 0.6, 2)
        shares = np.array([0.3, 0.2, 0.5, amounts[0], amounts[0 if in_step else 1]])
        cells = centres[rng.choice(5, EVENTS, p=shares / shares.sum())] + rng.normal(0, 0.6, (EVENTS, 4))
        write_fcs(tmp_path / f"{number}.fcs", CHANNELS, 150 * np.sinh(cells))
        rows.append((f"{number}.fcs", f"S{number:02}", ("well", "ill")[number % 2]))
    fit = quick_fit(write_rows(tmp_path / "sheet.csv", rows), transform="arcsinh:150")
    assert len(fit.summary()["populations"]) == named


def test_a_dimmer_marker_is_not_named_as_a_loss_of_its_cells(tmp_path):
    populations = quick_fit(study(tmp_path, dimmed=0.7), transform="arcsinh:150").summary()["populations"]
    assert populations and all(re.search("CD19(hi|dim)", each["name"]) for each in populations)


def test_slices_of_the_same_cells_are_named_once_and_negative_ones_are_not_called_dim(tmp_path):
    fitted = quick_fit(study(tmp_path, dimmed=0.7), transform="arcsinh:150", channels="CD19,CD34")
    populations = fitted.explanation.populations
    assert sorted(each.saved.name for each in populations) == ["CD19dim CD34-", "CD19hi"]
    cells = populations[0].cells
    dim = [gate for gate in range(len(cells.atlas.outlines)) if "CD34dim" in name_of(cells, gate)]
    assert dim and all(np.median(cells.pool.cells[cells.members(gate), 1]) > 1.5 * 0.6 for gate in dim)


def test_a_few_new_cells_do_not_hide_a_second_population(tmp_path):
    result = quick_fit(study(tmp_path, planted=0.01, grown=0.4), transform="arcsinh:150")
    first, second = (each["name"] for each in result.summary()["populations"][:2])
    assert "CD34+" in first and "CD3+" in second
