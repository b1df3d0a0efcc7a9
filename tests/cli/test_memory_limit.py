import subprocess
import sys

import pytest

from cytorule.cli.memory_limit import run_watched


def under_limit(megabytes, *words):
    program = [sys.executable, "-c", "from cytorule.cli.main import main; main()", *map(str, words)]
    command = ["bash", "-c", f'ulimit -v {megabytes * 1000}; exec "$@"', "bash", *program]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(("megabytes", "status"), [(2000, 0), (300, 2), (120, 2)])
def test_a_command_runs_or_says_that_memory_ran_out(demo, tmp_path, megabytes, status):
    apply = ("cells", "apply", demo.folder / "rule", demo.folder / "cells/mixed.fcs", "--no-report")
    ended = under_limit(megabytes, *apply, "--out", tmp_path)
    assert ended.returncode == status, ended.stderr
    assert ("memory ran out" in ended.stderr) == bool(status)
    assert (tmp_path / "summary.csv").exists() == (status == 0)


@pytest.mark.parametrize(("code", "explained"), [("import os; os._exit(134)", True), ("exit(2)", False)])
def test_only_an_abrupt_end_is_put_down_to_memory(capsys, code, explained):
    assert run_watched([sys.executable, "-c", code], 10**9, (0, 2)) == 2
    assert ("1,000 MB" in capsys.readouterr().err) == explained
