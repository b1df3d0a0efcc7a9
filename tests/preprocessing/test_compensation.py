import flowutils
import msgspec
import numpy as np
import pytest
from fcs_bytes import fcs_bytes
from preprocessing.tubes import PANEL, SEEN, SPILLOVER, TRUE, tube

import cytorule
from cytorule import CytoruleError
from cytorule.data.channels import find
from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.io.models.from_format_1.preprocessing import migrate
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.pipeline import Preprocessing

rng = np.random.default_rng(0)


def test_compensation_is_applied_exactly_once():
    raw = tube(spillover=SPILLOVER)
    exported = tube(["FSC-A", Channel("Comp-FITC-A", "CD3"), Channel("Comp-PE-A", "CD34")], TRUE)
    for setting in ("auto", SPILLOVER):
        pre = learn([raw], transform="none", compensation=setting)
        np.testing.assert_allclose(pre.apply(raw), TRUE, atol=1e-8)
        np.testing.assert_array_equal(pre.apply(exported), TRUE)
    np.testing.assert_array_equal(learn([raw], transform="none", compensation="none").apply(raw), SEEN)
    np.testing.assert_allclose(
        learn([raw], channels=["CD3"], transform="none").apply(raw), TRUE[:, [1]], atol=1e-8
    )


def test_matrix_from_a_file(tmp_path):
    (tmp_path / "matrix.csv").write_text(",FITC-A,PE-A\nFITC-A,1,0.3\nPE-A,0.05,1\n")
    pre = learn([tube()], transform="none", compensation=tmp_path / "matrix.csv")
    np.testing.assert_allclose(pre.apply(tube()), TRUE, atol=1e-8)


def test_real_compensation_agrees_with_flowutils(data):
    sample = cytorule.read(data / "cells/flowjo/68983.fcs")
    pre = learn([sample], transform="none")
    columns = [find(sample, name) for name in sample.spillover.channels]
    known = flowutils.compensate.compensate(sample.values.astype(float), sample.spillover.matrix, columns)
    np.testing.assert_allclose(pre.apply(sample), known[:, pre.bind(sample).columns], atol=1e-6)


def test_compensated_and_uncompensated_files_do_not_mix():
    with pytest.raises(CytoruleError, match=r"bare\.fcs has no spillover matrix"):
        learn([tube(spillover=SPILLOVER), tube(name="bare.fcs")])


def test_an_identity_matrix_counts_as_none():
    real, empty = tube(spillover=SPILLOVER), tube(spillover=Spillover(SPILLOVER.channels, np.eye(2)))
    with pytest.raises(CytoruleError, match="has an empty spillover matrix"):
        learn([real, empty])
    assert not learn([empty, tube()]).compensated


def as_file(tmp_path, spill, values=SEEN):
    names = [channel.name for channel in PANEL]
    (tmp_path / "tube.fcs").write_bytes(
        fcs_bytes(values, names=names, keywords={"SPILL": spill, "$CYT": "X"})
    )
    return cytorule.read(tmp_path / "tube.fcs")


PADDED = [
    "3,FSC-A,FITC-A,PE-A,0.001,1,0.4,0.002,0.0001,1,0,0,1",
    "3,FSC-A,FITC-A,PE-A,0.3,0.6,1,0,1,0,0,0,1",
]
COMMAS = "2,FITC-A,PE-A,1,0,3,0,05,1"


@pytest.mark.parametrize("spill", PADDED)
def test_spectra_padded_with_the_identity_are_not_inverted(tmp_path, spill):
    sample = as_file(tmp_path, spill)
    np.testing.assert_array_equal(learn([sample], transform="none").apply(sample), SEEN)
    assert [note.code for note in sample.notes] == ["spectra_not_applied"]
    with pytest.raises(CytoruleError, match="cannot be a spillover matrix"):
        learn([sample], compensation=sample.spillover)


@pytest.mark.parametrize(
    "spill",
    [
        "2,FITC-A,PE-A,1,0.3,0.05",
        "2,FITC-A,PE-A,1,x,0.05,1",
        "2,FITC-A,PE-A,0.01,1,1,0.02",
        "2,FITC-A,APC-A,1,0.3,0.05,1",
    ],
)
def test_a_matrix_that_cannot_be_used_stops_the_fit(tmp_path, spill):
    sample = as_file(tmp_path, spill)
    with pytest.raises(CytoruleError, match="compensation='none'") as refusal:
        learn([sample])
    assert (refusal.value.code, refusal.value.parameter) == ("unreadable_matrix", "compensation")
    assert not learn([sample], compensation="none").compensated
    given = learn([sample], compensation=SPILLOVER, transform="none")
    np.testing.assert_allclose(given.apply(sample), TRUE, atol=1e-8)


@pytest.mark.parametrize("spill", ["2,FITC-A,PE-A", "0", "2,FITC-A,APC-A,1,0,0,1"])
def test_a_keyword_with_no_spillover_in_it_does_not(tmp_path, spill):
    assert not learn([as_file(tmp_path, spill)]).compensated


def test_a_matrix_with_decimal_commas_is_applied(tmp_path):
    sample = as_file(tmp_path, COMMAS)
    np.testing.assert_allclose(learn([sample], transform="none").apply(sample), TRUE, atol=1e-8)


def test_models_of_format_1_treat_matrices_as_they_were_learnt(tmp_path):
    def from_format_1(*, compensated):
        saved = msgspec.to_builtins(learn([tube()], transform="none")) | {"compensated": compensated}
        return msgspec.convert(migrate(saved), Preprocessing, dec_hook=lambda _, value: value)

    padded = as_file(tmp_path, PADDED[0])
    inverted = SEEN @ np.linalg.inv(padded.spillover.matrix)
    np.testing.assert_allclose(from_format_1(compensated=True).apply(padded), inverted)
    np.testing.assert_array_equal(from_format_1(compensated=False).apply(as_file(tmp_path, COMMAS)), SEEN)


def test_a_spectral_matrix_is_unmixed_by_least_squares():
    spectra = Spillover(("A", "B", "C"), np.array([[1, 0.5, 0.1], [0.2, 0.6, 1]]), dyes=("A", "C"))
    seen = TRUE[:, 1:] @ spectra.matrix + rng.normal(0, 20, (2000, 3))
    sample = tube("ABC", seen)
    pre = learn([sample], compensation=spectra, transform="none")
    np.testing.assert_allclose(pre.apply(sample), np.linalg.lstsq(spectra.matrix.T, seen.T)[0].T, atol=1e-7)
    assert pre.left_out == {"B": "unmixed into the dyes"}
