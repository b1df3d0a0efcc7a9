"""The figures in docs/methods/flexible-classifier.md: yields on the test files, beside three boosting libraries."""

import numpy as np
import polars as pl
from accuracy_cells import TASKS
from harness import DATA
from peers import boosters

from cytorule.estimators import CellClassifier
from cytorule.numerics.roc import roc_curve

LEAKS = (0.01, 0.001)
SEEDS = 3


def events(task: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    table = pl.read_parquet(DATA / "cells" / "tasks" / f"{task}.{part}.parquet")
    return table.drop("label", "sample", strict=False).to_numpy(), (table["label"] == "wanted").to_numpy()


def yields(task: str) -> dict[str, np.ndarray]:
    """Return each classifier's yields at `LEAKS`, read off the test file's ROC curve."""
    (X, y), (new, truth) = events(task, "train"), events(task, "test")
    rules = [CellClassifier("flexible", random_state=seed).fit(X, y) for seed in range(SEEDS)]
    scores = {"cytorule": [rule.decision_function(new) for rule in rules]}
    for make in (boosters.catboost, boosters.xgboost, boosters.lightgbm):
        scores[make.__name__] = [make().fit(X, y).predict_proba(new)[:, 1].astype(float)]
    return {
        name: np.mean(
            [[roc_curve(run, truth).true_positive_at(leak) for leak in LEAKS] for run in runs], axis=0
        )
        for name, runs in scores.items()
    }


if __name__ == "__main__":
    table = {task: yields(task) for task in TASKS}
    table["mean"] = {name: np.mean([row[name] for row in table.values()], axis=0) for name in table[TASKS[0]]}
    for task, row in table.items():
        print(task, *(f"{name} {found[0]:.3f}, {found[1]:.3f}" for name, found in row.items()), sep=" | ")
