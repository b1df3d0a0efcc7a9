"""Assemble a result's page.

A command's figures and methods paragraph come from the module named after it (`cells/fit.py` for `cells fit`),
which offers `TITLE`, `charts(result)` and `methods(result)` and is imported only when asked for. Results that
are not written as a folder have a page of tables alone.
"""

import base64
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cytorule.io.outputs import csv_bytes
from cytorule.report.charts import Chart, styled
from cytorule.report.provenance import inputs_table, settings_table
from cytorule.report.svg import svg
from cytorule.result import FolderResult, Result, Table
from cytorule.version import __version__

ROWS_SHOWN = 500
VALUES_SAVED = 40_000  # of one table, so that a page stays small however many files it covers


def html(result: Result) -> str:
    """Return the report as one HTML page that needs no other file and no network."""
    contents = {
        "title": _part(result).TITLE if isinstance(result, FolderResult) else result.command,
        "charts": _drawn(result),
        "methods": _part(result).methods(result) if isinstance(result, FolderResult) else "",
        "provenance": [settings_table(result), inputs_table(result)],
    }
    return _templates().get_template("page.html").render(result=result, version=__version__, **contents)


def notebook_html(result: Result) -> str:
    """Return the answer, the first figure and the main tables as a fragment without scripts."""
    return _templates().get_template("notebook.html").render(result=result, charts=_drawn(result, 1))


def figures(result: Result) -> dict[str, Figure]:
    """Return the report's figures by name. They belong to no window; use `savefig` to keep one."""
    with styled():
        return {chart.key: chart.figure for chart in _charts(result)}


def _drawn(result: Result, most: int | None = None) -> list[tuple[Chart, str]]:
    """Return the first charts, each with its figure as SVG."""
    with styled():
        return [(chart, svg(chart.figure)) for chart in islice(_charts(result), most)]


def _part(result: Result) -> Any:
    return import_module(f"cytorule.report.{result.command.replace(' ', '.')}")


def _charts(result: Result) -> Iterable[Chart]:
    return _part(result).charts(result) if isinstance(result, FolderResult) else []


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
    templates.filters.update(encoded=_encoded, laid_out=_laid_out, count="{:,}".format)
    return templates
