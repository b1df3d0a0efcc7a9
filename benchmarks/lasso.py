"""The L1 path and the resampling study, beside glmnet and adelie, on one thread.

glmnet needs Rscript on PATH. adelie needs NumPy 1, so set ADELIE_PYTHON to an interpreter that has it.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import DATA, Row, threads
from scipy.special import expit

import cytorule
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.lasso.path import LassoPath
from cytorule.numerics.lasso.selection import LAMBDAS, Candidates, standardise
from cytorule.patients.commands.study.draws import draw, training_counts
from cytorule.patients.commands.study.run import SHARES
from cytorule.patients.labels import Labels
from cytorule.patients.methods.lasso import Lasso

AML = DATA / "patients" / "aml"
PEERS = Path(__file__).parent / "peers"
ADELIE = os.environ.get("ADELIE_PYTHON", sys.executable)
PATHS = {"glmnet": ("Rscript", "glmnet_path.R"), "adelie": (ADELIE, "adelie_path.py")}


def rows() -> Iterator[Row]:
    with threads(1), tempfile.TemporaryDirectory() as folder:
        for name, X, y, factor in _problems():
            yield _path_row(Path(folder), name, standardise(X)[0], y, factor)
        yield from _selection_rows()
        yield _study_row(Path(folder))


def _least(function):
    """CPU seconds, which is what the peers' scripts measure."""
    timer = timeit.Timer(function, timer=time.process_time)
    return min(timer.repeat(20 + round(0.3 / timer.timeit(1)), 1))


def _table(name):
    cohort = read_cohort(AML / f"{name}.csv")
    return cohort.values, Labels.of(cohort.roster, "aml")


def _problems():
    (X, labels), (means, _), (more, more_labels) = map(_table, ("train_98", "train_49", "test_98"))
    yield "179 × 98", X, labels.class_of, 10
    train = draw(labels, training_counts(labels, 0.1), 0, 0).split.train
    yield "18 × 49", means[train], labels.class_of[train], 10
    rng = np.random.default_rng(0)
    wide = np.hstack([np.vstack([X, more]), rng.normal(size=(359, 902))])
    yield (
        "359 × 1,000 (98 real features, the rest noise)",
        wide,
        np.r_[labels.class_of, more_labels.class_of],
        5,
    )
    yield "359 × 1,000 (pure noise)", rng.normal(size=wide.shape), np.arange(359) % 2, None


def _run_peer(program, script, folder):
    """Return the seconds that the script prints, or None if the peer is not installed."""
    try:
        done = subprocess.run([program, PEERS / script, folder], capture_output=True, text=True)
    except FileNotFoundError:
        return None
    if "No module named 'adelie'" in done.stderr or "there is no package called" in done.stderr:
        return None
    if done.returncode:
        raise RuntimeError(done.stderr)
    return float(done.stdout)


def _violation(path, X, y):
    """The largest error in the optimality conditions, relative to λ."""
    scores, b = path.scores(X), path.coefficients
    pull = np.where(y, expit(-scores), -expit(scores)) @ X / (len(y) * path.lambdas[:, None])
    return np.where(b != 0, np.abs(pull - np.sign(b)), np.abs(pull) - 1).max()


def _objective(path, X, y):
    loss = np.logaddexp(0, (1 - 2 * y) * path.scores(X)).mean(axis=1)
    return loss + path.lambdas * np.abs(path.coefficients).sum(axis=1)


def _path_row(folder, name, X, y, factor):
    ours, seconds = cytorule.lasso_path(X, y, LAMBDAS), _least(lambda: cytorule.lasso_path(X, y, LAMBDAS))
    np.savetxt(folder / "cohort.csv", np.column_stack([y, X]), delimiter=",")
    peers, notes = {}, [f"KKT error {_violation(ours, X, y):.0e}"]
    for peer, command in PATHS.items():
        if (taken := _run_peer(*command, folder)) is None:
            notes.append(f"{peer} is not installed")
            continue
        fitted = np.loadtxt(folder / "path.csv", delimiter=",")
        theirs = LassoPath(LAMBDAS, fitted[:, 1:], fitted[:, 0])
        excess = _objective(theirs, X, y) - _objective(ours, X, y)
        assert excess.min() > -1e-7 and excess.max() < 1e-3, f"{peer} disagrees"
        peers[peer] = taken
        notes.append(f"{peer}'s {_violation(theirs, X, y):.0%}")
    met = (
        min(peers.values()) >= factor * seconds and _violation(ours, X, y) <= 1e-4
        if peers and factor
        else None
    )
    target = f"{factor}×, KKT to 1e-4" if factor else ""
    return Row(f"L1 path, 181 λ, {name}", seconds, peers, target=target, met=met, note="; ".join(notes))


def _selection_rows():
    X, labels = _table("train_98")
    for criterion in ("bee", "bic"):
        seconds = _least(lambda name=criterion: Candidates.fit(X, labels.class_of == 1).choose(name))
        yield Row(f"Z-scores, path and choice by {criterion.upper()}, 179 × 98", seconds)


def _study_row(folder, draws=200, peer_draws=2):
    def study(count):
        criteria = ["bee", "cv", "bic"]
        return cytorule.patients.study(AML / "train_98.csv", positive="aml", criteria=criteria, draws=count)

    study(2)
    start = time.process_time()
    result = study(draws)
    result.rows()
    seconds = time.process_time() - start
    X, labels = _table("train_98")
    # cv.glmnet refuses a fold with one case, so its draws of 10% are made at 15%.
    shares = [max(share, 0.15) for share in SHARES]
    folds = np.zeros((len(shares), peer_draws, len(X)), dtype=int)
    for row, number in np.ndindex(folds.shape[:2]):
        drawn = draw(labels, training_counts(labels, shares[row]), 0, number)
        train = drawn.split.train
        folds[row, number, train] = 1 + Lasso("cv").assign_folds(labels.take(train), drawn.seed)[0]
    np.savetxt(folder / "folds.csv", np.vstack(folds), "%d", ",")
    np.savetxt(folder / "cohort.csv", np.column_stack([labels.class_of, X]), delimiter=",")
    work = f"`patients study`, 18 shares × {draws} draws; BEE, CV and BIC; CPU time"
    if (taken := _run_peer("Rscript", "glmnet_study.R", folder)) is None:
        return Row(work, seconds, target="8×", note="glmnet is not installed")
    theirs = np.loadtxt(folder / "errors.csv")[peer_draws:].mean()
    ours = result.errors[1:, :peer_draws, 1].mean()
    assert abs(ours - theirs) < 0.02, "cv.glmnet disagrees"
    whole = taken * draws / peer_draws
    note = f"peer timed on {peer_draws} draws a share; error there {ours:.3f}, cv.glmnet's {theirs:.3f}"
    return Row(work, seconds, {"cv.glmnet": whole}, target="8×", met=whole >= 8 * seconds, note=note)
