"""A simulated study for timing the populations job: labelled FCS files, each with gains of its own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs

COFACTOR = 150
LARGEST_GAIN = 1.25
RUN = 200_000  # events that are simulated at a time


@dataclass(frozen=True)
class Study:
    """Heavy-tailed populations of unequal size, each of which differs from an earlier one in two channels."""

    populations: int
    channels: int

    def sample(self, number: int, events: int, run: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return a sample's raw events and their labels. Its gains and its shares depend on its number."""
        rng = np.random.default_rng(0)
        shares = rng.dirichlet(np.ones(self.populations)) + 0.1 / self.populations
        means = np.ones((self.populations, self.channels))
        spreads = rng.uniform(0.3, 0.6, means.shape)
        for label in range(1, self.populations):
            while (means[:label] == means[label]).all(axis=1).any():
                means[label] = means[rng.integers(label)]
                changed = rng.choice(self.channels, 2, replace=False)
                means[label, changed] = 4 - means[label, changed]  # from 1 to 3, or back
        rng = np.random.default_rng([1, number])
        gains = LARGEST_GAIN ** rng.uniform(-1, 1, self.channels)
        shares *= rng.lognormal(0, 0.3, self.populations)
        rng = np.random.default_rng([2, number, run])
        labels = rng.choice(self.populations, events, p=shares / shares.sum())
        scaled = means[labels] + spreads[labels] * rng.standard_t(6, (events, self.channels)).clip(-12, 12)
        return (COFACTOR * gains * np.sinh(scaled)).astype(np.float32), labels

    def write(self, folder: Path, numbers: range, events: int, *, labelled: bool) -> list[Path]:
        """Write a file for each of the numbered samples, with or without a last channel `label`."""
        names = [f"CD{number}" for number in range(1, self.channels + 1)] + ["label"] * labelled
        paths = [folder / f"{self.populations}_{self.channels}_{events}_{number}.fcs" for number in numbers]
        for number, path in zip(numbers, paths, strict=True):
            runs = (self.sample(number, min(RUN, events - start), start) for start in range(0, events, RUN))
            blocks = (np.column_stack(run).astype(np.float32) if labelled else run[0] for run in runs)
            write_fcs(path, list(map(Channel, names)), blocks, double=False)
        return paths
