"""Checksums of the user's files, which a report lists.

Those of a few gigabytes take a second or two. So a command that will write a report takes them ahead, on one more
thread, in the moments when its analysis leaves a core free.
"""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import Event

# A thread that hashes waits its turn in the interpreter after each read, so it reads much at a time.
BYTES_PER_READ = 2**24

Stamp = tuple[int, ...]  # changes whenever a file does


class _Ahead:
    def __init__(self) -> None:
        self.pool, self.ended = ThreadPoolExecutor(1), Event()
        self.checksums: dict[Path, Future[tuple[Stamp, str]]] = {}


_ahead: ContextVar[_Ahead | None] = ContextVar("checksums_ahead", default=None)


@contextmanager
def taken_ahead() -> Iterator[None]:
    """Inside the block, begin the checksum of each file as soon as it is named to `expect`."""
    ahead = _Ahead()
    token = _ahead.set(ahead)
    try:
        yield
    finally:
        _ahead.reset(token)
        ahead.ended.set()
        ahead.pool.shutdown(cancel_futures=True)


def expect(path: Path) -> None:
    """Say that a file's checksum may be asked for."""
    if (ahead := _ahead.get()) and path not in ahead.checksums:
        ahead.checksums[path] = ahead.pool.submit(_hashed, path, ahead.ended)


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file as it is now."""
    begun = ahead.checksums.get(path) if (ahead := _ahead.get()) else None
    if begun and not begun.cancel() and not begun.exception():
        stamp, digest = begun.result()
        if stamp == _stamp(path):
            return digest
    return _hashed(path, Event())[1]


def _hashed(path: Path, needless: Event) -> tuple[Stamp, str]:
    stamp, digest = _stamp(path), hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while not needless.is_set() and (piece := file.read(min(stamp[0], BYTES_PER_READ))):
            digest.update(piece)
    return stamp, digest.hexdigest()


def _stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
