"""Results write themselves in Python as the commands do, and under the same guard."""

import shutil

import pytest

import cytorule
from cytorule import CytoruleError


@pytest.fixture(scope="module")
def fit(demo):
    tubes = {name: demo.folder / "cells" / f"{name}.fcs" for name in ("marrow", "tumour")}
    return cytorule.cells.fit(classes=tubes, keep="marrow", method="lda")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_write_gives_the_commands_files_and_replaces_them(fit, demo, tmp_path, cli):
    classes = [f"{name}={demo.folder / 'cells' / name}.fcs" for name in ("marrow", "tumour")]
    cli(
        "cells",
        "fit",
        "--class",
        *classes,
        "--keep",
        "marrow",
        "--method",
        "lda",
        "--no-report",
        "--out",
        tmp_path,
    )
    from_the_command = contents(tmp_path)
    fit.write(tmp_path, report=False)
    assert contents(tmp_path) == from_the_command


@pytest.mark.parametrize("name", ["mixed.fcs", "summary.csv"])
def test_apply_replaces_no_file_of_the_users(fit, demo, tmp_path, name):
    shutil.copy(demo.folder / "cells/marrow.fcs", tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(CytoruleError, match="was not written by") as raised:
        cytorule.cells.apply(fit.model, [demo.folder / "cells/mixed.fcs"], out=tmp_path)
    assert (raised.value.code, raised.value.parameter) == ("would_overwrite", "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "write",
    [
        lambda fit, path: fit.write(path.parent, report=False),
        lambda fit, path: fit.save_report(path),
        lambda fit, path: cytorule.save(fit.model, path),
        lambda fit, path: cytorule.cells.export(fit.model, to="gatingml").write(path),
    ],
    ids=["write", "save_report", "save", "export"],
)
def test_no_way_of_writing_replaces_a_file_of_the_users(fit, tmp_path, write):
    (tmp_path / "model.json").write_text("my notes")
    with pytest.raises(CytoruleError, match="was not written by"):
        write(fit, tmp_path / "model.json")
    assert contents(tmp_path) == {tmp_path / "model.json": b"my notes"}


def test_every_finding_is_in_the_json_with_its_code(fit):
    assert [finding["code"] for finding in fit.summary()["findings"]] == [f.code for f in fit.findings()]
    assert all(finding.message in str(fit) for finding in fit.findings())
