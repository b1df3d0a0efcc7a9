"""Following long work, and cancelling it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Progress:
    """`done` of the `total` items of one step, such as "Reading files", are finished."""

    step: str
    done: int
    total: int


class Cancelled(Exception):
    """The work was cancelled. It wrote nothing, and earlier results are unchanged."""


class Signal(Protocol):
    """An event from `threading` or `multiprocessing`."""

    def is_set(self) -> bool: ...


_callback: ContextVar[Callable[[Progress], None] | None] = ContextVar("callback", default=None)
_cancel: ContextVar[Signal | None] = ContextVar("cancel", default=None)


@contextmanager
def watching(
    progress: Callable[[Progress], None] | None = None, *, cancel: Signal | None = None
) -> Iterator[None]:
    """Follow any analysis that runs inside the block.

    Parameters
    ----------
    progress
        Called with a `Progress` as each long step starts, and after each of its items.
    cancel
        Once this event is set, the analysis raises `Cancelled` at the next file, block or fold.
    """
    callback_token, cancel_token = _callback.set(progress), _cancel.set(cancel)
    try:
        yield
    finally:
        _callback.reset(callback_token)
        _cancel.reset(cancel_token)


def announce(progress: Progress) -> None:
    """Tell whoever is watching."""
    callback = _callback.get()
    if callback is not None:
        callback(progress)


def stop_if_cancelled() -> None:
    """Raise `Cancelled` if the watcher has asked for that."""
    cancel = _cancel.get()
    if cancel is not None and cancel.is_set():
        raise Cancelled("The work was cancelled.")
