"""Why a call was made: the populations and markers that did most for it, in a scientist's words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.patients.explanation.new_samples import PopulationShare, population_shares, unusual_cells
from cytorule.patients.explanation.wording import amount
from cytorule.patients.measurements.features import RARE_SHARES, SHARE_KINDS, Feature, in_tube
from cytorule.patients.measurements.files import Reading
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.saved import Adjustment, Site
from cytorule.wording import percent

MOST_REASONS = 3  # that are given for one call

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
    """A population or marker that spoke for a call, by `contribution` in log odds, and its strongest feature."""

    marker: str
    feature: str
    meaning: str  # of the feature, in plain words
    contribution: float
    value: float
    ranges: Mapping[str, tuple[float, ...]]  # by class: the lowest, median and highest in training
    is_share: bool = False  # whether the value and the ranges are shares of the cells

    def shown(self, value: float) -> str:
        return percent(value) if self.is_share else amount(value)

    def shown_ranges(self) -> dict[str, str]:
        """Return each class's range in training as text."""
        return {
            name: f"{self.shown(low)} to {self.shown(high)}" for name, (low, _, high) in self.ranges.items()
        }

    def __str__(self) -> str:
        ranges = ", ".join(f"{name} {shown}" for name, shown in self.shown_ranges().items())
        return f"{self.meaning} = {self.shown(self.value)}" + (f" ({ranges})" if ranges else "")


def meaning(feature: Feature) -> str:
    """Return `CD7 5th percentile` for CD7_q05, and so on. A heading of no known kind stays as it is."""
    if not feature.kind:
        return feature.name
    ending = feature.name.split("_")[-1].lower()
    statistic = STATISTICS.get(ending, f"{ending.lstrip('q0')}th percentile")
    return in_tube(f"{' and '.join(feature.markers)} {statistic}", feature.tube)


def _by_strength(reasons: Iterable[Reason]) -> list[Reason]:
    return sorted(reasons, key=lambda reason: reason.contribution, reverse=True)


class Reasons:
    """Gives the reasons for one model's calls at one site, or for those that need no adjustment.

    They show a sample's values as they were measured, and the training ranges as they would read at the site.
    """

    def __init__(self, model: PatientModel, site: Site | None) -> None:
        self._model, self._adjustment = model, site.features if site else Adjustment.none(len(model.features))
        self._ranges = self._adjustment.undo(model.ranges)
        self._tubes = {tube.name: index for index, tube in enumerate(model.tubes)}
        self._columns_of: dict[str, list[int]] = {}
        # An effect raises one class's score and lowers the other's, so the log odds move by twice the slope times
        # the effect. A correlation's effect is shared between its two markers.
        self._to_log_odds = np.full(len(model.features), 2 * model.decision.slope)
        # A marker that calibration set aside is the same for every sample, so it explains none.
        if model.site:
            self._to_log_odds[model.site.features.gain == 0] = 0
        for column, feature in enumerate(model.features):
            if feature.kind not in SHARE_KINDS:  # those speak through the populations that have names
                self._to_log_odds[column] /= len(feature.topics)
                for topic in feature.topics:
                    self._columns_of.setdefault(topic, []).append(column)

    def of(self, values: Floats, call: int, readings: Sequence[Reading]) -> tuple[Reason, ...]:
        """Return the reasons for one sample's call, given its adjusted features. A table's sample has no `readings`.

        The strongest population comes first, since its cells can be looked at, and then the others by strength.
        """
        effects = self._to_log_odds * self._model.effects(values[None])[0, call]
        values = self._adjustment.undo(values)
        populations = _by_strength(self._populations(values, effects, call, readings))
        first, found = populations[:1], populations[1:]
        totals = {topic: float(effects[columns].sum()) for topic, columns in self._columns_of.items()}
        shown: set[int] = set()  # a correlation could otherwise be given for both of its markers
        for topic in sorted(totals, key=lambda topic: totals[topic], reverse=True)[:MOST_REASONS]:
            columns = [column for column in self._columns_of[topic] if column not in shown]
            if totals[topic] <= 0 or not columns:
                continue
            if self._model.features[columns[0]].kind == "rare":
                found += self._unusual(topic, totals[topic], columns, values, effects, call, readings)
                continue
            column = columns[int(effects[columns].argmax())]
            shown.add(column)
            found.append(self._statistic(topic, totals[topic], column, values[column]))
        return tuple([*first, *_by_strength(found)][:MOST_REASONS])

    def shares(self, values: Floats, readings: Sequence[Reading]) -> list[PopulationShare]:
        """Return one sample's share of each named population, given its features as they were measured."""
        return population_shares(self._model, values, self._ranges, readings)

    def _populations(
        self, values: Floats, effects: Floats, call: int, readings: Sequence[Reading]
    ) -> Iterator[Reason]:
        """Yield the populations that raised the score, and whose share is itself nearer to the class called."""
        model = self._model
        for population, own in zip(model.populations, self.shares(values, readings), strict=True):
            total = float(effects[population.alike].sum())
            distances = np.abs(self._ranges[:, 1, population.feature] - values[population.feature])
            if total > 0 and distances[call] <= distances.min():
                name = model.features[population.feature].name
                meant = in_tube(f"{own.name} cells", own.tube)
                yield Reason(own.title, name, meant, total, own.share, own.ranges, is_share=True)

    def _statistic(self, topic: str, total: float, column: int, value: float) -> Reason:
        """A marker's mean and percentiles are given in the instrument's units."""
        model, feature = self._model, self._model.features[column]
        ranges = self._ranges[:, :, column]
        if model.tubes and feature.kind in ("mean", "quantiles"):
            tube = model.tubes[self._tubes[feature.tube]]
            scale = tube.preprocessing.scales[tube.markers.index(feature.markers[0])]
            value, ranges = scale.inverse([value])[0], scale.inverse(ranges.ravel()).reshape(ranges.shape)
        by_class = dict(zip(model.classes, map(tuple, ranges.tolist()), strict=True))
        return Reason(topic, feature.name, meaning(feature), total, float(value), by_class)

    def _unusual(
        self,
        topic: str,
        total: float,
        columns: Sequence[int],
        values: Floats,
        effects: Floats,
        call: int,
        readings: Sequence[Reading],
    ) -> list[Reason]:
        """Return the cells that lie farther from the controls' than any control's own did, or the lack of them.

        `columns` are one tube's rare features. There is no reason if the cells say otherwise than the score.
        """
        model = self._model
        controls = int(model.ranges[:, 1, columns].sum(axis=1).argmin())
        limits = self._ranges[controls, 2, columns]
        is_beyond = values[columns] > limits
        if is_beyond.any() == (call == controls):
            return []
        # The smallest share, if none is beyond.
        rank = int(np.where(is_beyond, effects[columns], -np.inf).argmax())
        feature = model.features[columns[rank]]
        index = self._tubes[feature.tube]
        sketch = readings[index].summary.sketch
        assert sketch is not None
        share, markers = unusual_cells(model.tubes[index], sketch, limits[rank])
        name = model.classes[controls]
        usual = f"under {percent(RARE_SHARES[rank])} in {name}"
        if not is_beyond.any():
            topic, markers = f"few {topic}", ""
        meant = (
            in_tube(f"cells unlike {name} cells", feature.tube)
            + f" ({'; '.join(filter(None, [markers, usual]))})"
        )
        return [Reason(topic, feature.name, meant, total, share, {}, is_share=True)]
