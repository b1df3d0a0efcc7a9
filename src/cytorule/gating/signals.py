"""Find the signals of gates in a file, and compute them from its raw events, compensated exactly once."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.data.channels import channel_key, find_detector, match
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import COMPENSATED, UNREADABLE_MATRIX, Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.gating.geometry.axes import Signal
from cytorule.preprocessing.compensation import detector_columns


class Reading(NamedTuple):
    """The signals in one block of events."""

    values: dict[Signal, Floats]  # computed with 0 in place of NaN and infinity
    non_finite: Mask | None  # events x columns: where the columns in use hold those, if anywhere


class _Found(NamedTuple):
    signal: Signal  # under the file's own name for it
    weights: Floats  # on each of the file's columns


class Signals:
    """Signals as weighted sums of one sample's columns.

    Attributes
    ----------
    weights
        For each signal that was added, its weight on each column.
    in_file
        Each signal as this file names and compensates it, for programs that match names exactly.
    """

    def __init__(self, matrices: Sequence[Spillover], sample: Sample):
        self._matrices = matrices
        self._sample = sample
        self._names = [channel.name for channel in sample.channels]
        self._dye_weights: dict[int, Floats] = {}  # dyes x columns, by the number of the matrix
        self._terms: dict[Signal, list[tuple[int, float]]] = {}  # column and weight, where that is not 0
        self.weights: dict[Signal, Floats] = {}
        self.in_file: dict[Signal, Signal] = {}

    def add(self, signal: Signal) -> None:
        """Find a signal in the sample, or refuse."""
        if signal in self.weights:
            return
        if isinstance(signal.compensation, int):
            found = self._dye(signal, signal.compensation)
        else:
            found = self._detector(signal)
        self.in_file[signal] = found.signal
        self.weights[signal] = found.weights
        self._terms[signal] = [
            (column, weight) for column, weight in enumerate(found.weights.tolist()) if weight
        ]

    def read(self, block: Values) -> Reading:
        """Return the values of every signal in a block of raw events."""
        used = {column for terms in self._terms.values() for column, _ in terms}
        finite = np.isfinite(block)
        non_finite = None
        if not finite.all():
            block = np.where(finite, block, 0)
            non_finite = ~finite & np.isin(range(len(self._names)), list(used))
        columns = {column: block[:, column].astype(np.float64) for column in used}

        # A matrix product would round differently with the number of signals and events, and so could move an
        # event across an edge. Adding term by term gives each event the same value in every block.
        values = {}
        for signal, terms in self._terms.items():
            values[signal] = np.zeros(len(block))
            for column, weight in terms:
                values[signal] += weight * columns[column]
        return Reading(values, non_finite)

    def _detector(self, signal: Signal) -> _Found:
        """Find a detector, as it is or compensated by the file's own matrix."""
        sample = self._sample
        drawn_on_compensated_file = bool(COMPENSATED.match(signal.name))
        compensate = signal.compensation == "file" or drawn_on_compensated_file
        column = self._compensated_column(signal) if compensate else column_of(sample, signal)
        column_is_compensated = bool(COMPENSATED.match(self._names[column]))
        if column_is_compensated and not compensate:
            raise self._mismatch(
                f"It is drawn on {signal.name} before compensation, which {sample.name} lacks.", signal
            )
        if (
            compensate
            and not column_is_compensated
            and any(n.code == UNREADABLE_MATRIX for n in sample.notes)
        ):
            raise CytoruleError(
                f"It needs the spillover matrix of {sample.name}, which cannot be read. Draw the gate under a "
                "matrix that is saved with the gates, or export the file again.",
                code=UNREADABLE_MATRIX,
                sample=sample.name,
            )
        if compensate and column in self._weights_of_own_matrix:
            return _Found(Signal(self._names[column], "file"), self._weights_of_own_matrix[column])
        if drawn_on_compensated_file and not column_is_compensated:
            raise self._mismatch(
                f"It is drawn on {signal.name}, and {sample.name} has no matrix for that.", signal
            )
        return self._as_stored(column)

    def _dye(self, signal: Signal, number: int) -> _Found:
        """Find a dye of one of the gates' own matrices."""
        matrix = self._matrices[number]
        detector = Signal(matrix.channel_of(signal.name), marker=signal.marker)
        has_raw_detectors = set(matrix.channels) <= set(self._names)
        if already_compensated(self._names) and not has_raw_detectors:
            column = self._compensated_column(detector)
            if not COMPENSATED.match(self._names[column]):
                raise self._mismatch(
                    f"{self._sample.name} is compensated, but not in {detector.name}.", detector
                )
            return self._as_stored(column)
        if signal.marker:
            column_of(self._sample, detector)  # refuses a file with another marker on that detector
        if number not in self._dye_weights:
            columns = [find_detector(self._sample, name) for name in matrix.channels]
            self._dye_weights[number] = self._unmixing_weights(matrix, columns)
        return _Found(Signal(signal.name, number), self._dye_weights[number][matrix.dyes.index(signal.name)])

    def _as_stored(self, column: int) -> _Found:
        weights = np.zeros(len(self._names))
        weights[column] = 1
        return _Found(Signal(self._names[column]), weights)

    @cached_property
    def _weights_of_own_matrix(self) -> dict[int, Floats]:
        """For each column that the file's own matrix compensates, the weights that do so."""
        matrix = self._sample.spillover
        if matrix is None:
            return {}
        columns = detector_columns(self._sample, matrix)
        return dict(zip(columns, self._unmixing_weights(matrix, columns), strict=True))

    def _unmixing_weights(self, matrix: Spillover, columns: list[int]) -> Floats:
        """Return dyes x all of the file's columns, given the column of each of the matrix's detectors."""
        return matrix.unmixing_matrix().T @ np.eye(len(self._names))[columns]

    def _compensated_column(self, signal: Signal) -> int:
        """Return a detector's column, choosing the compensated one in a file that holds both."""
        if already_compensated(self._names) and not COMPENSATED.match(signal.name):
            signal = Signal(f"Comp-{signal.name}", marker=signal.marker)
        return column_of(self._sample, signal)

    def _mismatch(self, message: str, signal: Signal) -> CytoruleError:
        return CytoruleError(
            message, code="compensation_mismatch", sample=self._sample.name, channel=signal.name
        )


def column_of(sample: Sample, signal: Signal) -> int:
    """Return the column with a signal's detector and marker, or refuse."""
    return match(sample, Channel(signal.name, signal.marker))


def same_matrix(first: Spillover, second: Spillover) -> bool:
    """Say whether two matrices agree, allowing for FlowJo's single precision and its spelling of names."""

    def names(matrix: Spillover) -> tuple[list[str], list[str]]:
        rows = [channel_key(matrix.channel_of(dye)) for dye in matrix.dyes]
        return rows, [channel_key(detector) for detector in matrix.channels]

    return names(first) == names(second) and np.allclose(first.matrix, second.matrix, rtol=1e-6, atol=1e-9)
