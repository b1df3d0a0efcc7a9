"""Features, fitting and prediction for patients, on simulated tubes of 30,000 events by 7 channels and time."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import flowio
import numpy as np
from harness import CYTORULE, DATA, Row, best, process, threads
from peers import patients_script

import cytorule
from cytorule.estimators import PatientClassifier
from cytorule.io.fcs.writer import write_fcs
from cytorule.io.outputs import csv_bytes
from cytorule.patients.measurements.measure import measure
from cytorule.simulate import LEUKAEMIA_PANELS, MARROW, write_tube

HEADINGS = ("file", "sample", "tube", "label")
SHUFFLES = 39  # that `patients fit` makes at this size
PLAIN = {"compensation": "none", "transform": "none"}
CLUSTERS_SCRIPT = Path(__file__).parent / "peers" / "clusters_script.py"


def _write_cohort(folder: Path, people: int) -> list[tuple[str, ...]]:
    rng, rows = np.random.default_rng(0), []
    for number in range(people):
        label = "aml" if number % 8 == 0 else "normal"
        mix = {name: share * rng.lognormal(0, 0.3) for name, share in MARROW.items()}
        mix["blast"] = 10 ** rng.uniform(0.3, 1.9) if label == "aml" else 0
        for tube, panel in enumerate([*LEUKAEMIA_PANELS, LEUKAEMIA_PANELS[0]], 1):
            rows.append((f"{number}_{tube}.fcs", f"P{number}", f"Tube{tube}", label))
            write_tube(folder / rows[-1][0], panel, mix, 30_000, rng, drift=0.06)
    return rows


def _sheet(path: Path, rows: list[tuple[str, ...]]) -> Path:
    path.write_bytes(csv_bytes([HEADINGS, *rows]))
    return path


def _moments(events: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [events.mean(axis=0, dtype=float), events.std(axis=0, ddof=1, dtype=float)]
    ).ravel()


def _flowio(path: Path, *, scaled: bool) -> np.ndarray:
    tube = flowio.FlowData(path)
    columns = np.frombuffer(tube.events, "f4").reshape(-1, 8)[:, :7].T.astype(float, order="C")
    if scaled:
        spillover = np.array(tube.text["spillover"].split(",")[6:], dtype=float).reshape(5, 5)
        columns[2:] = np.arcsinh(np.linalg.inv(spillover).T @ columns[2:] / 150)
    return _moments(columns.T)


def _features(folder: Path, rows: list[tuple[str, ...]]) -> Iterator[Row]:
    """Per file, through the library function and so with the check of the sheet and the choice of channels."""
    rows = [row for row in rows if row[2] == "Tube1"]
    sheet, paths = _sheet(folder / "one_tube.csv", rows), [folder / row[0] for row in rows]
    limit = best(lambda: [np.fromfile(path, np.uint8).max() for path in paths]) / len(paths)
    for scaled, options in ((False, PLAIN), (True, {"transform": "arcsinh:150"})):
        peers = {"FlowIO + NumPy": partial(_flowio, scaled=scaled)}
        peers |= {"FlowKit": patients_script.moments} if scaled else {}
        ours = partial(cytorule.patients.features, sheet, **options)
        for peer in peers.values():
            assert np.allclose(ours().values[0, 4:], peer(paths[0])[4:], rtol=1e-6)
        times = {
            name: best(lambda peer=peer: [peer(p) for p in paths]) / len(paths)
            for name, peer in peers.items()
        }
        seconds = best(ours, seconds=2) / len(paths)
        work = f"Mean and SD, per file of 30,000 × 7, {'compensated, arcsinh' if scaled else 'as stored'}"
        yield Row(work, seconds, times, limit, "10×", min(times.values()) >= 10 * seconds)


def _lasso(folder: Path, rows: list[tuple[str, ...]]) -> Iterator[Row]:
    sheet, size = _sheet(folder / "all.csv", rows), f"{len(rows) // 8} × 8 files, whole process"
    options = ["--positive", "aml", "--no-report", "--json", "--out"]
    paper = ["--method", "lasso", "--features", "mean,sd", *options, folder / "lasso"]
    process(CYTORULE, "patients", "fit", sheet, *paper)  # compiles, and brings the files into memory for both
    ours = process(CYTORULE, "patients", "fit", sheet, *paper)
    peer = process(sys.executable, "-W", "ignore", patients_script.__file__, sheet, "aml")
    auc, repeat = map(float, peer.output.split())
    assert abs(json.loads(ours.output)["held_out"]["auc"] - auc) < 0.03
    # A lower bound: on shuffled labels liblinear takes minutes over a repeat, too long to wait for.
    same = peer.seconds + SHUFFLES * repeat
    yield Row(
        f"`patients fit --method lasso`, {size}",
        ours.seconds,
        {"FlowKit + scikit-learn": same},
        target="10×",
        met=same >= 10 * ours.seconds,
        note=f"the script's {SHUFFLES} permutations are counted at the time of a repeat on the real labels",
    )
    yield Row(
        "The same, if only we make the permutations", ours.seconds, {"FlowKit + scikit-learn": peer.seconds}
    )


def _default(folder: Path, rows: list[tuple[str, ...]]) -> Iterator[Row]:
    sheet, size = _sheet(folder / "all.csv", rows), f"{len(rows) // 8} × 8 files, whole process"
    fit = ["patients", "fit", sheet, "--positive", "aml", "--json", "--out"]
    process(CYTORULE, *fit, folder / "auto")  # compiles
    ours, bare = (process(CYTORULE, *fit, folder / "auto", *more) for more in ([], ["--no-report"]))
    peer = process(sys.executable, CLUSTERS_SCRIPT, sheet, "aml", SHUFFLES)
    note = (
        f"AUC {json.loads(ours.output)['held_out']['auc']:.3f} against {json.loads(peer.output)['auc']:.3f}"
    )
    for work, done in (
        (f"`patients fit`, default method, {size}", ours),
        ("The same without a report", bare),
    ):
        peers, met = {"FlowIO, k-means and a forest": peer.seconds}, peer.seconds >= 10 * done.seconds
        yield Row(work, done.seconds, peers, None, "10×", met, f"{note}; {done.megabytes:.0f} MB")
    if earlier := os.environ.get("EARLIER_CYTORULE"):
        process(earlier, *fit, folder / "earlier")  # compiles
        seconds = process(earlier, *fit, folder / "earlier").seconds
        work, peers = "The same with its report", {"the earlier release": seconds}
        yield Row(work, ours.seconds, peers, target="1×", met=seconds >= ours.seconds)
    ours = process(CYTORULE, "patients", "features", sheet, "--out", folder / "features.csv")
    yield Row(
        f"`patients features`, {size}",
        ours.seconds,
        target="500 MB",
        met=ours.megabytes < 500,
        note=f"{ours.megabytes:.0f} MB",
    )
    one = [
        folder / "auto/model.json",
        _sheet(folder / "one.csv", rows[:8]),
        "--no-report",
        "--out",
        folder / "calls",
    ]
    seconds = min(process(CYTORULE, "patients", "predict", *one).seconds for _ in range(3))
    yield Row(
        "`patients predict`, one patient of 8 files, whole process",
        seconds,
        target="1.5 s",
        met=seconds <= 1.5,
    )


def _large_file(folder: Path) -> Row:
    tube = cytorule.read(folder / "0_1.fcs")
    blocks = [tube.values] * (2**32 // tube.values.nbytes)
    write_fcs(folder / "large.fcs", tube.channels, blocks, spillover=tube.spillover, double=False)
    sheet = _sheet(folder / "large.csv", [("large.fcs", "P0", "Tube1", "aml")])
    os.sync()  # or the disk is still busy with the input
    ours = process(CYTORULE, "patients", "features", sheet, "--out", folder / "features.csv")
    note = f"{ours.megabytes:.0f} MB"
    return Row(
        "`patients features`, one 4 GB file",
        ours.seconds,
        target="500 MB",
        met=ours.megabytes < 500,
        note=note,
    )


def _estimator() -> Iterator[Row]:
    table = measure(DATA / "patients/aml/train_98.csv")
    X, y = table.values, np.array(table.roster.labels) == "aml"
    yield Row("PatientClassifier.fit, default, 179 × 98", best(lambda: PatientClassifier().fit(X, y)))
    ours = PatientClassifier("lasso")
    seconds, peer = best(lambda: ours.fit(X, y)), partial(patients_script.fit_and_score, X, y, X)
    assert np.mean(ours.predict(X) == (peer() > 0)) > 0.97
    yield Row("PatientClassifier.fit, lasso, 179 × 98", seconds, {"scikit-learn": best(peer, warm=False)})


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort = _write_cohort(folder, 359)
        with threads(1):
            yield from _features(folder, cohort)
            yield from _estimator() if DATA.is_dir() else ()
        yield from _lasso(folder, cohort)
        yield from _default(folder, cohort)
        yield _large_file(folder)
