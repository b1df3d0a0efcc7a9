"""The command that repeats a fit of cells, which its report offers for copying."""

from pathlib import Path
from typing import Any

from cytorule.cells.commands.fit.result import CellFit

# The options that are repeated, in order. One that is empty, or has the default given here, is left out.
REPEATED: dict[str, Any] = {
    "data": None,
    "label": None,
    "gates": None,
    "parent": None,
    "keep": None,
    "purge": None,
    "group": None,
    "channels": None,
    "dataset": None,
    "method": None,
    "compensation": "auto",
    "transform": "auto",
    "clean": "auto",
    "max_gates": 5,
    "confidence": 0.95,
    "seed": 0,
}


def command_line(fit: CellFit) -> list[str]:
    """Return the words of the command, without its target. Files go by name only, so that no path is shared."""
    settings = {**fit.provenance.settings, "method": fit.model.method, "seed": fit.provenance.seed}
    settings["channels"] = ",".join(settings["channels"] or ())
    words = ["cytorule", "cells", "fit"]
    for name, files in settings["classes"].items():
        for file in files:
            words += ["--class", f"{name}={_word(file)}"]
    for parameter, default in REPEATED.items():
        value = settings[parameter]
        if value and value != default:
            values = value if isinstance(value, list) else [value]
            words += [f"--{parameter.replace('_', '-')}", *map(_word, values)]
    words += [f"--{switch.replace('_', '-')}" for switch in ("allow_small", "rectangles") if settings[switch]]
    return [*words, "--out", "rule"]


def _word(value: Any) -> str:
    return value.name if isinstance(value, Path) else str(value)
