"""What each command pays for compilation on its first run after an install."""

import os
from collections.abc import Iterator
from unittest.mock import patch

from harness import Row
from recipes import RECIPES, among_demo_files, seconds_of

MOST_SECONDS = 20
# The default commands, and those with kernels of their own.
COMMANDS = {command: arguments for command, (_, arguments) in RECIPES.items() if command != "inspect"} | {
    "cells fit --method gates": "--class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --out gates",
    "cells export --to lut": "gates/model.json --sample mixed.fcs --out rule.lut",
    "patients study": "train.csv --positive aml --channels CD34,CD117 --draws 2 --out study",
}


def rows() -> Iterator[Row]:
    with among_demo_files() as folder:
        for number, (command, arguments) in enumerate(COMMANDS.items()):
            with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/kernels{number}"):
                first, second = (seconds_of(command, arguments) for _ in range(2))
            yield Row(
                f"Compilation for `{command}`",
                first - second,
                target=f"{MOST_SECONDS} s",
                met=first - second <= MOST_SECONDS,
                note=f"{second:.1f} s a run after that",
            )
