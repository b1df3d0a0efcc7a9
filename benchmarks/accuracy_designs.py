"""The figures of docs/methods/patient-validation.md on study designs and smaller panels.

Run it as `python benchmarks/accuracy_designs.py [PART ...] [--runs N]`.
"""

import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import DATA

from cytorule import CytoruleError
from cytorule.data.cohort import FeatureTable, Roster
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.roc import auc
from cytorule.patients import rules
from cytorule.patients.labels import Labels, Split
from cytorule.patients.measurements.measure import Measurements, measure
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation import permutation
from cytorule.patients.validation.batches import across_batches
from cytorule.patients.validation.cross_validation import cross_validate, default_effort
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.pairs import as_pairs
from cytorule.patients.validation.panel import AUC_TOLERANCE, Panel
from cytorule.patients.validation.panel_reduction import reduce_panel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from designs import DESIGNS, confounded_batches

AML = DATA / "patients/aml"
# Fewer than the defaults, to save time. The test's level does not depend on them, and more only add power.
REPEATS, SHUFFLES = 2, 19


def _trainer(data: Measurements, positive: str = "case") -> Trainer:
    return Trainer(Method(), data, Labels.of(data.roster, positive))


def _claims_signal(frame: dict[str, object]) -> bool:
    trainer = _trainer(measure(read_cohort(frame)))
    trainer = as_pairs(trainer) or trainer
    held_out = HeldOut.pooled(trainer.labels, cross_validate(trainer, REPEATS))
    with patch.object(permutation, "FIRST_ROUND", 4):  # stopping sooner changes no verdict
        return permutation.permutation_test(trainer, held_out.adjusted_auc.value, SHUFFLES).signal


def _answered(frame: dict[str, object], people: np.ndarray) -> tuple[bool, bool]:
    """Return whether the fit stopped to ask, and whether it claims signal once the user has answered truly."""
    try:
        return False, _claims_signal(frame)
    except CytoruleError as question:
        if question.code == "subjects_needed":
            return True, _claims_signal(frame | {"subject": people})
        return True, _claims_signal(read_cohort(frame, choices=ColumnChoices(ignore_columns="Verlauf")))


def signal(runs: int = 100) -> None:
    """How often signal is claimed with no biology, and with five of twenty features raised by 1 SD in cases."""
    for name, design in DESIGNS.items():
        for effect, count in ((0, runs), (1, runs // 2)):
            outcomes = [_answered(*design(np.random.default_rng([seed, 1]), effect)) for seed in range(count)]
            asked, claimed = np.sum(outcomes, axis=0)
            print(
                f"{name}, effect {effect}: signal in {claimed} of {count}; stopped to ask in {asked}",
                flush=True,
            )


def batches(runs: int = 60) -> None:
    """How often the interval of the AUC on an unseen batch holds the saved model's AUC within a third batch."""
    found = []
    for seed in range(runs):
        rng = np.random.default_rng([seed, 2])
        frame, _ = confounded_batches(rng, 1)
        trainer = _trainer(measure(read_cohort(frame)))
        across = across_batches(trainer)
        values = trainer.data.values
        new = rng.normal(size=(2000, values.shape[1])) + rng.normal(size=values.shape[1])
        ill = np.arange(2000) % 2 == 1
        new[ill, :5] += 1
        everyone = np.arange(len(values))
        truth = auc(rules.scores(trainer.train(Split(everyone, everyone)).rule, new)[:, 1], ill)
        found.append((across.auc.value, truth, across.auc.lower <= truth <= across.auc.upper))
    print("stated, true, covered:", np.mean(found, axis=0).round(3))


def _new_auc(trainer: Trainer, values: np.ndarray, ill: np.ndarray) -> float:
    both = replace(trainer, data=replace(trainer.data, values=np.vstack([trainer.data.values, values])))
    count = len(trainer.labels)
    return auc(both.scores(Split(np.arange(count), count + np.arange(len(values))))[:, 1], ill)


def _panel_and_loss(training: FeatureTable, others: FeatureTable) -> tuple[Panel, float]:
    """Return the panel that the training subjects give, and the AUC that it loses on the others."""
    trainer = _trainer(measure(training), "aml")
    folds = cross_validate(trainer, min(4, default_effort(trainer).repeats))
    panel = reduce_panel(trainer, folds, trainer.train_on_all())
    areas = []
    for settings in (ReadingSettings(), ReadingSettings(**panel.settings)):
        own = _trainer(measure(training, settings), "aml")
        columns = [others.names.index(name) for name in own.data.names]
        areas.append(_new_auc(own, others.values[:, columns], np.array(others.roster.labels) == "aml"))
    return panel, areas[0] - areas[1]


def _rows(table: FeatureTable, rows: np.ndarray) -> FeatureTable:
    return replace(
        table, roster=replace(table.roster.take(rows), subject_columns=()), values=table.values[rows]
    )


def panels(runs: int = 10) -> None:
    """Smaller panels from draws of the 359 AML subjects, tested on the others."""
    for width in (49, 98):
        parts = [read_cohort(AML / f"{part}_{width}.csv") for part in ("train", "test")]
        labels = parts[0].roster.labels + parts[1].roster.labels
        names = tuple(map(str, range(len(labels))))
        table = FeatureTable(
            Roster(names, labels, names), parts[0].names, np.vstack([part.values for part in parts])
        )
        ill = np.array(labels) == "aml"
        for cases, controls in ((20, 40), (4, 26)):
            outcomes: Counter[str] = Counter()
            for seed in range(runs):
                rng = np.random.default_rng([seed, 3])
                drawn = np.append(
                    *(
                        rng.choice(np.flatnonzero(side), count, replace=False)
                        for side, count in ((ill, cases), (~ill, controls))
                    )
                )
                panel, loss = _panel_and_loss(
                    _rows(table, drawn), _rows(table, np.setdiff1d(np.arange(len(ill)), drawn))
                )
                outcomes[
                    "none named" if not panel.chosen else "kept" if loss <= AUC_TOLERANCE else "broken"
                ] += 1
            print(f"{width} features, {cases} + {controls} subjects: {dict(outcomes)}", flush=True)


def whole(runs: int = 1) -> None:
    """The panel from all 179 AML training subjects, tested on the 180 test subjects."""
    for width in (49, 98):
        panel, loss = _panel_and_loss(
            *(read_cohort(AML / f"{part}_{width}.csv") for part in ("train", "test"))
        )
        print(
            f"{width} features: {len(panel.kept_names)} of {panel.steps[0].markers} markers lose {loss:.4f}"
        )


PARTS: list[Callable[..., None]] = [signal, batches, panels, whole]

if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    for part in PARTS:
        if part.__name__ in arguments.parts or not arguments.parts:
            print(f"\n{part.__doc__}")
            part(arguments.runs) if arguments.runs else part()
