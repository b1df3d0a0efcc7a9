"""Settings for a process that exists to run one command. The library never makes them in a host program."""

import gc
import os
import sys
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import NoReturn

# Importing the libraries makes some 400,000 objects that live until the end, so searching them for garbage is futile.
OBJECTS_BETWEEN_COLLECTIONS = 600_000
# SciPy asks for every name in NumPy, which would import these tools for programmers.
UNUSED_PARTS_OF_NUMPY = ("f2py", "testing")


def prepare() -> None:
    """Set the process up, before any numerical library is imported."""
    # We share work among threads by file, fold and block. BLAS threads would only compete with ours.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if (threads := os.environ.get("CYTORULE_THREADS", "").strip()).isdecimal():
        # Arrow, which reads Parquet, goes by the second.
        for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
            os.environ.setdefault(name, str(max(1, int(threads))))
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for part in UNUSED_PARTS_OF_NUMPY:
        _import_on_first_use("numpy", part)


def _import_on_first_use(package: str, part: str) -> None:
    spec = find_spec(f"{package}.{part}")
    if spec and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(import_module(package), part, module)


def leave(status: int) -> NoReturn:
    """Exit without a last search for garbage."""
    gc.freeze()
    sys.exit(status)
