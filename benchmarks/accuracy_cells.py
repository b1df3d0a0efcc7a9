"""The figures in docs/methods/cell-rules.md. Arguments choose among the functions that print them."""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import cytorule
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.cutoff import decide
from cytorule.cells.metrics import smoothed_metric
from cytorule.estimators import CellClassifier
from cytorule.numerics.roc import roc_curve

TASKS = ("activated_cd8", "bacteroides", "e_coli", "gvhd", "leukaemia", "nk_cells", "stem_cells")
LEAKS = (0.01, 0.001)
TOO_FEW_CELLS = ("leukaemia", 0.001)  # the fit is refused

# The settings from which the tuned peer takes the best in cross-validation. The first are scikit-learn's own.
REGULARISED = {"l2_regularization": 1, "max_features": 0.3, "early_stopping": False}
BOOSTING_GRID = [
    {},
    *(
        {**REGULARISED, "max_leaf_nodes": leaves, "class_weight": weights}
        for leaves, weights in product((8, 31), (None, "balanced"))
    ),
]


def fit_and_test(task: str, *, shuffle: int = 0, **options: object) -> tuple[CellFit, pd.DataFrame]:
    """Fit to a task's training file, and return its test file with scores.

    Which cells set the cutoff depends on their rows. A `shuffle` other than 0 reorders the rows, to draw others.
    """
    train, test = (pd.read_parquet(task_file(task, part)) for part in ("train", "test"))
    if shuffle:
        train = train.sample(frac=1, random_state=shuffle, ignore_index=True)
    group = "sample" if "sample" in train else None
    fit = cytorule.cells.fit(data=train, label="label", keep="wanted", group=group, **options)
    scores = fit.model.score(scaled_test_cells(task, fit))
    return fit, test.assign(score=scores, kept=scores > fit.model.cutoff, wanted=test.label == "wanted")


def task_file(task: str, part: str) -> Path:
    return DATA / "cells" / "tasks" / f"{task}.{part}.parquet"


def scaled_test_cells(task: str, fit: CellFit) -> np.ndarray:
    return fit.model.preprocessing.apply(cytorule.read(task_file(task, "test")))


def delivered(kept: np.ndarray, test: pd.DataFrame) -> dict[str, float]:
    return {"yield": kept[test.wanted].mean(), "leak %": 100 * kept[~test.wanted].mean()}


def tuned(fit: CellFit) -> dict[str, object]:
    """Return the peer's settings that best serve the target, judged on our folds and by our measure."""
    cells, folds = fit.learnt.training, PredefinedSplit(fit.learnt.folds.of_event)

    def merit(settings: dict[str, object]) -> float:
        peer = HistGradientBoostingClassifier(random_state=0, **settings)
        wanted = fit.target.wanted[cells.labels]
        scores = cross_val_predict(peer, cells.values, wanted, cv=folds, method="decision_function")
        return smoothed_metric(fit.target, scores, cells.labels)

    return max(BOOSTING_GRID, key=merit)


def kept_by_boosting(task: str, fit: CellFit, settings: dict[str, object]) -> np.ndarray:
    """Return the verdicts on the test cells of a peer with our training cells, calibration set and guarantee."""
    cells, calibration = fit.learnt.training, fit.learnt.reserved
    peer = HistGradientBoostingClassifier(random_state=0, **settings)
    peer.fit(cells.values, fit.target.wanted[cells.labels])
    cutoff = decide(fit.target, peer.decision_function(calibration.values), calibration).cutoff
    return peer.decision_function(scaled_test_cells(task, fit)) > cutoff


def tasks(seeds: int = 5, *, shuffled: bool = False, peers: bool = True) -> None:
    """The yield and leak that a fit with `max_leak` has on the test file, beside boosting with that guarantee."""
    rows = {}
    for leak, task in product(LEAKS, TASKS):
        if (task, leak) == TOO_FEW_CELLS:
            continue
        for seed in range(seeds):
            fit, test = fit_and_test(task, max_leak=leak, seed=seed, shuffle=(seed + 1) * shuffled)
            on_curve = roc_curve(test.score, test.wanted).true_positive_at(leak)
            others = {"stated yield": fit.yield_, "ROC yield": on_curve}
            rows[leak, task, "cytorule", seed] = delivered(test.kept, test) | others
            if peers and seed == 0:  # every seed divides the cells alike, so the peers are fitted once
                for name, settings in {"stock boosting": {}, "tuned boosting": tuned(fit)}.items():
                    rows[leak, task, name, seed] = delivered(kept_by_boosting(task, fit, settings), test)
    table = pd.DataFrame(rows).T.rename_axis(["limit", "task", "rule", "seed"])
    for levels in (["limit", "task", "rule"], ["limit", "rule"]):
        print(table.groupby(levels).mean().round(3).to_string(na_rep=""), flush=True)


def splits() -> None:
    """The same, with another calibration set for each seed."""
    tasks(shuffled=True, peers=False)


def donors() -> None:
    """Leak and yield in other samples, of a rule that is asked for at most 1% leak in each training sample."""
    for task in ("gvhd", "activated_cd8"):
        fit, test = fit_and_test(task, max_leak=0.01)
        shares = test.pivot_table(
            "kept", "sample", "label", margins=True, margins_name="pooled", observed=True
        )
        print(task, fit.model.method, (100 * shares).round(2).to_string(), sep="\n", flush=True)


SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "heavy-tailed": lambda rng, size: rng.standard_t(3, size),
    "tied": lambda rng, size: rng.binomial(4, 0.5, size) - 2.0,
}
RUNS = {"lda": 100, "logistic": 100, "qda": 100, "gates": 40, "flexible": 30, "auto": 20}
AIMS = {"leak": {"max_leak": 0.05}, "purity": {"min_purity": 0.9, "prevalence": 0.3}}


def guarantees() -> None:
    """How often a target is missed, by the rates among 20,000 fresh cells of each class, at 95% confidence."""
    y = np.repeat([0, 1], 600)
    for shape, draw in SHAPES.items():
        for method, runs in RUNS.items():
            for aim, options in AIMS.items():
                rng, missed, refused, yields = np.random.default_rng(0), 0, 0, []
                for seed in range(runs):
                    rule = CellClassifier(method, random_state=seed, **options)
                    try:
                        rule.fit(draw(rng, (len(y), 3)) + 2 * y[:, None], y)
                    except cytorule.CytoruleError:
                        refused += 1
                        continue
                    leak, good = (rule.predict(draw(rng, (20_000, 3)) + shift).mean() for shift in (0, 2))
                    missed += leak > 0.05 if aim == "leak" else 0.7 * good < 0.9 * (0.7 * good + 0.3 * leak)
                    yields.append(good)
                outcome = f"missed {missed}, refused {refused} of {runs}; yield {np.mean(yields or [0]):.2f}"
                print(shape, method, aim, outcome, flush=True)


def exact(runs: int = 3000) -> None:
    """The same for a linear rule on Gaussian cells, whose true leak is known, which in theory misses 5% of the time."""
    rng, y, missed = np.random.default_rng(1), np.repeat([0, 1], 600), 0
    for seed in range(runs):
        fit = CellClassifier("lda", max_leak=0.05, random_state=seed).fit(
            rng.normal(size=(1200, 3)) + 2 * y[:, None], y
        )
        missed += ndtr((fit.rule_.intercept - fit.cutoff_) / np.linalg.norm(fit.rule_.weights)) > 0.05
    print(f"missed {missed / runs:.4f}")


def noise(runs: int = 200) -> None:
    """The held-out AUC of `auto` where there is nothing to learn, which shows what picking a method adds to it."""
    label = np.repeat(["good", "bad"], 240)
    draws = (np.random.default_rng(seed).normal(size=(len(label), 12)) for seed in range(runs))
    areas = [
        cytorule.cells.fit(data=X, label=label, keep="good", transform="none").held_out.area.auc
        for X in draws
    ]
    print(f"AUC {np.mean(areas):.3f}, standard error {np.std(areas) / runs**0.5:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tasks, splits, donors, guarantees, exact, noise)}
    for name in sys.argv[1:] or parts:
        parts[name]()
