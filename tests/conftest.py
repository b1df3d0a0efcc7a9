import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from cytorule.cli.main import parser, run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

DATA = Path(os.environ.get("CYTORULE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are absent; set CYTORULE_DATA to their folder")
    return DATA


@pytest.fixture
def cli(capsys):
    """Run a command in this process. `json` holds the result if --json was given."""

    def call(*arguments, status=0):
        words = [str(word) for word in arguments]
        try:
            code = run(words)
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in words and out else None)

    return call


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `cytorule demo` fills, and its result. Read it; do not write to it."""
    folder = tmp_path_factory.mktemp("demo")
    options = parser().parse_args(["demo", "--out", str(folder), "--no-report"])
    return SimpleNamespace(folder=folder, result=options.run(options))


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
