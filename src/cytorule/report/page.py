"""Assemble a result's page.

A command's figures and methods paragraph come from the module named after it (`cells/fit.py` for `cells fit`),
which offers `TITLE`, `charts(result)` and `methods(result)` and is imported only when asked for. Results that
are not written as a folder have a page of tables alone.
"""

import base64
import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cytorule import parallel
from cytorule.io.outputs import csv_bytes
from cytorule.report.charts import Chart, styled
from cytorule.report.svg import svg
from cytorule.result import FolderResult, Provenance, Result, Table
from cytorule.version import __version__
from cytorule.wording import listing

ROWS_SHOWN = 500
VALUES_SAVED = 40_000  # of one table, so that a page stays small however many files it covers


def html(result: Result) -> str:
    """Return the report as one HTML page that needs no other file and no network."""
    command = result.command
    with styled():
        return (
            _templates()
            .get_template("page.html")
            .render(
                result=result,
                title=_part(result).TITLE if isinstance(result, FolderResult) else command,
                version=__version__,
                charts=_charts(result),
                methods=_part(result).methods(result) if isinstance(result, FolderResult) else "",
                provenance=_provenance(command, result.provenance),
            )
        )


def notebook_html(result: Result) -> str:
    """Return the answer, the first figure and the main tables as a fragment without scripts."""
    with styled():
        return _templates().get_template("notebook.html").render(result=result, charts=_charts(result, 1))


def figures(result: Result) -> dict[str, Figure]:
    """Return the report's figures by name. They belong to no window; use `savefig` to keep one."""
    with styled():
        return {chart.key: chart.figure for chart in _charts(result)}


def _part(result: Result) -> Any:
    return import_module(f"cytorule.report.{result.command.replace(' ', '.')}")


def _charts(result: Result, most: int | None = None) -> list[Chart]:
    return list(islice(_part(result).charts(result), most)) if isinstance(result, FolderResult) else []


def _provenance(command: str, provenance: Provenance) -> list[Table]:
    run = {"version": f"cytorule {__version__}", "command": command, "seed": provenance.seed}
    settings = [(name, _setting(value)) for name, value in {**run, **provenance.settings}.items()]
    paths = list(dict.fromkeys(map(Path, provenance.inputs)))
    note = "Checksums are of the files as they were when this report was made."
    return [
        Table("settings", "Settings", ["Setting", "Value"], [row for row in settings if row[1]]),
        Table("inputs", "Input files", ["File", "Bytes", "SHA-256"], parallel.run(_input, paths), note=note),
    ]


def _setting(value: Any) -> str:
    """Return a setting as text, with files by name alone."""
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_setting(item)}" for name, item in value.items())
    if isinstance(value, list | tuple | set | np.ndarray):
        return listing(map(_setting, value), 60)
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        return Path(value).name
    if isinstance(value, str | int | float | np.generic):
        return str(value)
    return "" if value is None else f"a {type(value).__name__} in memory"


def _input(path: Path) -> tuple[str, int | None, str]:
    if not path.is_file():
        return path.name, None, "no longer there"
    with path.open("rb") as file:
        return path.name, path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _laid_out(table: Table) -> dict[str, Any]:
    """Return what the template needs of a table: text to show, which columns are numbers, and the CSV."""
    top = replace(table, rows=table.rows[:ROWS_SHOWN])
    saved = table.rows[: max(ROWS_SHOWN, VALUES_SAVED // len(table.columns))]
    columns = zip(*top.rows, strict=True)
    return {
        "rows": top.shown(),
        "numeric": [any(not isinstance(value, str | None) for value in column) for column in columns],
        "saved": len(saved),
        "csv": _encoded(csv_bytes([table.columns, *saved])),
    }


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("cytorule.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(svg=svg, encoded=_encoded, laid_out=_laid_out, count="{:,}".format)
    return templates
