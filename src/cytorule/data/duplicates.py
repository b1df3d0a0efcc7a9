"""Find a tube that was given twice, under one name or two.

A copy would be both learnt from and tested on, which makes a rule look better than it is. Files are compared
by their bytes, which needs no parsing. Samples that are already open, and may never have been files, are
compared by their events.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cytorule.data.names import repeats
from cytorule.data.sample import Sample

Key = TypeVar("Key")

PROBED_BYTES = 256  # read from the middle of a file, where an FCS file has events and not its header
COMPARED_EVENTS = 2000  # spread over a sample; two acquisitions never agree in so many


def identical_files(paths: Mapping[Key, Path]) -> list[list[Key]]:
    """Return the groups of keys whose files hold the same bytes.

    Only files that agree in their size and their middle are read whole.
    """
    suspects = _alike(paths, lambda key: _probe(paths[key]))
    return [group for keys in suspects for group in _alike(keys, lambda key: _digest(paths[key]))]


def identical_samples(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the groups of indices whose samples hold the same events."""
    return repeats(
        (sample.events, hashlib.sha256(sample.preview(COMPARED_EVENTS).tobytes()).digest())
        for sample in samples
    )


def _alike(keys: Iterable[Key], fingerprint: Callable[[Key], Hashable]) -> list[list[Key]]:
    """Return the groups of two or more keys that have the same fingerprint."""
    listed = list(keys)
    return [[listed[index] for index in group] for group in repeats(map(fingerprint, listed))]


def _probe(path: Path) -> tuple[int, bytes]:
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(size // 2)
        return size, stream.read(PROBED_BYTES)


def _digest(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
