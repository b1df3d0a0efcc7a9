"""The same faults of one detector, through the commands that fit and the commands that apply."""

import numpy as np
import pandas as pd
import pytest
from cohorts import CHANNELS, events, write_rows
from msgspec.structs import replace

from cytorule import cells, patients
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.writer import write_fcs

SCALE = {"transform": "arcsinh:150"}
CD16 = 1


def piled(share, value=1.0):
    return lambda column: np.where(np.arange(len(column)) % 100 < 100 * share, value, column)


FAULTS = {
    "one value": (piled(1), "dead_channel"),
    "99% at the floor": (piled(0.99), "dead_channel"),
    "95% at the ceiling": (piled(0.95, 2.0**18), "saturated_channel"),
    "noise only": (lambda column: column / 1000, "dead_channel"),
}
each_fault = pytest.mark.parametrize(("fault", "code"), FAULTS.values(), ids=FAULTS)


def tube(folder, seed, blasts, change=np.array, spillover=None):
    values = events(np.random.default_rng(seed), blasts=blasts)
    values[:, CD16] = change(values[:, CD16])
    write_fcs(folder / f"{seed}.fcs", CHANNELS, values, spillover=spillover)
    return folder / f"{seed}.fcs"


def about_channels(result):
    found = [finding for finding in result.findings() if finding.code.endswith("_channel")]
    return [(finding.code, finding.sample, finding.channel) for finding in found]


def fit_cells(folder, change=np.array, **options):
    classes = {"marrow": tube(folder, 0, 0), "blasts": tube(folder, 1, 1, change)}
    return cells.fit(classes=classes, keep="marrow", method="qda", **SCALE, **options)


def fit_patients(folder, change=np.array):
    rows = [("file", "sample", "label")]
    for seed in range(10):
        path = tube(folder, seed, 0.3 * (seed % 2), change if seed == 1 else np.array)
        rows.append((path.name, f"P{seed}", "aml" if seed % 2 else "normal"))
    sheet = write_rows(folder / "sheet.csv", rows)
    return patients.fit(sheet, positive="aml", features="mean", permutations=19, **SCALE)


@pytest.fixture(scope="module")
def cell_model(tmp_path_factory):
    return fit_cells(tmp_path_factory.mktemp("cells")).model


@pytest.fixture(scope="module")
def patient_model(tmp_path_factory):
    return fit_patients(tmp_path_factory.mktemp("patients")).model


@each_fault
def test_cells_fit_leaves_the_channel_out(tmp_path, fault, code):
    result = fit_cells(tmp_path, fault)
    assert about_channels(result) == [(code, "1.fcs", "CD16")]
    assert result.model.preprocessing.names == ("CD3", "CD34")


@each_fault
def test_cells_apply_flags_the_file(tmp_path, cell_model, fault, code):
    result = cells.apply(cell_model, [tube(tmp_path, 20, 0.3), tube(tmp_path, 21, 0.3, fault)])
    assert about_channels(result) == [(code, "21.fcs", "CD16")]
    assert [len(file.flags) for file in result.files] == [0, 1]


@each_fault
def test_patients_fit_leaves_the_sample_out(tmp_path, fault, code):
    result = fit_patients(tmp_path, fault)
    assert about_channels(result) == [(code, "P1", "CD16")]
    assert "P1" not in result.roster.samples


@each_fault
def test_patients_predict_withholds_the_call(tmp_path, patient_model, fault, code):
    files = [tube(tmp_path, 20, 0.3).name, tube(tmp_path, 21, 0.3, fault).name]
    sheet = write_rows(tmp_path / "new.csv", [("file", "sample"), *zip(files, "AB", strict=True)])
    result = patients.predict(patient_model, sheet)
    assert about_channels(result) == [(code, "B", "CD16")]
    assert [call.call for call in result.calls] == ["aml", None]


@pytest.mark.parametrize("share", [0.99, 1])
def test_a_cell_model_without_limits_still_flags_a_dead_detector(tmp_path, cell_model, share):
    model = replace(cell_model, reference=replace(cell_model.reference, limits=None))
    result = cells.apply(model, [tube(tmp_path, 20, 0.3, piled(0.67)), tube(tmp_path, 21, 0.3, piled(share))])
    assert about_channels(result) == [("dead_channel", "21.fcs", "CD16")]


def test_compensation_does_not_hide_a_dead_detector_and_its_spillover_is_named(tmp_path):
    spillover = Spillover(tuple(channel.name for channel in CHANNELS), np.eye(3) * 0.9 + 0.1)
    classes = {
        "marrow": tube(tmp_path, 0, 0, spillover=spillover),
        "blasts": tube(tmp_path, 1, 1, piled(0.99), spillover),
    }
    result = cells.fit(classes=classes, keep="marrow", method="lda", **SCALE)
    codes = [finding.code for finding in result.findings() if finding.channel == "CD16"]
    assert codes == ["dead_channel", "fault_in_compensation"]


def test_a_class_with_two_thirds_at_the_floor_keeps_its_marker_without_a_word(tmp_path):
    result = fit_cells(tmp_path, piled(0.67))
    assert about_channels(result) == [] and "CD16" in result.model.preprocessing.names


def test_a_class_that_wholly_lacks_a_marker_gets_it_back_by_name(tmp_path):
    (warning,) = [finding for finding in fit_cells(tmp_path, piled(0.99)).findings() if finding.channel]
    assert "truly lack this marker" in warning.message and "`channels`" in warning.message
    named = fit_cells(tmp_path, piled(0.99), channels=["CD3", "CD16", "CD34"])
    assert "CD16" in named.model.preprocessing.names and about_channels(named)
    assert cells.apply(named.model, tube(tmp_path, 20, 1, piled(0.99))).files[0].flags == ()


def test_a_class_that_lacks_a_marker_within_one_file_is_no_fault_even_once_sorted(tmp_path):
    pure = [pd.DataFrame(events(np.random.default_rng(0), count=3000), columns=["CD3", "CD16", "CD34"])]
    pure.append(pure[0][:600].assign(CD16=piled(0.99)(pure[0].CD16[:600])))
    mixed = pd.concat([pure[0][600:].assign(label="NK"), pure[1].assign(label="T")])
    result = cells.fit(data=mixed, label="label", keep="T", method="lda", **SCALE)
    assert about_channels(result) == about_channels(cells.apply(result.model, pure[1])) == []


@pytest.mark.parametrize("column", ["CD16_sd", "CD16_mean"])
def test_a_feature_table_with_a_dead_channel_is_neither_learnt_nor_called(column):
    rng, ill = np.random.default_rng(0), np.arange(16) % 2
    table = pd.DataFrame({"sample": [f"P{n}" for n in range(16)], "label": np.where(ill, "aml", "normal")})
    table["CD16_mean"], table["CD16_sd"] = rng.normal(5 + ill, 0.2, (2, 16))
    table.loc[1, column] = 0
    result = patients.fit(table, positive="aml", permutations=19)
    assert about_channels(result) == [("dead_channel", "P1", "CD16")]
    assert about_channels(patients.predict(result.model, table)) == [("dead_channel", "P1", "CD16")]


def test_sound_real_tubes_raise_no_alarm(data):
    folder, species = data / "cells/pure_tubes", ("escherichia_coli", "bacteroides_uniformis")
    result = cells.fit(
        classes={name: folder / f"{name}_1.fcs" for name in species}, keep=species[0], method="lda"
    )
    later = cells.apply(result.model, [folder / f"{name}_2.fcs" for name in species])
    assert about_channels(result) == about_channels(later) == []


def test_real_mass_cytometry_populations_keep_the_markers_that_they_lack(data):
    frame = pd.read_parquet(data / "cells/populations/multicentre_cytof.parquet").drop(columns="site")
    first, *others = (part.drop(columns="sample") for _, part in frame.groupby("sample"))
    classes = {name: part.drop(columns="label") for name, part in first.groupby("label")}
    result = cells.fit(classes=classes, keep=next(iter(classes)), method="lda")
    assert about_channels(result) == about_channels(cells.apply(result.model, others)) == []
