"""Tubes that were given twice. A rule that is tested on a copy of its training data looks better than it is."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from cytorule.data.cohort import Cohort
from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.wording import joined

COMPARED_EVENTS = 2_000  # of each sample, spread over its acquisition
COMPARED_BYTES = 256  # from the middle of each file, before any file is read whole


def duplicate_samples(samples: Sequence[Sample]) -> list[Finding]:
    """Return an error for each group of samples that hold the same events, whatever their keywords say."""

    def fingerprint(index: int) -> Hashable:
        sample = samples[index]
        return sample.events, hashlib.sha256(sample.preview(COMPARED_EVENTS).tobytes()).digest()

    errors = []
    for group in _groups_alike(range(len(samples)), fingerprint):
        names = [samples[index].name for index in group]
        message = f"{joined(names)} hold the same events. Give each file once."
        errors.append(Finding("duplicate_file", "error", message, sample=names[-1]))
    return errors


def identical_files(files: Mapping[int, Path]) -> list[list[int]]:
    """Return the groups of keys whose files hold the same bytes.

    A study can be many gigabytes, so only files that agree in their size and their middle are read whole.
    """
    identical = []
    for candidates in _groups_alike(list(files), lambda key: _size_and_middle(files[key])):
        identical += _groups_alike(candidates, lambda key: _checksum(files[key]))
    return identical


def duplicate_files(cohort: Cohort) -> list[Finding]:
    """Return an error for each group of a cohort's files that hold the same bytes."""
    owners = [sample for sample, _ in cohort.files]
    paths = list(cohort.files.values())
    errors = []
    for group in identical_files(dict(enumerate(paths))):
        names = list(dict.fromkeys(paths[index].name for index in group))
        samples = list(dict.fromkeys(owners[index] for index in group))
        if len({paths[index] for index in group}) == 1:
            fault = f"{names[0]} is listed more than once"
        else:
            fault = f"{joined(paths[index].name for index in group)} hold the same bytes"
        message = f"{fault} (for {joined(samples)}). Keep only one."
        errors.append(Finding("duplicate_file", "error", message, sample=samples[-1]))
    return errors


def _groups_alike(keys: Sequence[int], fingerprint: Callable[[int], Hashable]) -> list[list[int]]:
    """Return the groups of two or more keys that have the same fingerprint."""
    groups: dict[Hashable, list[int]] = {}
    for key in keys:
        groups.setdefault(fingerprint(key), []).append(key)
    return [group for group in groups.values() if len(group) > 1]


def _size_and_middle(path: Path) -> tuple[int, bytes]:
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(size // 2)
        return size, stream.read(COMPARED_BYTES)


def _checksum(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
