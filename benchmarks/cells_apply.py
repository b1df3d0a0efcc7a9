"""`cells apply` with a linear rule on compensated, arcsinh-scaled FCS files: speed, memory and growth."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import CYTORULE, Process, Row, best, process, threads

import cytorule
from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.writer import write_fcs

NAMES = tuple(f"FL{number}-A" for number in range(1, 13))
SPILLOVER = Spillover(NAMES, np.eye(12) + 0.05 * np.eye(12, k=1) + 0.02 * np.eye(12, k=-1))
COFACTOR = 150
RUN = 500_000  # events that a larger file repeats


def simulate(path: Path, events: int, tumour: float) -> Path:
    rng, count = np.random.default_rng(events + int(100 * tumour)), min(events, RUN)
    scaled = rng.normal(3, 1, (count, 12)) + (rng.random((count, 1)) < tumour) * np.linspace(-1.5, 1.5, 12)
    raw = (COFACTOR * np.sinh(scaled) @ SPILLOVER.matrix).astype(np.float32)
    write_fcs(
        path, list(map(Channel, NAMES)), repeat(raw, events // count), spillover=SPILLOVER, double=False
    )
    return path


def pure_tubes(folder: Path) -> dict[str, Path]:
    return {
        name: simulate(folder / f"{name}.fcs", 20_000, share) for name, share in (("good", 0), ("bad", 1))
    }


def train(folder: Path) -> cytorule.cells.CellModel:
    model = cytorule.cells.fit(
        classes=pure_tubes(folder), keep="good", method="lda", transform=f"arcsinh:{COFACTOR}"
    ).model
    cytorule.save(model, folder / "model.json")
    rule = {"weights": model.rule.weights, "intercept": model.rule.intercept, "cutoff": model.cutoff}
    np.savez(folder / "rule.npz", cofactor=COFACTOR, **rule)
    return model


def fastest(run: Callable[[], Process], times: int) -> Process:
    return min((run() for _ in range(times)), key=lambda done: done.seconds)


def command(folder: Path, *files: Path, report: bool = False) -> Process:
    out, options = folder / "out", ["--json"] if report else ["--json", "--no-report"]
    done = process(CYTORULE, "cells", "apply", folder / "model.json", *files, "--out", out, *options)
    shutil.rmtree(out)
    return done


def peer_command(script: str, file: Path, *rule: Path) -> Process:
    """Run a script of `peers` that applies the rule in some files, and delete the copy that it writes."""
    out = file.with_name("copy.fcs")
    done = process(sys.executable, Path(__file__).parent / "peers" / script, *rule, file, out)
    out.unlink()
    return done


def flat(work: str, done: Process, limit: float | None = None) -> Row:
    return Row(
        work, done.seconds, {}, limit, "under 500 MB", done.megabytes < 500, f"{done.megabytes:.0f} MB"
    )


def copying(file: Path) -> float:
    return best(lambda: Path(shutil.copyfile(file, file.with_name("copy.fcs"))).unlink())


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        model = train(folder)
        file = simulate(folder / "large.fcs", 20_000_000, 0.05)
        command(folder, folder / "good.fcs")  # compiles, if need be
        copy = copying(file)
        with threads(2):
            peer = fastest(lambda: peer_command("flowkit_apply.py", file, folder / "rule.npz"), 3)
            ours = fastest(lambda: command(folder, file), 3)
            function = best(lambda: cytorule.cells.apply(model, file, out=folder / "out"), warm=False)
        assert json.loads(ours.output)["files"][0]["kept"] == int(peer.output)
        peers, work = (
            {"FlowKit + scikit-learn": peer.seconds},
            "`cells apply`, linear rule, 20,000,000 × 12, two threads",
        )
        note = f"{ours.megabytes:.0f} MB against {peer.megabytes:,.0f} MB"
        yield Row(
            f"{work}, whole process",
            ours.seconds,
            peers,
            copy,
            "10×",
            peer.seconds >= 10 * ours.seconds,
            note,
        )
        yield Row(f"{work}, function", function, peers, copy, "10×", peer.seconds >= 10 * function)

        shutil.rmtree(folder / "out")
        simulate(file, 90_000_000, 0.05)
        os.sync()  # or the disk is still busy with the input
        done = fastest(lambda: command(folder, file), 2)
        yield flat("`cells apply`, 90,000,000 × 12 (4 GB), whole process", done, copying(file))
        small = simulate(file, 10_000, 0.05)
        many = [shutil.copyfile(small, folder / f"{number}.fcs") for number in range(3000)]
        yield flat("`cells apply`, 3,000 files of 10,000 × 12", command(folder, *many))
