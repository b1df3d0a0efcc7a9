"""The default patient classifier's job as a user would script it: FlowIO, k-means and a random forest.

`clusters_script.py SHEET POSITIVE SHUFFLES` does what `patients fit` does for a large study, on every core. It reads
each file once, and takes the share of its events in each cluster of its tube. It runs two repeats of five-fold
cross-validation, with an inner one for the probabilities, and cross-validates each shuffle of the labels once. Every
fold then drops tubes in turn, by the forest's importances. The script prints the held-out AUC, the p-value, and the
seconds that each stage took. It names no population, draws no gate and checks no file.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

CLUSTERS = 128  # as many centres as ours
POOLED_CELLS = 60_000


def scaled_events(path: Path) -> np.ndarray:
    tube = flowio.FlowData(path)
    events = np.frombuffer(tube.events, np.float32).reshape(-1, 8)
    spillover = np.array(tube.text["spillover"].split(",")[6:], dtype=float).reshape(5, 5)
    weights = np.zeros((8, 7), np.float32)
    weights[:2, :2], weights[2:7, 2:] = np.eye(2) / 25_000, np.linalg.inv(spillover) / 150
    scaled = events @ weights
    scaled[:, 2:] = np.arcsinh(scaled[:, 2:])
    return scaled


def cluster_shares(paths: list[Path]) -> np.ndarray:
    with threadpool_limits(1, "openmp"):  # the tubes already share the cores
        files = [scaled_events(path) for path in paths]
        pool = np.concatenate([events[: POOLED_CELLS // len(files)] for events in files])
        clusters = MiniBatchKMeans(CLUSTERS, n_init=1, random_state=0).fit(pool)
        return np.array([np.bincount(clusters.predict(own), minlength=CLUSTERS) / len(own) for own in files])


def forest() -> RandomForestClassifier:
    return RandomForestClassifier(class_weight="balanced", random_state=0)


def fold(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the test samples' probabilities, and each tube's importance."""
    model = CalibratedClassifierCV(forest(), cv=5, ensemble=False).fit(X[train], y[train])
    importances = model.calibrated_classifiers_[0].estimator.feature_importances_
    return model.predict_proba(X[test])[:, 1], importances.reshape(-1, CLUSTERS).sum(axis=1)


def shuffled_auc(X: np.ndarray, y: np.ndarray, seed: int) -> float:
    y, scores = np.random.default_rng(seed).permutation(y), np.empty(len(y))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        scores[test] = forest().fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    return roc_auc_score(y, scores)


def smaller_panels(
    X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, importances: np.ndarray
) -> list[np.ndarray]:
    tubes, scores = np.arange(len(importances)), []
    while len(tubes) > 1:
        tubes = np.delete(tubes, importances.argmin())
        kept = X.reshape(len(X), -1, CLUSTERS)[:, tubes].reshape(len(X), -1)
        model = forest().fit(kept[train], y[train])
        scores.append(model.predict_proba(kept[test])[:, 1])
        importances = model.feature_importances_.reshape(-1, CLUSTERS).sum(axis=1)
    return scores


if __name__ == "__main__":
    path, positive, shuffles = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    sheet, clock = pd.read_csv(path).sort_values(["tube", "sample"]), [time.perf_counter()]
    by_tube = [[path.parent / name for name in own["file"]] for _, own in sheet.groupby("tube")]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        X = np.hstack(list(pool.map(cluster_shares, by_tube))).astype(np.float32)
    y = sheet.groupby("sample")["label"].first().to_numpy() == positive
    clock.append(time.perf_counter())

    splits = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(X, y))
    everyone = (np.arange(len(y)), np.arange(len(y)))  # the model that would be saved
    with Parallel(n_jobs=-1) as parallel:  # processes, since a small forest is mostly Python
        folds = parallel(delayed(fold)(X, y, *split) for split in [*splits, everyone])
        truth = np.concatenate([y[test] for _, test in splits])
        auc = roc_auc_score(truth, np.concatenate([scores for scores, _ in folds[:-1]]))
        clock.append(time.perf_counter())
        null = parallel(delayed(shuffled_auc)(X, y, seed) for seed in range(shuffles))
        clock.append(time.perf_counter())
        parallel(
            delayed(smaller_panels)(X, y, *split, importances)
            for split, (_, importances) in zip([*splits, everyone], folds, strict=True)
        )
        clock.append(time.perf_counter())
    stages = dict(zip(("files", "folds", "shuffles", "panels"), np.diff(clock).tolist(), strict=True))
    print(json.dumps({"auc": auc, "p": (1 + sum(each >= auc for each in null)) / (1 + shuffles), **stages}))
