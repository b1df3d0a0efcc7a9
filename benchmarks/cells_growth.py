"""Whether the time and memory of the default `cells fit` and `cells apply` grow no faster than their work.

Times are of the functions, since a command's start-up would hide their growth. Memory is of the whole command.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cells_apply
from harness import CYTORULE, Row, best, process, threads
from simulated_tubes import write_tube

import cytorule

USUAL = {"files": 4, "events": 100_000, "channels": 12}
GROWTH = 10
NOISE = 1.2  # by which a ratio of two timings may be out


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def costs(files: int, events: int, channels: int) -> dict[str, Cost]:
    """Fit a rule to pure tubes, half of them of each class, and apply it to them."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        # A fit refuses copies, and tubes of different lengths are drawn from different random numbers.
        tubes = [write_tube(folder / f"{n}.fcs", events + n, n % 2, channels) for n in range(files)]
        classes = {"good": tubes[::2], "bad": tubes[1::2]}
        options = [f"--class={label}={tube}" for label, own in classes.items() for tube in own]
        fitted = process(
            CYTORULE, "cells", "fit", *options, "--keep=good", "--out", folder / "fit", "--no-report"
        )
        model = shutil.copy(folder / "fit" / "model.json", folder)
        applied = cells_apply.command(folder, *tubes)
        fitting = best(lambda: cytorule.cells.fit(classes=classes, keep="good"), seconds=2, warm=False)
        applying = best(lambda: cytorule.cells.apply(model, tubes, out=folder / "out"), seconds=2, warm=False)
    return {"fit": Cost(fitting, fitted.megabytes), "apply": Cost(applying, applied.megabytes)}


def work(command: str, files: int, events: int, channels: int) -> str:
    return f"`cells.{command}`, {files} files of {events:,} × {channels}"


def rows() -> Iterator[Row]:
    with threads(2):
        usual = costs(**USUAL)
        for command, cost in usual.items():
            yield Row(work(command, **USUAL), cost.seconds, note=f"{cost.megabytes:.0f} MB")
        for what, count in USUAL.items():
            size = USUAL | {what: GROWTH * count}
            for command, cost in costs(**size).items():
                time, memory = (
                    cost.seconds / usual[command].seconds,
                    cost.megabytes / usual[command].megabytes,
                )
                yield Row(
                    work(command, **size),
                    cost.seconds,
                    target=f"{GROWTH}× the time (within {NOISE - 1:.0%}), under 500 MB",
                    met=time <= GROWTH * NOISE and cost.megabytes < 500,
                    note=f"{time:.1f}× the time and {memory:.1f}× the memory ({cost.megabytes:.0f} MB)",
                )
