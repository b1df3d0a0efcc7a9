"""How a message names a parameter or a command, which depends on the face that the reader is using.

The library writes `option("max_leak")`. A Python user reads `max_leak`, and a user of the command line,
which runs the library inside `using`, reads --max-leak.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Face:
    """The words of the Python face. Another face overrides both methods."""

    def option(self, parameter: str, value: object = None) -> str:
        return f"`{parameter}`" if value is None else f"`{parameter}={value!r}`"

    def command(self, name: str) -> str:
        return f"`cytorule.{name.replace('gates ', 'gating ').replace(' ', '.')}`"


_current = ContextVar("face", default=Face())  # noqa: B039 (a Face is frozen)


def current() -> Face:
    """Return the face that is in use."""
    return _current.get()


@contextmanager
def using(face: Face) -> Iterator[None]:
    """Word every message that is made inside the block for `face`."""
    token = _current.set(face)
    try:
        yield
    finally:
        _current.reset(token)


def option(parameter: str, value: object = None) -> str:
    """Return how the reader would give a parameter, named here as in Python, perhaps with a value."""
    return current().option(parameter, value)


def command(name: str) -> str:
    """Return how the reader would run a command, named here as on the command line: "cells fit"."""
    return current().command(name)
