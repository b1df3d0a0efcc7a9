"""The `cells` commands, a file for each."""

from cytorule.cli.cells import apply, calibrate, export, fit, stability
from cytorule.cli.options import Commands, group


def register(commands: Commands) -> None:
    cells = group(commands, "cells", "learn, apply and export rules that sort cells", fit.EXAMPLE)
    for module in (fit, apply, calibrate, stability, export):
        module.register(cells)
