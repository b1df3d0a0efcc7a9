"""What a new sample's own cells show: its share of each named population, and cells unlike the controls'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.patients.explanation.wording import amount
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.measurements.files import Reading
from cytorule.patients.measurements.sketches import LEAST_DISTANCE, Sketch
from cytorule.patients.model import PatientModel, Tube

MOST_MARKERS = 3  # that describe unusual cells
LEAST_GAP = 0.5  # of the greatest difference from the controls' cells, for another marker to be mentioned too


@dataclass(frozen=True)
class PopulationShare:
    """One sample's cells in a named population. `ranges` has each class's lowest, median and highest share."""

    name: str
    tube: str
    share: float
    events: int
    ranges: Mapping[str, tuple[float, ...]]
    file: Path | None

    @property
    def title(self) -> str:
        return in_tube(self.name, self.tube)

    def summary(self) -> dict[str, Any]:
        """Return the entry in the JSON result."""
        return {name: getattr(self, name) for name in ("name", "tube", "share", "events", "ranges")}


def population_shares(
    model: PatientModel, values: Floats, ranges: Floats, readings: Sequence[Reading]
) -> list[PopulationShare]:
    """Return one sample's share of each of the model's populations, given its features and its tubes' readings.

    `ranges` are like the model's, but as they would read where the sample was run.
    """
    found = []
    for population in model.populations:
        tube, reading = model.tubes[population.tube], readings[population.tube]
        assert tube.atlas is not None  # a model refuses a population without one
        share = float(tube.atlas.shares(values[population.feature]))
        by_class = tube.atlas.shares(ranges[:, :, population.feature]).tolist()
        usual = dict(zip(model.classes, map(tuple, by_class), strict=True))
        events = round(share * reading.summary.events)
        found.append(PopulationShare(population.name, tube.name, share, events, usual, reading.file))
    return found


def unusual_cells(tube: Tube, sketch: Sketch, limit: float) -> tuple[float, str]:
    """Return the share of a file's cells beyond a value of a rare feature, and how they differ from the controls'.

    The words describe the cluster that counts most by size and distance, as in "CD34 high at 12,000".
    """
    distances = np.mean([control.distances(sketch.centres) for control in tube.controls], axis=0)
    excess = np.maximum(np.log(distances.astype(np.float64) + LEAST_DISTANCE) - limit, 0)
    if not (excess * sketch.shares).any():
        return 0.0, ""
    centre = sketch.centres[(excess * np.sqrt(sketch.shares)).argmax()]
    steps = [(centre - control.centres) / control.spread for control in tube.controls]
    gaps = np.mean([own[(own**2).sum(axis=1).argmin()] for own in steps], axis=0)  # from the nearest centres
    words = [
        f"{tube.markers[channel]} {'high' if gaps[channel] > 0 else 'low'} at "
        + amount(tube.preprocessing.scales[channel].inverse([centre[channel]])[0])
        for channel in np.argsort(-np.abs(gaps), kind="stable")[:MOST_MARKERS].tolist()
        if abs(gaps[channel]) >= LEAST_GAP * np.abs(gaps).max()
    ]
    return float(sketch.shares[excess > 0].sum()), ", ".join(words)
