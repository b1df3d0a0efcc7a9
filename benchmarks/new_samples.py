"""The public sets with a population for each event, as rules to learn and new files to try them on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from harness import DATA

import cytorule

# Whether each set's values are linear in the signal. The others were put on a logarithmic scale.
IS_RAW = {"hipc_tcell": False, "multicentre_cytof": True, "gvhd": False, "mouse_spleen": True}
TRAINING_SAMPLES = 3
SIZEABLE = 0.01  # the least share of the training cells in a population that is kept
MAX_LEAK = 0.01


@dataclass(frozen=True)
class Task:
    """One population of one set, to be kept. `events` has the channels, `label` and `sample`."""

    name: str
    population: str
    events: pd.DataFrame

    @cached_property
    def samples(self) -> list[str]:
        return list(self.events["sample"].unique())

    @cached_property
    def main_channel(self) -> str:
        """The channel in which the population is brightest, by rank, in the training samples."""
        training = self.events[self.events["sample"].isin(self.samples[:TRAINING_SAMPLES])]
        ranks = training.drop(columns=["label", "sample"]).rank(pct=True)
        return ranks[training.label == "wanted"].mean().idxmax()

    def fit(self, samples: list[str], method: str):
        training = self.events[self.events["sample"].isin(samples)]
        return cytorule.cells.fit(
            data=training, label="label", keep="wanted", group="sample", max_leak=MAX_LEAK, method=method
        )

    def files(self, sample: str) -> tuple[dict[str, pd.DataFrame], np.ndarray]:
        """Return a sample as it is and after each change, and which of its events are wanted."""
        rows = self.events[self.events["sample"] == sample]
        frame, wanted = rows.drop(columns=["label", "sample"]), (rows.label == "wanted").to_numpy()
        main = self.main_channel
        other = frame.columns.drop(main)[self.samples.index(sample) % (frame.shape[1] - 1)]
        down, up, weak = (0.5, 2, 0.25) if IS_RAW[self.name] else (0.85, 1.15, 0.6)
        negative = frame[main].quantile(0.25)
        weakened = np.minimum(frame[main], negative + weak * (frame[main] - negative))
        return {
            "as measured": frame,
            "main gain down": frame.assign(**{main: frame[main] * down}),
            "main gain up": frame.assign(**{main: frame[main] * up}),
            "weak stain": frame.assign(**{main: weakened}),
            "other gain": frame.assign(**{other: frame[other] * down}),
        }, wanted


def tasks() -> Iterator[Task]:
    for name in IS_RAW:
        events = pd.read_parquet(DATA / "cells" / "populations" / f"{name}.parquet")
        events = events.drop(columns=["site", "donor"], errors="ignore")
        training = events[events["sample"].isin(events["sample"].unique()[:TRAINING_SAMPLES])]
        shares = training.label.value_counts(normalize=True).drop("ungated", errors="ignore")
        for population in sorted(shares.index[shares >= SIZEABLE]):
            label = np.where(events.label == population, "wanted", "unwanted")
            yield Task(name, population, events.assign(label=label))
