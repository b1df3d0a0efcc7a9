"""The figures in docs/methods/learnt-gates.md and docs/reference/lookup-tables.md:
`python benchmarks/accuracy_gates.py`. Arguments choose among the functions that print them."""

import sys
from itertools import product

import numpy as np
import pandas as pd
from accuracy_cells import LEAKS, TASKS, TOO_FEW_CELLS, delivered, fit_and_test, task_file
from harness import DATA, threads
from sklearn.metrics import f1_score

import cytorule

# `bacteroides` has almost no yield at 0.1% leak, and `leukaemia` has too few cells for that limit.
STEADY_TASKS = [task for task in TASKS if task not in ("bacteroides", "leukaemia")]


def arrays(task: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    cells = pd.read_parquet(task_file(task, part))
    values = cells.drop(columns=["label", "sample"], errors="ignore").to_numpy(np.float64)
    return np.ascontiguousarray(values), (cells.label == "wanted").to_numpy()


def f1(seeds: int = 1) -> None:
    """The test F1 of gates that were given no target, with polygons and with rectangles alone."""
    scores = {}
    for shape, task, seed in product(("polygons", "rectangles"), TASKS, range(seeds)):
        _, test = fit_and_test(task, method="gates", rectangles=shape == "rectangles", seed=seed)
        scores[task, shape, seed] = f1_score(test.wanted, test.kept)
    table = pd.Series(scores).groupby(level=[0, 1]).mean().unstack()
    print(table.round(3).to_string(), table.mean().round(3).to_string(), sep="\n", flush=True)


def tasks() -> None:
    """The yield and leak that gates with `max_leak` have on the test file. accuracy_cells.py gives the peers'."""
    rows = {}
    for leak, task in product(LEAKS, TASKS):
        if (task, leak) != TOO_FEW_CELLS:
            _, test = fit_and_test(task, method="gates", max_leak=leak)
            rows[leak, task] = delivered(test.kept, test)
    table = pd.DataFrame(rows).T
    print(
        table.round(3).to_string(), table.groupby(level=0).mean().round(3).to_string(), sep="\n", flush=True
    )


def seeds(count: int = 10, *, shuffled: bool = False) -> None:
    """How the test yield at a limit of 0.1% varies with the seed."""
    for task in STEADY_TASKS:
        tests = (
            fit_and_test(task, method="gates", max_leak=0.001, seed=seed, shuffle=(seed + 1) * shuffled)[1]
            for seed in range(count)
        )
        table = pd.DataFrame([delivered(test.kept, test) for test in tests])
        worst, mean, best = table["yield"].agg(["min", "mean", "max"])
        print(
            f"{task}: yield {mean:.3f} ({worst:.3f} to {best:.3f}), worst over best {worst / best:.2f}, "
            f"leak {table['leak %'].mean():.3f}%",
            flush=True,
        )


def splits() -> None:
    """The same, with another calibration set for each seed."""
    seeds(shuffled=True)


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
        parts = {part.__name__: part for part in (f1, tasks, seeds, splits, tables)}
        for name in sys.argv[1:] or parts:
            parts[name]()
