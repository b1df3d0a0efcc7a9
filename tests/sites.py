"""Simulated subjects who can be measured at any site, as files or as a table of features."""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.data.cohort import Cohort, FeatureTable, Roster
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.commands.fit.saved_model import build_model
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import measure
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer

CHANNELS = [Channel(f"FL{n}-A", f"CD{n}", range=2**18) for n in range(1, 6)]
# Log brightness of four populations. The last is the subset that a disease may enlarge.
CENTRES = 4 + 3.5 * np.array([[1, 0, 0, 1, 0], [0, 1, 0, 1, 1], [1, 1, 1, 0, 0], [0, 0, 1, 0, 1]])
DISEASES = ("brighter", "subset", "diffuse")


def donor(disease, is_case, rng, events):
    """Return the cells of one subject, whose levels vary by 10% and whose shares vary by 25%."""
    shares, centres = np.array([0.45, 0.3, 0.22, 0.03]), CENTRES + rng.normal(0, 0.1, len(CHANNELS))
    if is_case and disease == "brighter":  # just what a gain would do
        centres[:, 0] += 0.35
    elif is_case and disease == "subset":
        shares[-1] *= 3
    elif is_case:
        centres[:2] += [0.15, -0.15, 0.15, 0.15, -0.15]
    shares *= rng.lognormal(0, 0.25, len(shares))
    populations = rng.choice(len(shares), events, p=shares / shares.sum())
    return rng.lognormal(centres[populations], 0.4) + rng.normal(0, 30, (events, len(CHANNELS)))


@dataclass
class Subjects:
    roster: Roster
    cells: list

    @classmethod
    def draw(cls, disease, controls, cases, rng, events=500):
        labels = ("control",) * controls + ("case",) * cases
        names = tuple(f"S{number:03}" for number in range(len(labels)))
        cells = [donor(disease, label == "case", rng, events) for label in labels]
        return cls(Roster(names, labels, names, subject_columns=()), cells)

    def at(self, gains):
        """Return the same subjects as a site with these gains, by channel, measures them."""
        return replace(self, cells=[own * gains for own in self.cells])

    def sheet(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        files = {(name, ""): folder / f"{name}.fcs" for name in self.roster.samples}
        for path, own in zip(files.values(), self.cells, strict=True):
            write_fcs(path, CHANNELS, own.astype(np.float32))
        return Cohort(self.roster, ("",), files)

    def table(self, _folder=None):
        """The mean and SD of each channel in the instrument's units, and its mean after an arcsinh."""
        rows = [
            [*own.mean(axis=0), *own.std(axis=0), *np.arcsinh(own / 150).mean(axis=0)] for own in self.cells
        ]
        names = [f"{channel.label}_{kind}" for kind in ("mean", "sd", "level") for channel in CHANNELS]
        return FeatureTable(self.roster, tuple(names), np.array(rows))


def trained(source, positive="case"):
    """Return the default model, without the time that its validation takes."""
    data = measure(source)
    trainer = Trainer(Method(), data, Labels.of(data.roster, positive))
    return build_model(trainer, trainer.features(np.arange(len(data.values))), trainer.train_on_all(), ())


def wrong_and_unflagged(prediction):
    pairs = zip(prediction.calls, prediction.labels, strict=True)
    return np.mean([call.call not in (None, label) and not call.flags for call, label in pairs])


def accuracy(prediction):
    """A withheld call counts as wrong."""
    return np.mean(
        [call.call == label for call, label in zip(prediction.calls, prediction.labels, strict=True)]
    )


def is_stopped(prediction):
    return any(finding.code == "cohort_shift" for finding in prediction.findings())
