"""The figures in docs/methods/learnt-gates.md and docs/reference/lookup-tables.md:
`python benchmarks/accuracy_gates.py`."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_cells import TASKS, fit_and_test
from harness import DATA, threads
from sklearn.metrics import f1_score

import cytorule
from cytorule.estimators import CellClassifier
from cytorule.numerics.roc import roc_curve


def task_file(task: str, part: str) -> Path:
    return DATA / "cells" / "tasks" / f"{task}.{part}.parquet"


def arrays(task: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    cells = pd.read_parquet(task_file(task, part))
    values = cells.drop(columns=["label", "sample"], errors="ignore").to_numpy(np.float64)
    return np.ascontiguousarray(values), (cells.label == "wanted").to_numpy()


def measure(task: str, seed: int) -> dict[str, float]:
    (X, y), (new, truth) = arrays(task, "train"), arrays(task, "test")
    start = time.process_time()
    estimator = CellClassifier("gates", random_state=seed).fit(X, y)
    middle = time.process_time()
    fit = cytorule.cells.fit(
        data=task_file(task, "train"), label="label", keep="wanted", method="gates", seed=seed
    )
    end = time.process_time()
    scores = fit.model.score(fit.model.preprocessing.apply(cytorule.read(task_file(task, "test"))))
    aimed = fit_and_test(task, method="gates", max_leak=0.01, seed=seed)[1]
    at_limit = [roc_curve(s, truth).true_positive_at(0.01) for s in (scores, aimed.score)]
    return {
        "estimator F1": f1_score(truth, estimator.predict(new)),
        "gates": len(estimator.rule_.gates),
        "sides": sum(len(gate.intercepts) for gate in estimator.rule_.gates),
        "estimator CPU": middle - start,
        "fit F1": f1_score(truth, scores > fit.model.cutoff),
        "fit CPU": end - middle,
        "yield at 1%": at_limit[0],
        "aimed at 1%": at_limit[1],
    }


def tasks(seeds: int = 3) -> None:
    """Learn from each training file, and measure on its test file. Times leave out compilation."""
    measure(TASKS[4], 0)
    table = pd.DataFrame({(seed, task): measure(task, seed) for seed in range(seeds) for task in TASKS}).T
    print(table.loc[0].round(3).to_string())
    print("mean by seed", table.groupby(level=0).mean().round(3).to_string(), sep="\n")


def tables() -> None:
    """The events that look-up tables lose."""
    tubes, flowjo = DATA / "cells" / "pure_tubes", DATA / "cells" / "flowjo"
    cultures = {name: [tubes / f"{name}_1.fcs"] for name in ("escherichia_coli", "bacteroides_uniformis")}
    gated = {"data": flowjo / "68983.fcs", "gates": flowjo / "gating.wsp", "parent": "Singlets2"}
    cases = [
        (tubes / "escherichia_coli_2.fcs", {"classes": cultures, "keep": "escherichia_coli"}),
        (flowjo / "68983.fcs", {**gated, "keep": "B cells"}),
        *(
            (task_file(t, "test"), {"data": task_file(t, "train"), "label": "label", "keep": "wanted"})
            for t in TASKS
        ),
    ]
    for sample, cells in cases:
        for method in ("lda", "gates"):
            model = cytorule.cells.fit(method=method, max_leak=0.05, **cells).model
            export = cytorule.cells.export(model, to="lut", sample=sample)
            print(method, export.checks[0], f"{len(export.document) / 1e6:.1f} MB")


if __name__ == "__main__":
    with threads(1):
        tasks()
        tables()
