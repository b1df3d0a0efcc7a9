"""Learning gates, and deciding events from look-up tables, beside scikit-learn and a copy of the events."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from accuracy_gates import TASKS, arrays
from harness import DATA, Row, best, threads
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

import cytorule
from cytorule.cells.commands.export.lut.table import loads
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.estimators import CellClassifier

EVENTS = 10_000_000
NAMES = ("FL1-A", "FL2-A", "FL3-A", "FL4-A")
SPILL = Spillover(NAMES, np.eye(4) * 0.9 + 0.1)
INSTRUMENTS = {
    "10-bit log": ({"range": 1024, "integer": True, "decades": 4, "offset": 1}, np.uint16, None),
    "18-bit integer": ({"range": 2**18, "integer": True}, np.int32, None),
    "float": ({"range": 2**18}, np.float32, None),
    "float, compensated": ({"range": 2**18}, np.float32, SPILL),
}


def rows() -> Iterator[Row]:
    with threads(1):
        if DATA.is_dir():
            yield learning(
                "the seven tasks, mean", [arrays(t, "train") + arrays(t, "test") for t in TASKS], 0.5
            )
        for count in (20_000, 2_000_000):
            yield learning(f"{count:,} × 40", [gated(count, 0) + gated(100_000, 1)])
        for instrument in INSTRUMENTS:
            yield from deciding(instrument, "lda")
        yield from deciding("float, compensated", "gates")


def gated(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(seed).normal(size=(count, 40))
    return X, (np.hypot(X[:, 7], X[:, 31]) < 1.4) & (X[:, 2] + X[:, 39] > -0.5) & (X[:, 20] < 0.8)


def learning(name: str, tasks: list[tuple[np.ndarray, ...]], limit: float | None = None) -> Row:
    """The peer is a tree of 16 leaves: the nearest thing to gates in scikit-learn, though no sorter takes one."""
    outcomes = []
    CellClassifier("gates").fit(*gated(200, 0))
    for model in (CellClassifier("gates"), DecisionTreeClassifier(max_leaf_nodes=16, random_state=0)):
        found = []
        for X, y, new, truth in tasks:
            seconds = best(lambda model=model, X=X, y=y: model.fit(X, y), warm=False)
            found.append((seconds, f1_score(truth, model.predict(new))))
        outcomes.append(np.mean(found, axis=0).tolist())
    (ours, f1), (theirs, their_f1) = outcomes
    return Row(
        f"CellClassifier('gates').fit, {name}",
        ours,
        {"scikit-learn tree": theirs},
        target=f"{limit} s, F1 0.85" if limit else "",
        met=ours <= limit and f1 >= 0.85 if limit else None,
        note=f"test F1 {f1:.3f} and {their_f1:.3f}",
    )


def tube(instrument: str, wanted: np.ndarray) -> tuple[Sample, np.ndarray]:
    """Return a sample, and its values as stored."""
    description, dtype, spillover = INSTRUMENTS[instrument]
    z = np.random.default_rng(int(wanted.sum())).standard_normal((len(wanted), 4), np.float32)
    values = 300 * np.exp(z + np.outer(wanted, np.float32([1, -1, 1, 0.5])))
    values = values @ spillover.matrix if spillover else values
    values = 256 * np.log10(values.clip(1)) if "decades" in description else values
    stored = values.clip(max=description["range"] - 1).astype(dtype)
    channels = tuple(Channel(name, **description) for name in NAMES)

    def read(start: int, stop: int) -> np.ndarray:
        return channels[0].scale_values(stored[start:stop])

    return Sample("tube", channels, len(stored), read, spillover=spillover), stored


def deciding(instrument: str, method: str) -> Iterator[Row]:
    classes = {str(kind): [tube(instrument, np.full(5000, kind))[0]] for kind in (True, False)}
    model = cytorule.cells.fit(classes=classes, keep=["True"], method=method, max_leak=0.05).model
    wanted = np.arange(EVENTS) % 2 == 0
    sample, stored = tube(instrument, wanted)
    table = loads(cytorule.cells.export(model, to="lut", sample=classes["True"][0]).document, "The export")
    stored = np.ascontiguousarray(stored[:, [NAMES.index(name) for name in table.channels]])
    scaled = model.preprocessing.apply(sample)
    exact, kept = model.score(scaled) > model.cutoff, table.decide(stored)
    assert not (kept & ~exact).any()

    # The peer is spared compensation and scaling.
    linear = method == "lda"
    peer = LinearDiscriminantAnalysis() if linear else DecisionTreeClassifier(max_leaf_nodes=16)
    peer.fit(scaled[:5000], wanted[:5000])
    ours, copy = best(lambda: table.decide(stored)), best(stored.copy)
    what = f"Look-up table, {'linear rule' if linear else 'gates'}, {instrument}"
    yield Row(
        f"{what}, {EVENTS:,} × {stored.shape[1]}",
        ours,
        {"scikit-learn": best(lambda: peer.predict(scaled))},
        copy,
        "3× a copy" if linear else "",
        ours <= 3 * copy if linear else None,
        f"{ours / copy:.1f}× a copy; loses {(exact & ~kept).sum() / exact.sum():.3%} of kept events",
    )
    median, tail = latency(table.keeps, list(stored[:100_000]))
    their_median, their_tail = latency(peer.predict, list(scaled[:3000, None]))
    yield Row(
        f"{what}, one event, median",
        median,
        {"scikit-learn": their_median},
        target="50×",
        met=their_median >= 50 * median,
        note=f"99th percentile {1e6 * tail:.2f} µs and {1e6 * their_tail:.0f} µs",
    )


def latency(decide: Callable[[np.ndarray], object], events: list[np.ndarray]) -> list[float]:
    """Return the median and 99th percentile of single calls on different events, reading the clock included."""
    decide(events[0])
    times = []
    for event in events:
        start = time.perf_counter()
        decide(event)
        times.append(time.perf_counter() - start)
    return np.quantile(times, [0.5, 0.99]).tolist()
