"""The figures of docs/methods/patient-classifier.md and patient-populations.md that need events.

Run it as `python benchmarks/accuracy_shares.py [PART ...]`.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import DATA
from simulated_cohorts import KINDS, Biology
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cytorule import patients, read
from cytorule.gating import GateFile
from cytorule.numerics.roc import auc
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import PAPER_KINDS
from cytorule.patients.measurements.measure import Measurements, measure
from cytorule.patients.measurements.shares.pool import Pool
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.cross_validation import FOLDS

COHORTS = {
    "melanoma_pd1/sheet.csv": "melanoma",
    "melanoma_pd1/response.csv": "responder",
    "hiv_bcells/sheet.csv": "hiv",
    "ball_ddpr/sheet.csv": "relapse",
    "covid_cd8/samples.csv": "COV",
}
STATISTICS = ("mean", "sd", "quantiles", "correlations", "rare")


def _k_means_shares(data: Measurements) -> np.ndarray:
    """The logit of each sample's share in 16, 32, 64 and 128 clusters of the pooled cells."""
    events = [data.tubes[0].preprocessing.apply(read(row[0].file)) for row in data.readings]
    pool = Pool.of([row[0].summary.cells for row in data.readings]).cells[:20_000]
    scaler, columns = StandardScaler().fit(pool), []
    for count in (16, 32, 64, 128):
        clusters = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(scaler.transform(pool))
        counts = np.array(
            [np.bincount(clusters.predict(scaler.transform(own)), minlength=count) for own in events]
        )
        columns.append(np.log((counts + 0.5) / (counts.sum(axis=1, keepdims=True) - counts + 0.5)))
    return np.hstack(columns)


def _methods(data: Measurements, labels: Labels) -> dict[str, Callable]:
    """Each gives the scores of a split's test samples."""

    def ours(method: Method, measured: Measurements) -> Callable:
        return lambda split: Trainer(method, measured, labels).scores(split)[:, 1]

    shares, y = _k_means_shares(data), labels.class_of
    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 4, 9), class_weight="balanced"))
    forest = RandomForestClassifier(100, class_weight="balanced", random_state=0)
    return {
        "default": ours(Method(), data),
        "without shares": ours(Method(), data.only(STATISTICS)),
        "2015 lasso": ours(Method("lasso"), data.only(PAPER_KINDS)),
        "k-means, ridge": lambda s: ridge.fit(shares[s.train], y[s.train]).decision_function(shares[s.test]),
        "k-means, forest": lambda s: forest.fit(shares[s.train], y[s.train]).predict_proba(shares[s.test])[
            :, 1
        ],
    }


def _cross_validated(scores_of: Callable, labels: Labels, repeats: int) -> float:
    rng = np.random.default_rng(0)
    splits = [split for _ in range(repeats) for split in labels.splits(FOLDS, rng)]
    truth = np.concatenate([labels.class_of[split.test] for split in splits])
    return auc(np.concatenate([scores_of(split) for split in splits]), truth == 1)


def cohorts(repeats: int = 5, shuffles: int = 10) -> None:
    """Pooled AUC between any two held-out samples, all methods on the same folds, and with shuffled labels."""
    found: dict[str, list[float]] = {}
    for sheet, positive in COHORTS.items():
        data = measure(DATA / "patients" / sheet)
        labels = Labels.of(data.roster, positive)
        for name, scores_of in _methods(data, labels).items():
            found.setdefault(name, []).append(_cross_validated(scores_of, labels, repeats))
        by_chance = []
        for seed in range(shuffles):
            shuffled = replace(labels, given_design=None).shuffled(np.random.default_rng(seed))
            trainer = Trainer(Method(), data, shuffled)
            by_chance.append(
                _cross_validated(lambda split, own=trainer: own.scores(split)[:, 1], shuffled, 1)
            )
        found.setdefault("default, shuffled", []).append(np.mean(by_chance))
    print(*COHORTS, "mean")
    for name, areas in found.items():
        print(f"{name:18}", *(f"{area:.3f}" for area in [*areas, np.mean(areas)]))


def _simulated_study(kind: str, seed: int, folder: Path) -> list[float]:
    rng = np.random.default_rng([2027, seed, KINDS.index(kind)])
    biology = Biology.draw(kind, rng, oblique=seed % 2 == 1)
    training, _ = biology.write(folder / "training", 40, 30_000, rng)
    new, planted = biology.write(folder / "new", 60, 30_000, rng)
    is_case = np.array(new.roster.labels) == "case"
    result = patients.fit(training, positive="case", permutations=19)
    values = [call.probability for call in patients.predict(result.model, new).calls]
    called = np.array([value is not None for value in values])
    explanation = result.explanation
    figures = [auc(np.array(values)[called].astype(float), is_case[called]), result.held_out.auc.value]
    figures += [
        called.mean(),
        result.permutations.signal,
        len(explanation.populations),
        bool(explanation.shifts),
    ]
    if not explanation.populations:
        return [*figures, np.nan, np.nan]
    first, samples = explanation.populations[0], [read(path) for path in new.files.values()]
    gate = GateFile(first.files["population_1.xml"], "gate").population(first.name, samples[0])
    inside = np.array([gate.members(sample) for sample in samples])
    sign = np.sign(np.median(first.shares[1::2]) - np.median(first.shares[::2]))
    return [*figures, auc(sign * inside.mean(axis=1), is_case), np.array(planted)[inside].mean()]


def simulated(runs: int = 4) -> None:
    """20 + 20 subjects with 30,000 events on 8 channels, tested on 60 new subjects. A row for each study."""
    print("AUC on new, AUC reported, called, signal, populations, shift, first gate's AUC, its planted share")
    for kind in KINDS:
        for seed in range(runs):
            with TemporaryDirectory() as folder:
                print(
                    f"{kind:8}", *(f"{x:.3f}" for x in _simulated_study(kind, seed, Path(folder))), flush=True
                )


PARTS: list[Callable[[], None]] = [cohorts, simulated]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}")
            part()
