"""Small simulated studies for the tests of the patient classifiers."""

import csv

import numpy as np

from cytorule.data.cohort import FeatureTable, Roster
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs

MARKERS = ("CD3", "CD16", "CD34")
CHANNELS = [Channel(f"FL{n}-A", marker, range=2**18, voltage=500.0) for n, marker in enumerate(MARKERS, 1)]


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def events(rng, *, blasts=0.0, count=600):
    """Log-normal cells that differ a little by donor; blasts are bright for CD34."""
    logs = rng.normal(6, 0.5, (count, 3)) + rng.normal(0, 0.05, 3)
    logs[: round(blasts * count), 2] += 3
    return np.exp(logs)


def write_study(folder, *, subjects=12, seed=0, tubes=("A", "B"), dates=None):
    """Every second subject has blasts, which show in the last tube only."""
    rng, rows = np.random.default_rng(seed), [("file", "sample", "tube", "label")]
    for number in range(subjects):
        for tube in tubes:
            rows.append((f"S{number}{tube}.fcs", f"S{number}", tube, ("normal", "aml")[number % 2]))
            cells = events(rng, blasts=0.3 * (number % 2) * (tube == tubes[-1]))
            write_fcs(folder / rows[-1][0], CHANNELS, cells, keywords=dates and {"$DATE": dates[number]})
    return write_rows(folder / "sheet.csv", rows)


def table(rng, subjects, *, shift=0.0, width=8, replicates=1, classes=("healthy", "ill"), batches=None):
    """Independent features; class k is higher by `shift` in feature k − 1. Replicates nearly coincide."""
    y = np.arange(subjects) % len(classes)
    own = rng.normal(size=(subjects, width))
    own[y > 0, y[y > 0] - 1] += shift
    who = np.repeat(np.arange(subjects), replicates)
    names = tuple(f"s{row}" for row in range(len(who)))
    roster = Roster(names, tuple(classes[k] for k in y[who]), tuple(map(str, who)), batches)
    values = own[who] + rng.normal(0, 0.02, (len(who), width))
    return FeatureTable(roster, tuple(f"f{j}" for j in range(width)), values)
