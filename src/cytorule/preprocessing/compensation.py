"""The second step: which spillover matrix a file gets, and how undoing it mixes the file's columns."""

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.channels import find_detector
from cytorule.data.sample import Sample
from cytorule.data.spillover import UNREADABLE_MATRIX, Spillover, already_compensated
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import option

# What a model saves: "auto" for each file's own matrix, "none", or one matrix for every file.
Setting = Literal["auto", "none"] | Spillover
# What a user gives: a setting, or the path of a table that holds a matrix.
Compensation = str | os.PathLike[str] | Spillover


def as_setting(compensation: Compensation) -> Setting:
    """Return the setting that a user's choice stands for."""
    if compensation == "auto":
        return "auto"
    if compensation == "none":
        return "none"
    if not isinstance(compensation, Spillover):
        from cytorule.io.side_files import read_matrix

        detectors, matrix = read_matrix(os.fspath(compensation))
        compensation = Spillover(tuple(detectors), matrix)
    if not compensation.is_plausible:
        raise CytoruleError(
            "The matrix that was given cannot be a spillover matrix: each dye must have 1 in its own detector.",
            code="invalid_matrix",
            parameter="compensation",
        )
    return compensation


def matrix_for(sample: Sample, compensation: Setting) -> Spillover | None:
    """Return the matrix that changes this file's values, if any."""
    if compensation == "none" or _is_flowjo_export(sample):
        return None
    spillover = compensation if isinstance(compensation, Spillover) else sample.spillover
    if spillover is None or spillover.is_identity or not spillover.is_plausible:
        return None
    return spillover


def is_compensated(sample: Sample, compensation: Setting) -> bool:
    """Return whether a file's values end up compensated, by us or by an earlier program."""
    return _is_flowjo_export(sample) or sample.compensated or matrix_for(sample, compensation) is not None


def _is_flowjo_export(sample: Sample) -> bool:
    return already_compensated([channel.name for channel in sample.channels])


def why_uncompensated(sample: Sample) -> str:
    """Return the words that follow a file's name to say why no matrix has changed its values."""
    if _unreadable_matrix(sample):
        return "has a spillover matrix that cannot be used"
    if sample.spillover is None or not sample.spillover.is_plausible:
        return "has no spillover matrix"
    if sample.spillover.is_identity:
        return "has an empty spillover matrix (the identity)"
    return "is not compensated"


def _unreadable_matrix(sample: Sample) -> str:
    """Return why the file's matrix could not be read, or "" if it could or there is none."""
    return " ".join(note.message for note in sample.notes if note.code == UNREADABLE_MATRIX)


def _way_out() -> str:
    return f"Give a matrix with {option('compensation')}, or use {option('compensation', 'none')}."


def check_own_matrices(samples: Sequence[Sample]) -> None:
    """Refuse, all at once, the files whose own matrix cannot be used, or that lack one when others have one."""
    unreadable = [f"{s.name}: {cause} {_way_out()}" for s in samples if (cause := _unreadable_matrix(s))]
    refuse_all(unreadable, where="Compensation", code=UNREADABLE_MATRIX, parameter="compensation")
    compensated = next((sample for sample in samples if is_compensated(sample, "auto")), None)
    if compensated is None:
        return
    problems = [
        f"{sample.name} {why_uncompensated(sample)} and {compensated.name} is compensated, so they cannot be "
        f"compared. {_way_out()}"
        for sample in samples
        if not is_compensated(sample, "auto")
    ]
    refuse_all(problems, where="Compensation", code="mixed_compensation", parameter="compensation")


def detector_columns(sample: Sample, spillover: Spillover) -> list[int]:
    """Return the file's column for each detector of a matrix."""
    names = [channel.name for channel in sample.channels]
    # A file's own matrix spells each detector exactly, which is much quicker to see than to match.
    columns = [
        names.index(name) if names.count(name) == 1 else find_detector(sample, name)
        for name in spillover.channels
    ]
    if len(set(columns)) < len(columns):
        message = f"The spillover matrix names a channel of {sample.name} twice."
        raise CytoruleError(message, code="invalid_matrix", parameter="compensation", sample=sample.name)
    return columns


def _dye_columns(sample: Sample, spillover: Spillover) -> list[int]:
    """Return the column that holds each dye after compensation: that of the detector it is named after."""
    column_of = dict(zip(spillover.channels, detector_columns(sample, spillover), strict=True))
    for dye in spillover.dyes:
        if spillover.channel_of(dye) not in column_of:
            raise CytoruleError(
                f"The spectral matrix has a dye called {dye}. Name each dye after its brightest detector, "
                "whose channel then holds it.",
                code="invalid_matrix",
                parameter="compensation",
            )
    return [column_of[spillover.channel_of(dye)] for dye in spillover.dyes]


def spare_detectors(sample: Sample, compensation: Setting) -> set[int]:
    """Return the columns that a spectral matrix reads and gives to no dye. They stay raw."""
    spillover = matrix_for(sample, compensation)
    if spillover is None or spillover.is_square:
        return set()
    return set(detector_columns(sample, spillover)) - set(_dye_columns(sample, spillover))


def unmixing_weights(sample: Sample, columns: list[int], spillover: Spillover | None) -> tuple[Ints, Floats]:
    """Return `sources` and `weights`, so that raw[:, sources] @ weights.T is `columns` after compensation."""
    weights = np.eye(len(sample.channels))
    detectors: list[int] = []
    if spillover is not None:
        detectors = detector_columns(sample, spillover)
        dyes = detectors if spillover.dyes == spillover.channels else _dye_columns(sample, spillover)
        try:
            weights[np.ix_(dyes, detectors)] = spillover.unmixing_matrix().T
        except CytoruleError:
            raise CytoruleError(
                f"The spillover matrix for {sample.name} cannot be inverted. {_way_out()}",
                code="invalid_matrix",
                parameter="compensation",
                sample=sample.name,
            ) from None
    weights = weights.take(columns, axis=0)
    # The sources follow the model's order, so that a file's order of channels cannot change how a sum rounds.
    sources = np.array(list(dict.fromkeys(columns + detectors)), dtype=np.int64)
    sources = sources[weights[:, sources].any(axis=0)]
    return sources, weights.take(sources, axis=1)
