"""AnnData gives what its FCS file gives, and is compensated exactly once."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from cytorule import CytoruleError, read
from cytorule.io.copies import write_with

SPILL = np.array([[1, 0.2], [0.05, 1]])
STORED = np.random.default_rng(0).integers(1, 1024, (50, 3)).astype(np.float32)


def as_readfcs(**meta):
    """The layout that readfcs gives: variables and the matrix both named by marker, keywords in lower case."""
    markers = ["FSC-A", "CD4", "Live/Dead"]
    var = pd.DataFrame({"channel": ["FSC-A", "FITC-A", "PE-A"], "marker": ["", *markers[1:]]}, index=markers)
    obs = pd.DataFrame({"type": pd.Categorical(["T", "B"] * 25), "leiden": range(50)}, map(str, range(50)))
    meta |= {"p1n": "FSC-A", "p2n": "FITC-A", "p3n": "PE-A", "cyt": "LSR II"}
    meta["spill"] = pd.DataFrame(SPILL, index=["CD4", "Live_Dead"], columns=["CD4", "Live_Dead"])
    return anndata.AnnData(STORED.copy(), obs=obs, var=var, uns={"meta": meta})


def test_markers_detectors_and_spillover():
    sample = read(as_readfcs())
    assert [channel.title for channel in sample.channels] == ["FSC-A", "CD4 (FITC-A)", "Live/Dead (PE-A)"]
    assert (sample.spillover.channels, sample.instrument) == (("FITC-A", "PE-A"), "LSR II")
    np.testing.assert_array_equal(sample.spillover.matrix, SPILL)
    np.testing.assert_array_equal(sample.values, STORED)
    assert sample.text["type"][:2].tolist() == ["T", "B"]


def test_values_that_pytometry_has_compensated_or_transformed_are_left_alone():
    compensated, transformed, untouched = as_readfcs(), as_readfcs(), as_readfcs()
    compensated.layers["original"] = untouched.layers["original"] = STORED.copy()
    compensated.X[:, 1:] = STORED[:, 1:] @ np.linalg.inv(SPILL)
    transformed.X = np.arcsinh(STORED / 150)
    for data in (compensated, transformed):
        assert read(data).spillover is None
        np.testing.assert_array_equal(read(data).values, data.X)
    assert read(untouched).spillover is not None


def test_log_amplifiers_and_gains_are_undone():
    sample = read(as_readfcs(datatype="I", p1g="2", p2e="4,1", p2r="1024"))
    stored = STORED.astype(float)
    np.testing.assert_allclose(sample.values[:, :2].T, [stored[:, 0] / 2, 10 ** (stored[:, 1] / 256)])


def test_small_whole_numbers_are_not_taken_as_transformed():
    data = as_readfcs()
    data.X = STORED % 16
    assert read(data).spillover is not None


def test_a_marker_on_two_detectors_cannot_place_the_matrix():
    data = as_readfcs()
    data.var_names = ["CD4", "CD4", "Live/Dead"]
    with pytest.raises(CytoruleError, match="reindex=False"):
        read(data)


def test_plain_sparse_data():
    sample = read(anndata.AnnData(scipy.sparse.csr_matrix(STORED), var=pd.DataFrame(index=list("abc"))))
    assert [channel.title for channel in sample.channels] == list("abc")
    np.testing.assert_array_equal(sample.rows(2, 5), STORED[2:5])


def test_a_copy_keeps_its_matrix_and_gains_obs_columns(tmp_path):
    as_readfcs().write_h5ad(tmp_path / "t.h5ad")
    sample, kept = read(tmp_path / "t.h5ad"), STORED[:, 0] > 500
    write_with(
        sample, tmp_path / "d.part", ["score", "keep"], lambda b: np.c_[b[:, 1], b[:, 0] > 500], only="keep"
    )
    copy = read((tmp_path / "d.part").replace(tmp_path / "copy.h5ad"))
    np.testing.assert_array_equal(copy.values, STORED[kept])
    np.testing.assert_array_equal(copy.text["score"], STORED[kept, 1])
    np.testing.assert_array_equal(copy.spillover.matrix, SPILL)
