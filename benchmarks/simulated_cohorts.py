"""Cohorts of scaled events with a known difference between cases and controls, and variation between donors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytorule.data.cohort import Cohort, Roster
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs

# The subset's share in controls and in cases.
SUBSETS = {"lost": (0.005, 0.0005), "tripled": (0.005, 0.015), "new": (0, 0.002)}
KINDS = (*SUBSETS, "shift", "mixed", "private", "nothing")


@dataclass
class Biology:
    """Populations with an SD of 1 in each channel. The last is the subset that `kind` may change.

    Beside the kinds of SUBSETS, "shift" moves every cell in two markers, "mixed" changes all populations a little
    in share and place, and "private" gives each case 0.5% of abnormal cells of its own.
    """

    kind: str
    centres: np.ndarray
    shares: np.ndarray
    moves: np.ndarray  # of each centre, in cases
    growth: np.ndarray  # of each share, in cases

    @classmethod
    def draw(cls, kind: str, rng: np.random.Generator, *, channels: int = 8, oblique: bool = False):
        """The subset has a new combination of + and − markers or, if `oblique`, lies 5 SD off in any direction."""
        if oblique:
            centres = rng.normal(0, 3, (5, channels))
            centres = np.vstack([centres, _nearby(centres, rng)])
        else:
            # Three populations each share two of the subset's three markers, so no pair of markers isolates it.
            subset = rng.integers(2, size=channels)
            neighbours = subset ^ np.eye(channels, dtype=int)[rng.permutation(channels)[:3]]
            others = [row for row in rng.integers(2, size=(40, channels)) if (row != subset).sum() > 1][:5]
            centres = 4.5 * np.vstack([neighbours, others, subset])
        moves, growth = np.zeros(centres.shape), np.ones(len(centres))
        if kind == "shift":
            moves[:, :2] = 0.45
        if kind == "mixed":
            moves, growth = rng.normal(0, 0.06, centres.shape), rng.lognormal(0, 0.2, len(centres))
        return cls(kind, centres, rng.dirichlet(np.full(len(centres) - 1, 4)), moves, growth)

    def donor(self, case: int, events: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return one donor's events, and which of them are the subset's. Shares vary by 30% between donors."""
        subset = SUBSETS.get(self.kind, (0.005, 0.005))[case]
        centres = self.centres + case * self.moves
        if self.kind == "private":
            subset, centres[-1] = 0.005 * case, _nearby(self.centres[:-1], rng)
        shares = np.append(self.shares, subset) * self.growth**case * rng.lognormal(0, 0.3, len(centres))
        population = rng.choice(len(centres), events, p=shares / shares.sum())
        centres += rng.normal(0, 0.25, centres.shape[1]) + rng.normal(0, 0.1, centres.shape)
        noise = rng.standard_normal((events, centres.shape[1]), dtype=np.float32)
        return centres[population] + noise, population == len(centres) - 1

    def write(self, folder: Path, subjects: int, events: int, rng: np.random.Generator):
        """Return a cohort of FCS files in which every second subject is a case, and each file's subset."""
        folder.mkdir(parents=True, exist_ok=True)
        channels = [Channel(f"M{number}") for number in range(self.centres.shape[1])]
        names, files, planted = tuple(f"S{number:03}" for number in range(subjects)), {}, []
        for number, name in enumerate(names):
            cells, is_subset = self.donor(number % 2, events, rng)
            files[name, ""] = folder / f"{name}.fcs"
            write_fcs(files[name, ""], channels, cells.astype(np.float32))
            planted.append(is_subset)
        return Cohort(Roster(names, ("control", "case") * (subjects // 2), names), ("",), files), planted


def _nearby(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a place 5 SD from one population and no nearer to another, near the range of every channel."""
    while True:
        direction = rng.normal(size=centres.shape[1])
        place = centres[rng.integers(len(centres))] + 5 * direction / np.linalg.norm(direction)
        in_range = (centres.min(axis=0) - 1 < place) & (place < centres.max(axis=0) + 1)
        if in_range.mean() > 0.85 and np.linalg.norm(centres - place, axis=1).min() > 4.999:
            return place
