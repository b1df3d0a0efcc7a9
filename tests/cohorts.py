"""Small simulated studies for the tests of the patient classifiers."""

import csv
from unittest.mock import patch

import numpy as np

from cytorule import patients
from cytorule.data.cohort import FeatureTable, Roster
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.commands.fit import run
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import from_headings
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.cross_validation import Effort

TABLE_HEADINGS = [f"Tube{tube}_CD{marker}_mean" for tube in (1, 2) for marker in (3, 4, 8)]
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


def write_table(folder, labels, *, shift=3.0, replicates=1):
    """Only the first feature tells the classes apart. A subject's replicates are nearly equal."""
    rng, path = np.random.default_rng(0), folder / "table.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sample", "label", "subject", *TABLE_HEADINGS])
        for subject, label in enumerate(labels):
            values = rng.normal(size=6) + shift * (label == "ill") * (np.arange(6) == 0)
            for copy in range(replicates):
                writer.writerow([f"S{subject}-{copy}", label, subject, *values + 0.01 * rng.normal(size=6)])
    return path


def quick_fit(source, positive="ill", **options):
    """Fit with few repeats and shuffles, to save time."""
    with patch.object(run, "default_effort", return_value=Effort(repeats=2, shuffles=19)):
        return patients.fit(source, positive=positive, **options)


def trainer_of(study, method=None):
    """Return the trainer for a simulated `table`."""
    data = Measurements(study.roster, tuple(from_headings(study.names)), study.values)
    return Trainer(method or Method(), data, Labels.of(study.roster, "ill"))


def codes(result):
    return {finding.code for finding in result.findings()}
