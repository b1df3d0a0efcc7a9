"""What the commands share: reading numbers, and replacing only their own results."""

import shutil
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import cytorule
from cytorule.cli.main import parser, run

FIT = "cells fit --data cells.csv --label label --keep a --method lda"
FOLDERS = {
    "rule": FIT,
    "sorted": "cells apply rule/model.json cells.csv",
    "stability": "cells stability --data cells.csv --label label --keep a --replicates 2 --rare-cells 10",
    "classifier": "patients fit table.csv --positive a --method lasso --permutations 19",
    "calls": "patients predict classifier/model.json table.csv",
    "study": "patients study table.csv --positive a --draws 2 --shares 50% --criteria bic",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    values = np.random.default_rng(0).normal(size=(400, 2)) + 2 * (np.arange(400) % 2)[:, None]
    cells = pd.DataFrame(values, columns=["CD4", "CD8"]).assign(label=["a", "b"] * 200)
    cells.to_csv(folder / "cells.csv", index=False)
    cells[:30].to_csv(folder / "table.csv", index_label="sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for out, command in FOLDERS.items():
            assert run([*command.split(), "--out", out]) == 0
    return folder


@pytest.fixture
def here(results, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(results, tmp_path / "work"))
    return tmp_path / "work"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_command_replaces_the_results_of_another(here, cli):
    (here / "table.csv").unlink()  # the refusal comes before any reading
    before = contents(here)
    clashes = [f"{FOLDERS[one]} --out {other}" for one, other in permutations(FOLDERS, 2)]
    clashes += [f"{FIT} --no-report --out classifier", f"{FOLDERS['classifier']} --no-report --out rule"]
    for command in ("cells export rule --to gatingml", "patients features table.csv"):
        clashes += [
            f"{command} --out {path.relative_to(here)}"
            for path in before
            if path.parent.name in ("calls", "sorted", "classifier")
        ]
    for command in clashes:
        assert "was not written by" in cli(*command.split(), status=2).err, command
    assert contents(here) == before


@pytest.mark.parametrize("out", FOLDERS)
def test_a_command_replaces_its_own_results(here, cli, out):
    cli(*FOLDERS[out].split(), "--out", out)


def test_a_scored_copy_replaces_only_a_scored_copy(here, cli):
    apply = ("cells", "apply", "rule", "--no-report")
    for name, out in (("errors.csv", "stability"), ("cells.csv", here)):
        (here / "new").mkdir(exist_ok=True)
        file = shutil.copy(here / "cells.csv", here / "new" / name)
        assert "was not written by" in cli(*apply, file, "--out", out, status=2).err
    for file in ("new/errors.csv", "cells.csv"):  # by the second, summary.csv no longer lists the copy
        cli(*apply, file, "--out", "sorted")


def test_a_decimal_comma_is_read():
    words = "--max-leak 0,5% b=0,001 --confidence 99,999% --cost b=2,5 --out rule"
    options = parser().parse_args(f"{FIT} {words}".split())
    assert (options.max_leak, options.cost) == ([("*", 0.005), ("b", 0.001)], [("b", 2.5)])
    assert options.confidence == pytest.approx(0.99999)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--max-leak low", "'low' is not a share"),
        ("--prior a=nan", "'nan' is not a share"),
        ("--cost a=1,000", "could be 1000 or 1.000"),
        ("--cost a=inf", "'inf' is not a number"),
        ("--seed 1.5", "'1.5' is not a whole number"),
        ("--channels ,", "names nothing"),
    ],
)
def test_a_bad_value_is_explained(cli, words, message):
    assert message in cli(*f"{FIT} {words} --out rule".split(), status=2).err


def test_features_do_not_replace_a_users_table(here, cli):
    assert "was not written by" in cli("patients", "features", "x.csv", "--out", "table.csv", status=2).err


def test_a_result_saved_again_by_a_spreadsheet_is_still_replaced(here, cli):
    calls = here / "calls" / "calls.csv"
    before = calls.read_bytes()
    calls.write_bytes(before.replace(b",", b";"))
    cli(*FOLDERS["calls"].split(), "--no-report", "--out", "calls")
    assert calls.read_bytes() == before


def test_a_pattern_that_the_shell_left_is_expanded(here, cli):
    (here / "day [1]").mkdir()
    for name in ("b.csv", "a.csv"):
        shutil.copy(here / "cells.csv", here / "day [1]" / name)
    apply = ("cells", "apply", "rule", "--no-report", "--json", "--out", "day1")
    assert [file["file"] for file in cli(*apply, "day [1]/*.csv").json["files"]] == ["a.csv", "b.csv"]
    assert "*.fcs" in cli(*apply, "*.fcs", status=2).err


def test_a_pattern_names_the_tubes_of_a_class(here, cli):
    cells = pd.read_csv("cells.csv")
    for number, name in enumerate(["a1", "b1", "a2", "b2"]):
        cells[["CD4", "CD8"]][number::4].to_csv(f"{name}.csv", index=False)
    fit = ("cells", "fit", "--keep", "a", "--method", "lda", "--no-report", "--json", "--out", "tubes")
    in_full = cli(*fit, "--class", "a=a1.csv", "a=a2.csv", "b=b1.csv", "b=b2.csv").json
    assert cli(*fit, "--class", "a=a?.csv", "b=b*.csv").json == in_full


@pytest.mark.parametrize("out", FOLDERS)
def test_a_folder_that_cannot_be_written_is_found_before_any_reading(here, cli, out):
    for name in ("cells.csv", "table.csv"):
        (here / name).write_bytes(b"")
    assert "cannot be written" in cli(*FOLDERS[out].split(), "--out", "cells.csv/under", status=2).err


def test_running_out_of_memory_is_said(here, cli, monkeypatch):
    monkeypatch.setattr(cytorule.cells, "fit", lambda **_: np.empty(2**58), raising=False)
    assert "memory ran out" in cli(*FIT.split(), "--out", "rule", status=2).err
