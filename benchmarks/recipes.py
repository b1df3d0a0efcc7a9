"""The README's recipes on the demo's files, each as a whole process that writes its report."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
from harness import CYTORULE, Row, process

from cytorule import simulate

RUNS = 3  # the shortest counts, since the first may compile

# By command: its data in words, and its arguments. A fit comes before the command that uses its model.
RECIPES = {
    "inspect": ("30,000 events", "mixed.fcs"),
    "cells fit": (
        "2 tubes of 30,000 events",
        "--class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --max-leak 0.1% --out rule",
    ),
    "cells apply": ("30,000 events", "rule/model.json mixed.fcs --out sorted"),
    "populations fit": ("3 samples, 7 populations", "--data gated?.fcs --gates gates.xml --out gating"),
    "populations apply": ("4 samples of 8,000 events", "gating/model.json new?.fcs --out gated"),
    "patients fit": ("40 subjects × 7 tubes", "train.csv --positive aml --out classifier"),
    "patients predict": ("6 subjects × 7 tubes", "classifier/model.json new.csv --out calls"),
}


@contextmanager
def among_demo_files() -> Iterator[Path]:
    """Work in a temporary folder that holds the files which the demo simulates."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rng = np.random.default_rng(0)
        for write in (simulate.write_cells, simulate.write_patients, simulate.write_populations):
            write(Path(folder), rng)
        yield Path(folder)


def seconds_of(command: str, arguments: str) -> float:
    return process(CYTORULE, *command.split(), *arguments.split()).seconds


def rows() -> Iterator[Row]:
    with among_demo_files():
        for command, (data, arguments) in RECIPES.items():
            yield Row(f"`{command}`, {data}", min(seconds_of(command, arguments) for _ in range(RUNS)))
