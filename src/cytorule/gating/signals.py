"""Find a gate's signals in a file, and compute them from its raw events, compensated exactly once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.data.channels import find_detector, match
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import COMPENSATED, already_compensated
from cytorule.errors import CytoruleError
from cytorule.gating.axes import Matrix, Signal


class Signals:
    """Signals as weighted sums of one sample's columns."""

    def __init__(self, matrices: Sequence[Matrix], sample: Sample):
        self._matrices, self._sample = matrices, sample
        self._names = [channel.name for channel in sample.channels]
        self._unmixings: dict[int, Floats] = {}
        self._terms: dict[Signal, list[tuple[int, float]]] = {}  # the weights that are not 0, by column
        self.weights: dict[Signal, Floats] = {}
        self.as_found: dict[Signal, Signal] = {}  # as a program that matches names exactly must be told them

    def add(self, signal: Signal) -> None:
        if signal not in self.weights:
            number = signal.compensation
            found = self._dye(signal, number) if isinstance(number, int) else self._detector(signal)
            self.as_found[signal], self.weights[signal] = found
            self._terms[signal] = [term for term in enumerate(found[1].tolist()) if term[1]]

    def read(self, block: Values) -> tuple[dict[Signal, Floats], Mask | None]:
        """Return each signal's values and, if the block has any NaN or infinity, where; those count as 0."""
        used = {column for terms in self._terms.values() for column, _ in terms}
        finite, broken = np.isfinite(block), None
        if not finite.all():
            block, broken = np.where(finite, block, 0), ~finite & np.isin(range(len(self._names)), list(used))
        columns = {column: block[:, column].astype(np.float64) for column in used}
        # Term by term, since a matrix product rounds differently as other signals or events join it.
        values = {signal: np.zeros(len(block)) for signal in self._terms}
        for total, terms in zip(values.values(), self._terms.values(), strict=True):
            for column, weight in terms:
                total += weight * columns[column]
        return values, broken

    def _detector(self, signal: Signal) -> tuple[Signal, Floats]:
        """A detector, as it is or compensated by the file's matrix."""
        sample, named_compensated = self._sample, bool(COMPENSATED.match(signal.name))
        compensate = signal.compensation == "file" or named_compensated
        column = self._compensated_copy(signal) if compensate else column_of(sample, signal)
        is_compensated = COMPENSATED.match(self._names[column])
        if is_compensated and not compensate:
            raise CytoruleError(
                f"It is drawn on {signal.name} before compensation, which {sample.name} lacks."
            )
        if compensate and column in self._own:
            return Signal(self._names[column], "file"), self._own[column]
        if named_compensated and not is_compensated:
            raise CytoruleError(f"It is drawn on {signal.name}, and {sample.name} has no matrix for that.")
        return self._plain(column)

    def _dye(self, signal: Signal, number: int) -> tuple[Signal, Floats]:
        """A row of one of the gates' own matrices."""
        matrix = self._matrices[number]
        detector = Signal(matrix.detector(signal.name), marker=signal.marker)
        if already_compensated(self._names) and not set(matrix.detectors) <= set(self._names):
            column = self._compensated_copy(detector)
            if not COMPENSATED.match(self._names[column]):
                raise CytoruleError(f"{self._sample.name} is compensated, but not in {detector.name}.")
            return self._plain(column)
        if signal.marker:
            column_of(self._sample, detector)  # refuses another marker
        if number not in self._unmixings:
            columns = [find_detector(self._sample, name) for name in matrix.detectors]
            self._unmixings[number] = matrix.unmixing() @ np.eye(len(self._names))[columns]
        return Signal(signal.name, number), self._unmixings[number][matrix.dyes.index(signal.name)]

    def _plain(self, column: int) -> tuple[Signal, Floats]:
        return Signal(self._names[column]), np.eye(1, len(self._names), column)[0]

    @cached_property
    def _own(self) -> dict[int, Floats]:
        """The weights of each column that the file's matrix compensates."""
        if self._sample.spillover is None:
            return {}
        columns, inverse = self._sample.spillover.unmixing(self._sample)
        return dict(zip(columns, inverse.T @ np.eye(len(self._names))[columns], strict=True))

    def _compensated_copy(self, signal: Signal) -> int:
        """Return a detector's column, choosing the compensated one in a file that holds both."""
        if already_compensated(self._names) and not COMPENSATED.match(signal.name):
            signal = Signal(f"Comp-{signal.name}", marker=signal.marker)
        return column_of(self._sample, signal)


def column_of(sample: Sample, signal: Signal) -> int:
    return match(sample, Channel(signal.name, signal.marker))
