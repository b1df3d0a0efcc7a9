"""`cells fit` and the commands that follow it, small and large, and CellClassifier beside scikit-learn."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from cells_apply import fastest
from harness import CYTORULE, Row, best, process, threads
from simulated_tubes import pure_tubes, write_tube
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from cytorule.data.sample import Channel
from cytorule.estimators import CellClassifier
from cytorule.io.fcs.writer import write_fcs

WIDTH = 12


def cells(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two overlapping classes with a curved boundary."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    X = rng.normal(size=(count, WIDTH)) + 0.5 * y[:, None]
    X[:, 0] += X[:, 1] ** 2 * y
    return X, y


def rows() -> Iterator[Row]:
    with threads(1):
        yield from flexible()
    yield from commands()
    yield from later_commands()


def flexible() -> Iterator[Row]:
    """The peer is scikit-learn's matching blend of boosting and a network, with early stopping."""
    network = MLPClassifier(
        (48, 24), learning_rate_init=0.01, batch_size=256, early_stopping=True, random_state=0
    )
    peer = VotingClassifier(
        [("trees", HistGradientBoostingClassifier(random_state=0)), ("network", network)], voting="soft"
    )
    rule, (X, y), (new, truth) = CellClassifier("flexible"), cells(100_000), cells(200_000, seed=1)
    rule.fit(X[:1000], y[:1000])
    ours, theirs = (best(lambda model=model: model.fit(X, y), warm=False) for model in (rule, peer))
    areas = [roc_auc_score(truth, model.predict_proba(new)[:, 1]) for model in (rule, peer)]
    assert abs(areas[0] - areas[1]) < 0.005, areas
    note = "AUC {:.4f} and {:.4f}".format(*areas)
    yield Row("CellClassifier('flexible').fit, 100,000 × 12", ours, {"scikit-learn": theirs}, note=note)


def commands() -> Iterator[Row]:
    def fit(count: int, *options: str) -> tuple[float, str, float]:
        """Return the seconds, a note and the megabytes of a fit to two pure tubes of `count` cells in all."""
        with tempfile.TemporaryDirectory() as folder:
            X, y = cells(min(count, 2_000_000))
            words = [CYTORULE, "cells", "fit", "--keep", "1", "--max-leak", "0.01", "--out", folder, "--json"]
            for label in (0, 1):
                path, block = Path(folder) / f"{label}.fcs", X[y == label].astype(np.float32)
                repeats = count // len(X)
                channels = [Channel(f"FL{j}") for j in range(WIDTH)]
                write_fcs(path, channels, [block] * repeats, double=False)
                words += ["--class", f"{label}={path}"]
            run = fastest(lambda: process(*words, *options), 2)
        return run.seconds, f"{json.loads(run.output)['method']}, {run.megabytes:.0f} MB", run.megabytes

    for count in (10_000, 100_000, 2_000_000):
        seconds, note, _ = fit(count)
        target, met = ("10 s", seconds <= 10) if count == 100_000 else ("", None)
        yield Row(
            f"`cells fit`, default method and report, {count:,} × 12",
            seconds,
            target=target,
            met=met,
            note=note,
        )
    seconds, note, megabytes = fit(84_000_000, "--method", "lda", "--no-report")
    yield Row("`cells fit --method lda`, 4 GB", seconds, target="500 MB", met=megabytes < 500, note=note)


def later_commands() -> Iterator[Row]:
    """These have no peer. All run with their defaults, and so with any report."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = [*(f"--class={label}={tube}" for label, tube in pure_tubes(folder).items()), "--keep=good"]
        for method in ("auto", "gates"):
            process(
                CYTORULE, "cells", "fit", *data, "--method", method, "--out", folder / method, "--no-report"
            )
        works = {"`cells stability`, 2 tubes of 20,000 × 12": ["stability", *data, "--out", folder / "study"]}
        for events in (20_000, 2_000_000):
            sample = ["--sample", write_tube(folder / f"{events}.fcs", events, 0.05)]
            calibrate = ["calibrate", folder / "auto" / "model.json", "--out", folder / "moved"]
            export = [
                "export",
                folder / "gates" / "model.json",
                "--to=gatingml",
                "--out",
                folder / "gates.xml",
            ]
            works[f"`cells calibrate --sample`, {events:,} × 12"] = calibrate + sample
            works[f"`cells export --to gatingml`, {events:,} × 12"] = export + sample
        for work, words in works.items():
            run = fastest(partial(process, CYTORULE, "cells", *words), 2)
            yield Row(work, run.seconds, note=f"{run.megabytes:.0f} MB")
