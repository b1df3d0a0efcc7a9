"""What each command pays for compilation on its first run after an install."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import CYTORULE, Row, process

from cytorule import simulate

TUBES = "--class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow"
COMMANDS = {
    "cells fit": f"{TUBES} --out rule",
    "cells fit --method gates": f"{TUBES} --no-report --out gates",
    "cells apply": "rule/model.json mixed.fcs --no-report --out sorted",
    "cells export --to lut": "gates/model.json --sample mixed.fcs --out rule.lut",
    "patients fit": "train.csv --positive aml --channels CD34,CD117 --no-report --out classifier",
    "patients study": "train.csv --positive aml --channels CD34,CD117 --draws 2 --no-report --out study",
}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for write in (simulate.write_cells, simulate.write_patients):
            write(Path(folder), np.random.default_rng(0))
        for number, (command, options) in enumerate(COMMANDS.items()):
            with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/kernels{number}"):
                first, second = (
                    process(CYTORULE, *command.split(), *options.split()).seconds for _ in range(2)
                )
            note = f"{second:.1f} s a run after that"
            yield Row(
                f"Compilation for `{command}`",
                first - second,
                target="20 s",
                met=first - second <= 20,
                note=note,
            )
