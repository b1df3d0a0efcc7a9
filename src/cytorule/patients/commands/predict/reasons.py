"""Why a call was made: the markers that did most for it, in a scientist's words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.measurements.features import Feature, in_tube
from cytorule.patients.model import PatientModel

REASONS = 3
DISTANCE = ", distance from controls"

_WORDS = {"mean": "mean", "sd": "SD", "std": "SD", "q50": "median", "median": "median", "cor": "correlation"}


@dataclass(frozen=True)
class Reason:
    """A marker that spoke for a call, by `contribution` in log odds, and its strongest feature."""

    marker: str
    feature: str
    meaning: str  # of the feature, in plain words
    contribution: float
    value: float
    ranges: Mapping[str, tuple[float, ...]]  # by class: the lowest, median and highest in training

    def spans(self) -> list[str]:
        return [f"{low:.3g} to {high:.3g}" for low, _, high in self.ranges.values()]

    def __str__(self) -> str:
        ranges = ", ".join(map(" ".join, zip(self.ranges, self.spans(), strict=True)))
        return f"{self.meaning} = {self.value:.3g} ({ranges})"


def meaning(feature: Feature) -> str:
    """Return `CD7 5th percentile` for CD7_q05, and so on. A heading that tells no kind stays as it is."""
    if not feature.kind:
        return feature.name
    ending = feature.name.rpartition("_")[2].lower()
    if feature.kind == "rare":
        return in_tube(f"oddest {ending} of cells{DISTANCE}", feature.tube)
    statistic = _WORDS.get(ending) or f"{ending.lstrip('q0')}th percentile"
    return in_tube(f"{' and '.join(feature.markers)} {statistic}", feature.tube)


def reasons(model: PatientModel, X: Floats, calls: Ints) -> Iterator[tuple[Reason, ...]]:
    """Yield the markers that did most for each sample's call, each by its strongest feature not yet shown."""
    groups: dict[str, list[int]] = {}
    for j, feature in enumerate(model.features):
        for subject in feature.subjects:
            groups.setdefault(subject, []).append(j)
    # In log odds, and with a correlation shared between its two markers.
    worth = 2 * model.decision.slope / np.array([len(feature.subjects) for feature in model.features])
    # Unusual cells speak for a call by their absence if the class with fewest of them would get it too.
    fewest = model.ranges[:, 1].min(axis=0)
    of_fewest = model.effects(fewest[None])[0]
    for values, by_class, call in zip(X, model.effects(X), calls, strict=True):
        effects = worth * by_class[call]
        totals = {marker: float(effects[columns].sum()) for marker, columns in groups.items()}
        found: dict[int, Reason] = {}
        for marker in sorted(totals, key=totals.__getitem__, reverse=True)[:REASONS]:
            j = max(groups[marker], key=lambda j: (j not in found, effects[j]))
            if totals[marker] > 0 and j not in found:
                feature, value = model.features[j], float(values[j])
                absent = feature.kind == "rare" and (of_fewest[call, j] > 0 or value <= fewest[j])
                name = f"few {marker}" if absent else marker
                ranges = dict(zip(model.classes, map(tuple, model.ranges[:, :, j].tolist()), strict=True))
                found[j] = Reason(name, feature.name, meaning(feature), totals[marker], value, ranges)
        yield tuple(found.values())
