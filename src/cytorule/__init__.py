"""Objective decision rules from labelled flow cytometry data.

The analyses load on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.lazy import on_first_use
from cytorule.progress import Cancelled, Progress, watching
from cytorule.result import Result, set_reporter
from cytorule.version import __version__

if TYPE_CHECKING:
    from cytorule import cells, estimators, gating, patients, populations, report
    from cytorule.inspection import inspect
    from cytorule.io.events import read
    from cytorule.model_file import load, save
    from cytorule.numerics.lasso.path import lasso_path

__all__ = [
    "Cancelled",
    "CytoruleError",
    "Finding",
    "Progress",
    "Result",
    "__version__",
    "cells",
    "estimators",
    "gating",
    "inspect",
    "lasso_path",
    "load",
    "patients",
    "populations",
    "read",
    "report",
    "save",
    "watching",
]

# The module that holds each name; "" for a name that is itself a subpackage.
_HOMES = {
    "cells": "",
    "estimators": "",
    "gating": "",
    "inspect": "inspection",
    "lasso_path": "numerics.lasso.path",
    "load": "model_file",
    "patients": "",
    "populations": "",
    "read": "io.events",
    "report": "",
    "save": "model_file",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)

# `report` imports the results, so they cannot import it. The two are joined here, above both.
set_reporter(lambda: import_module("cytorule.report"))
