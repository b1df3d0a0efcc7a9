"""Decorators for kernels: functions over arrays that numba compiles on first use and keeps on disk.

Kernels release the GIL, so threads can run them side by side. As in NumPy, division by zero gives infinity.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from inspect import ismodule
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# The compiler may add terms in any order, fuse a multiplication with an addition, and ignore the sign of zero.
REGROUP_SUMS = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk, with exact IEEE arithmetic."""
    return _cached_kernel(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be regrouped so that they run in vector registers.

    NaN and infinity keep their meaning. The last digits may depend on the length of a loop, so this is
    for fitting and summaries, never for a score that is compared with a cutoff.
    """
    return _cached_kernel(function, fastmath=REGROUP_SUMS)


def inner_kernel(function: Function) -> Function:
    """Like `summing_kernel`, for a function that only kernels call. With no way in from Python it compiles sooner.

    It is always copied into its caller. A function that is called instead gets compiled twice, by itself and with
    the caller, and the copies may group their sums differently. The run that compiles would use one and later
    runs the other, so their last digits would differ. For that reason no kernel calls a `summing_kernel`.
    """
    return _inlined_kernel(function, fastmath=REGROUP_SUMS)


def exact_inner_kernel(function: Function) -> Function:
    """Like `inner_kernel`, with the exact arithmetic of `kernel`."""
    return _inlined_kernel(function, fastmath=False)


def _inlined_kernel(function: Function, fastmath: bool | set[str]) -> Function:
    decorate = numba.njit(
        error_model="numpy",
        fastmath=fastmath,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(Function, decorate(function))


def _cached_kernel(function: Function, fastmath: bool | set[str]) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # no folder for the cache can be written, so each run compiles anew
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """What `cache=True` gives a function, except that it loads sooner, mends itself and is never out of date."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba looks only at the kernel's own file, so an upgrade could leave it with old code from another.
        return (
            super()._index_key(signature, codegen),
            frozenset(_ingredients(self._py_func)),
            _checksum(__file__),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the machine code that was saved for `signature`, or None to have it compiled."""
        # numba would first import its whole compiler, and SciPy with it. Saved code needs only the runtime.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:
            # A full disk or a crash can damage the cache, and unpickling it may then raise almost anything.
            self.flush()
            return None


def _ingredients(function: Callable[..., Any]) -> Iterator[str]:
    """Yield the constants that are compiled into a kernel, and a checksum of each file that gives it code."""
    yield _checksum(function.__code__.co_filename)
    names = _names_in(function.__code__)
    used: dict[str, Any] = {name: function.__globals__.get(name) for name in names}
    for module in [
        value for value in used.values() if ismodule(value) and value.__name__.startswith("cytorule.")
    ]:
        used |= {name: value for name, value in vars(module).items() if name in names}
    for name, value in used.items():
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            yield f"{name} = {value.tolist() if isinstance(value, np.ndarray) else value!r}"
        elif hasattr(value, "__wrapped__") and value.__wrapped__ is not function:  # a kernel or an intrinsic
            yield from _ingredients(value.__wrapped__)


def _names_in(code: CodeType) -> set[str]:
    """Return the names that a function uses, in its comprehensions too."""
    return set(code.co_names).union(
        *(_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    )


@cache
def _checksum(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@cache
def _announce_once() -> None:
    logging.getLogger("cytorule").info("Compiling for this computer. This happens once per install.")


class _Announcer(event.Listener):  # type: ignore[misc]
    """Tells the user why the first run is slow."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("cytorule."):
            _announce_once()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
