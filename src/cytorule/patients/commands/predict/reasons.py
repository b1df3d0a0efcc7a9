"""Why a call was made: the markers that did most for it, in a scientist's words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.measurements.features import SHARE_KINDS, Feature, in_tube
from cytorule.patients.model import PatientModel

MOST_REASONS = 3  # that are given for one call
DISTANCE = ", distance from controls"  # ends the meaning of a feature that measures unusual cells

# The words for the ending of a feature's name. Any other ending is a quantile, such as q05.
STATISTICS = {
    "mean": "mean",
    "sd": "SD",
    "std": "SD",
    "q50": "median",
    "median": "median",
    "cor": "correlation",
}


@dataclass(frozen=True)
class Reason:
    """A marker that spoke for a call, by `contribution` in log odds, and its strongest feature."""

    marker: str
    feature: str
    meaning: str  # of the feature, in plain words
    contribution: float
    value: float
    ranges: Mapping[str, tuple[float, ...]]  # by class: the lowest, median and highest in training

    def shown_ranges(self) -> dict[str, str]:
        """Return each class's range in training as text."""
        return {name: f"{low:.3g} to {high:.3g}" for name, (low, _, high) in self.ranges.items()}

    def __str__(self) -> str:
        ranges = ", ".join(f"{name} {shown}" for name, shown in self.shown_ranges().items())
        return f"{self.meaning} = {self.value:.3g} ({ranges})"


def meaning(feature: Feature) -> str:
    """Return `CD7 5th percentile` for CD7_q05, and so on. A heading of no known kind stays as it is."""
    if not feature.kind:
        return feature.name
    ending = feature.name.split("_")[-1].lower()
    if feature.kind == "rare":
        return in_tube(f"oddest {ending} of cells{DISTANCE}", feature.tube)
    statistic = STATISTICS.get(ending, f"{ending.lstrip('q0')}th percentile")
    return in_tube(f"{' and '.join(feature.markers)} {statistic}", feature.tube)


def reasons(model: PatientModel, values: Floats, calls: Ints) -> Iterator[tuple[Reason, ...]]:
    """Yield the reasons for each call, given the samples by the model's features and the class called."""
    columns_of: dict[str, list[int]] = {}
    for column, feature in enumerate(model.features):
        for marker in feature.topics if feature.kind not in SHARE_KINDS else ():
            columns_of.setdefault(marker, []).append(column)
    # An effect raises one class's score and lowers the other's, so the log odds move by twice the slope times
    # the effect. A correlation's effect is shared between its two markers.
    to_log_odds = 2 * model.decision.slope / np.array([len(feature.topics) for feature in model.features])
    # For a feature that measures unusual cells, the lowest median is that of the class with fewest of them.
    _, lowest_median, _ = model.ranges.min(axis=0)
    (effects_of_fewest,) = model.effects(lowest_median[None])

    for row, effects, call in zip(values, model.effects(values), calls, strict=True):
        found = []
        for marker, column, total in _strongest(to_log_odds * effects[call], columns_of):
            feature, value = model.features[column], float(row[column])
            # It is the lack of unusual cells that speaks for the call if this sample has very few, or if
            # having as few as that class would speak for it too.
            by_their_lack = effects_of_fewest[call, column] > 0 or value <= lowest_median[column]
            shown = f"few {marker}" if feature.kind == "rare" and by_their_lack else marker
            by_class = zip(model.classes, model.ranges[:, :, column].tolist(), strict=True)
            ranges = {name: tuple(own) for name, own in by_class}
            found.append(Reason(shown, feature.name, meaning(feature), total, value, ranges))
        yield tuple(found)


def _strongest(effects: Floats, columns_of: Mapping[str, list[int]]) -> Iterator[tuple[str, int, float]]:
    """Yield the markers that did most for a call, each with its strongest feature not yet shown and its total."""
    totals = {marker: float(effects[columns].sum()) for marker, columns in columns_of.items()}
    shown: set[int] = set()
    for marker in sorted(totals, key=lambda marker: totals[marker], reverse=True)[:MOST_REASONS]:
        candidates = [column for column in columns_of[marker] if column not in shown]
        if totals[marker] > 0 and candidates:
            column = candidates[int(effects[candidates].argmax())]
            shown.add(column)
            yield marker, column, totals[marker]
