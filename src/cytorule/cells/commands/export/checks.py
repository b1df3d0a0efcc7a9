"""Compare an export, as read back, with the model that it came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Mask, Values
from cytorule.cells.model import CellModel
from cytorule.data.sample import Sample


class BoundModel:
    """A model, with its parent gate, matched to one sample's columns. A sample that lacks one is refused."""

    def __init__(self, model: CellModel, sample: Sample):
        self.model = model
        self.sample = sample
        self._binding = model.preprocessing.bind(sample)
        self._apply_gates = None if model.parent is None else model.parent.bind_all(sample)

    def keeps(self, block: Values) -> Mask:
        """Return which events of a raw block the model keeps."""
        return (self.scores(block) > self.model.cutoff) & self.gate_masks(block)[-1]

    def scores(self, block: Values) -> Floats:
        return self.model.score(self._binding.scaled(block))

    def gate_masks(self, block: Values) -> list[Mask]:
        """Return a mask for each gate that leads to the parent. With no parent, one mask holds every event."""
        if self._apply_gates is None:
            return [np.ones(len(block), bool)]
        return self._apply_gates(block).masks


@dataclass(frozen=True)
class Check:
    """How an export and its model decided one set of events."""

    source: str  # the sample's name, or what the events are
    events: int
    kept: int  # by the model
    lost: int  # kept by the model alone
    gained: int  # kept by the export alone


def compare(bound: BoundModel, export_keeps: Callable[[Values], Mask], events: Sample, source: str) -> Check:
    """Return how the model and the export decide `events`, which has the columns of the bound sample."""

    def count(span: tuple[int, int]) -> list[int]:
        block = events.rows(*span)
        by_model, by_export = bound.keeps(block), export_keeps(block)
        lost = by_model & ~by_export
        # The model rejects an event with NaN in any of its channels, and a gate sees only its own two. That is
        # not held against the export, since no instrument measures NaN.
        gained = np.isfinite(block[by_export & ~by_model]).all(axis=1)
        return [int(np.count_nonzero(mask)) for mask in (by_model, lost, gained)]

    kept, lost, gained = np.sum([[0, 0, 0], *parallel.run(count, events.spans())], axis=0).tolist()
    return Check(source, events.events, kept, lost, gained)
