"""Decorators for kernels: functions over arrays that numba compiles on first use and keeps on disk.

Kernels release the GIL, so threads can run them side by side. As in NumPy, division by zero gives infinity.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.errors import NumbaError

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
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder for the cache can be written, so each run compiles anew
        return cast(Function, numba.njit(**options)(function))
    load_or_compile = dispatcher.compile

    def compile_despite_damage(signature: Any) -> Any:
        try:
            return load_or_compile(signature)
        except NumbaError:  # a fault in the kernel itself
            raise
        except Exception:
            # A full disk or a crash can damage the cache, and unpickling it may then raise almost anything.
            # `recompile` empties it. That is done on a fresh dispatcher, as other threads may be using ours.
            numba.njit(cache=True, **options)(function).recompile()
            return load_or_compile(signature)

    dispatcher.compile = compile_despite_damage
    return cast(Function, dispatcher)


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
