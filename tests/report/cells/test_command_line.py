"""The command that a report offers for copying."""

import shlex

from cells.gaussian_cells import fit, frame

from cytorule.report.cells.command_line import command_line


def test_the_command_that_is_shown_repeats_the_fit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame({"good": 300, "bad cells": 600}, [3, 0]).to_csv("my cells.csv", index=False)
    result = fit(tmp_path / "my cells.csv", channels=["CD45", "CD19"], max_leak=0.05, seed=4)
    assert str(tmp_path) not in shlex.join(command_line(result))
    again = cli(*command_line(result)[1:], "--max-leak", "5%", "--no-report", "--json").json
    assert again["cutoff"] == result.model.cutoff
