"""The features that depend on the training samples' labels, and so are learnt again in every fold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.referenced import control_class
from cytorule.patients.model import Tube
from cytorule.patients.sites.saved import Adjustment

# The rare features average over at most this many controls. Each one adds to the time and to the model file.
MOST_CONTROLS = 16


@dataclass(frozen=True, eq=False)
class LearntFeatures:
    """All samples by `Measurements.all_features`, as one training set defines them.

    The columns are held in `parts`, since most are the same in every fold and copying them would take long.
    """

    parts: tuple[Floats, ...]
    control_rows: Ints  # the samples that the rare features are measured against
    batches: Mapping[str, Adjustment] = field(default_factory=dict)  # how each was adjusted, by name
    anchor_rows: Ints | None = None  # the controls that the batches were adjusted by

    @cached_property
    def values(self) -> Floats:
        return self.of(np.arange(len(self.parts[0])))

    def of(self, rows: Ints) -> Floats:
        """Return `values[rows]`."""
        found, start = np.empty((len(rows), sum(part.shape[1] for part in self.parts))), 0
        for part in self.parts:
            _copy_rows(np.ascontiguousarray(part), rows, found, start)
            start += part.shape[1]
        return found

    def saved_tubes(self, data: Measurements) -> tuple[Tube, ...]:
        """Return the tubes, with what it takes to measure a new sample in the same way."""
        if not data.sketches:
            return data.tubes
        return tuple(
            replace(tube, controls=tuple(of_tube[row].landmarks for row in self.control_rows))
            for tube, of_tube in zip(data.tubes, data.sketches.by_tube, strict=True)
        )


@kernel
def _copy_rows(part: Floats, rows: Ints, found: Floats, start: int) -> None:
    for place in range(len(rows)):
        given, wanted = part[rows[place]], found[place, start:]
        for column in range(len(given)):
            wanted[column] = given[column]


def learn_features(data: Measurements, labels: Labels, training_rows: Ints) -> LearntFeatures:
    """Return every sample's features. Of the labels, only those at `training_rows` may be looked at."""
    if not data.sketches:
        return LearntFeatures((data.values,), control_rows=np.empty(0, np.int64))
    training_labels = labels.take(training_rows)
    controls = control_class(data.statistics[training_rows], training_labels)
    control_rows = training_rows[training_labels.class_of == controls]
    # Every fold prefers controls in the same random order, so the folds share most of their distances.
    preference = np.random.default_rng(0).permutation(len(labels))
    control_rows = control_rows[np.argsort(preference[control_rows])[:MOST_CONTROLS]]
    rare = data.sketches.against_rows(control_rows, labels.subject_of)
    return LearntFeatures((data.values, rare), control_rows)
