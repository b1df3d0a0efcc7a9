"""The figures in docs/methods/cell-rules.md. Arguments choose among the functions that print them."""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import DATA
from scipy.special import bdtr, ndtr

import cytorule
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.cutoff import rank
from cytorule.estimators import CellClassifier
from cytorule.numerics.roc import roc_curve

TASKS = ("activated_cd8", "bacteroides", "e_coli", "gvhd", "leukaemia", "nk_cells", "stem_cells")


def fit_and_test(task: str, **options: object) -> tuple[CellFit, pd.DataFrame]:
    """Fit to a task's training file, and return its test file with scores."""
    train, test = (DATA / "cells" / "tasks" / f"{task}.{part}.parquet" for part in ("train", "test"))
    cells = pd.read_parquet(test)
    group = "sample" if "sample" in cells else None
    fit = cytorule.cells.fit(data=train, label="label", keep="wanted", group=group, **options)
    scores = fit.model.score(fit.model.preprocessing.apply(cytorule.read(test)))
    return fit, cells.assign(score=scores, kept=scores > fit.model.cutoff, wanted=cells.label == "wanted")


def tasks(seeds: int = 3) -> None:
    """Test yield at 1% and 0.1% leak, read off the ROC curve, with the default settings and then other seeds."""
    yields = np.empty((seeds, len(TASKS), 2))
    for seed, index in np.ndindex(yields.shape[:2]):
        start = time.process_time()
        fit, test = fit_and_test(TASKS[index], seed=seed)
        curve = roc_curve(test.score, test.wanted)
        yields[seed, index] = curve.true_positive_at(0.01), curve.true_positive_at(0.001)
        spent = time.process_time() - start
        print(
            seed,
            TASKS[index],
            fit.model.method,
            yields[seed, index].round(3),
            f"{spent:.1f} s CPU",
            flush=True,
        )
    print("mean by seed", yields.mean(axis=1).round(3).tolist())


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
    """The same for a linear rule on Gaussian cells, whose true leak is known, beside the theory for 300 cells."""
    rng, y, missed = np.random.default_rng(1), np.repeat([0, 1], 600), 0
    for seed in range(runs):
        fit = CellClassifier("lda", max_leak=0.05, random_state=seed).fit(
            rng.normal(size=(1200, 3)) + 2 * y[:, None], y
        )
        missed += ndtr((fit.rule_.intercept - fit.cutoff_) / np.linalg.norm(fit.rule_.weights)) > 0.05
    print(f"missed {missed / runs:.4f}, in theory {bdtr(rank(300, 0.05, 0.05) - 1, 300, 0.05):.4f}")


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
    parts = {part.__name__: part for part in (tasks, donors, guarantees, exact, noise)}
    for name in sys.argv[1:] or parts:
        parts[name]()
