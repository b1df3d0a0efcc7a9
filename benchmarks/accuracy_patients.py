"""The figures of docs/methods/patient-classifier.md and patient-validation.md.

Run it as `python benchmarks/accuracy_patients.py [PART ...]`.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import DATA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cytorule import patients, read
from cytorule.data.cohort import Cohort, FeatureTable, Roster
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.roc import auc
from cytorule.patients import rules
from cytorule.patients.labels import Labels, Split
from cytorule.patients.measurements.measure import Measurements, measure
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.cross_validation import cross_validate, default_effort
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.permutation import permutation_test

HOME = DATA / "patients"
METHODS = ("auto", "lasso")
SHEETS = {
    "aml_tube4_small/train.csv": "aml",
    "aml_tube4_raw/samples.csv": "aml",
    "bcrxl/samples.csv": "BCRXL",
    "covid_cd8/samples.csv": "COV",
    "itn/samples.csv": None,
}


def curves(draws: int = 200, widths: tuple[int, ...] = (49, 98)) -> None:
    """Our methods and a ridge on the same stratified draws from the leukaemia tables, tested on the rest."""
    ratios = []
    for width in widths:
        data = measure(HOME / f"aml/train_{width}.csv")
        labels = Labels.of(data.roster, "aml")
        members = [np.flatnonzero(labels.class_of == k) for k in (0, 1)]
        for share in (0.1, 0.2, 0.5):
            rng, losses = np.random.default_rng(2015), []
            for _ in range(draws):
                rows = np.concatenate([rng.choice(m, round(share * len(m)), replace=False) for m in members])
                test = np.setdiff1d(np.arange(len(labels.class_of)), rows)
                folds = [Trainer(Method(name), data, labels).train(Split(rows, test)) for name in METHODS]
                truth = labels.class_of[test]
                losses.append(
                    [(1 - auc(fold.scores[:, 1], truth == 1), np.mean(fold.calls != truth)) for fold in folds]
                )
                ridge = make_pipeline(
                    StandardScaler(), LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
                )
                scores = ridge.fit(data.values[rows], labels.class_of[rows]).decision_function(
                    data.values[test]
                )
                losses[-1].append((1 - auc(scores, truth == 1), np.mean((scores > 0) != truth)))
            ours, paper, ridged = np.mean(losses, axis=0)
            ratios.append(ours / paper)
            print(
                f"{width} features, {len(rows)} subjects: 1 − AUC and error {ours.round(4)}, paper {paper.round(4)}, "
                f"ridge {ridged.round(4)}"
            )
    print("mean ratios", np.mean(ratios, axis=0).round(3))


def tests() -> None:
    """Models from the training files, on the test files."""
    for name in ("aml/train_49.csv", "aml/train_98.csv", "aml_tube4_small/train.csv"):
        for method in METHODS:
            model = patients.fit(HOME / name, positive="aml", method=method, permutations=19).model
            result = patients.predict(model, HOME / name.replace("train", "test"))
            wrong = sum(call.call != label for call, label in zip(result.calls, result.labels, strict=True))
            area = auc([call.probability for call in result.calls], np.array(result.labels) == "aml")
            flagged = sum(bool(call.flags) for call in result.calls)
            print(f"{name} {method}: {wrong} wrong of {len(result.calls)}, AUC {area:.4f}, {flagged} flagged")


def cohorts() -> None:
    """The figures that `patients fit` itself reports."""
    for sheet, positive in SHEETS.items():
        for method in METHODS:
            result = patients.fit(HOME / sheet, positive=positive, method=method)
            found = result.held_out
            print(
                f"{sheet} {method}: AUC {found.auc.value:.3f}, error {found.error.value:.3f}, "
                f"Brier {found.brier:.3f} ({found.baseline_brier:.3f}), p {result.permutations.p:.3f}"
            )


def _table(rng: np.random.Generator, subjects: int, replicates: int, shift: float) -> FeatureTable:
    """Thirty correlated features, five of them shifted in cases; replicates are close to their subject."""
    y = np.arange(subjects) % 2
    own = 0.8 * rng.normal(size=(subjects, 30)) + 0.6 * np.repeat(rng.normal(size=(subjects, 6)), 5, axis=1)
    own[:, ::6] += shift * y[:, None]
    who = np.repeat(np.arange(subjects), replicates)
    roster = Roster(tuple(map(str, range(len(who)))), tuple("ab"[k] for k in y[who]), tuple(map(str, who)))
    return FeatureTable(
        roster, tuple(f"f{j}" for j in range(30)), own[who] + rng.normal(0, 0.2, (len(who), 30))
    )


def _trainer(method: Method, data: Measurements, positive: str = "b") -> Trainer:
    return Trainer(method, data, Labels.of(data.roster, positive))


def _validated(trainer: Trainer) -> HeldOut:
    """The cross-validation of `patients fit`, without the checks that follow it."""
    return HeldOut.pooled(trainer.labels, cross_validate(trainer, default_effort(trainer).repeats))


def noise(runs: int = 100) -> None:
    """What is reported on 20 subjects with three replicates each, when labels mean nothing."""
    for method in map(Method, METHODS):
        found = []
        for seed in range(runs):
            trainer = _trainer(method, measure(_table(np.random.default_rng(seed), 20, 3, 0)))
            area = _validated(trainer).auc.value
            found.append((area, permutation_test(trainer, area, default_effort(trainer).shuffles).signal))
        area, signal = np.mean(found, axis=0)
        print(f"{method.name}: mean AUC {area:.3f}, signal claimed in {signal:.0%}")


def intervals(runs: int = 100) -> None:
    """How often the 95% intervals hold the saved model's figures on 2,000 new subjects."""
    for subjects, shift in ((16, 1.0), (40, 0.5)):
        found = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            trainer = _trainer(Method(), measure(_table(rng, subjects, 1, shift)))
            scored, final = _validated(trainer), trainer.train_on_all()
            rule, decision = final.rule, final.decision
            new = _table(rng, 2000, 1, shift)
            scores, y = rules.scores(rule, new.values), np.array(new.roster.labels) == "b"
            pairs = (scored.auc, auc(scores[:, 1], y)), (scored.error, np.mean(decision.calls(scores) != y))
            found.append([(e.value, truth, e.lower <= truth <= e.upper) for e, truth in pairs])
        area, error = np.mean(found, axis=0).round(3)
        print(f"{subjects} subjects, shift {shift}: reported, true, covered: AUC {area}, error {error}")


def _part(cohort: Cohort, rows: np.ndarray) -> Cohort:
    whole = cohort.roster
    roster = Roster(
        *(tuple(np.array(c)[rows].tolist()) for c in (whole.samples, whole.labels, whole.subjects))
    )
    return Cohort(
        roster, cohort.tubes, {key: path for key, path in cohort.files.items() if key[0] in roster.samples}
    )


def _with_gain(cohort: Cohort, channel: Channel, folder: Path) -> Cohort:
    """Copies of the files with one detector's values tripled, and clipped at the top of its range."""
    files = {}
    for key, path in cohort.files.items():
        sample = read(path)
        j = [c.name for c in sample.channels].index(channel.name)
        values = np.array(sample.values)
        values[:, j] = np.minimum(3 * values[:, j], sample.channels[j].ceiling or np.inf)
        files[key] = folder / f"{len(files)}.fcs"
        write_fcs(files[key], sample.channels, values, spillover=sample.spillover)
    return replace(cohort, files=files)


def flags() -> None:
    """Flags on untouched held-out samples, and on the same with each channel's gain tripled in turn."""
    for sheet, positive in SHEETS.items():
        cohort = read_cohort(HOME / sheet)
        folds = Labels.of(cohort.roster, positive).folds(5, np.random.default_rng(0))
        false, caught = [], []
        for fold in range(5):
            quick = {"features": "mean", "permutations": 19}  # the flags do not depend on these
            model = patients.fit(_part(cohort, folds != fold), positive=positive, **quick).model
            test = _part(cohort, folds == fold)
            false += [bool(call.flags) for call in patients.predict(model, test).calls]
            for channel in model.tubes[0].preprocessing.channels:
                with TemporaryDirectory() as folder:
                    calls = patients.predict(model, _with_gain(test, channel, Path(folder))).calls
                caught += [
                    bool(call.causes) or "unlike any" in str(call.flags) or "the gain" in str(call.flags)
                    for call in calls
                ]
        print(
            f"{sheet}: {sum(false)} of {len(false)} flagged; gain change seen in {sum(caught)} of {len(caught)}"
        )


PARTS: list[Callable[[], None]] = [curves, tests, cohorts, flags, noise, intervals]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}")
            part()
