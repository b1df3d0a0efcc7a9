"""Time and memory of `populations fit` and `apply` at ten times the events, samples, channels or populations.

Each is run in a process of its own. The time leaves out that process's start, which would hide any growth.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Row, process, threads
from populations_study import Study

import cytorule


@dataclass(frozen=True)
class Size:
    events: int = 20_000
    samples: int = 3
    channels: int = 12
    populations: int = 10


def measure(size: Size) -> Iterator[tuple[float, float]]:
    """Yield the seconds and megabytes of the fit, and then of applying its model to as many new samples."""
    study = Study(size.populations, size.channels)
    with TemporaryDirectory() as name:
        for job, numbers in (("fit", range(size.samples)), ("apply", range(size.samples, 2 * size.samples))):
            files = study.write(Path(name), numbers, size.events, labelled=job == "fit")
            done = process(sys.executable, __file__, job, name, *files)
            yield float(done.output), done.megabytes


def rows() -> Iterator[Row]:
    usual = Size()
    with threads(2):
        before = list(measure(usual))
        for job, (seconds, megabytes) in zip(("fit", "apply"), before, strict=True):
            work = f"`populations {job}`, 10 populations, 3 × 20,000 × 12, function"
            yield Row(work, seconds, note=f"{megabytes:.0f} MB")
        for what, amount in vars(usual).items():
            after = measure(replace(usual, **{what: 10 * amount}))
            for job, (seconds, megabytes), base in zip(("fit", "apply"), after, before, strict=True):
                slower, larger = seconds / base[0], megabytes / base[1]
                note = f"{slower:.1f}× the time, and {larger:.1f}× the memory ({megabytes:.0f} MB)"
                work = f"`populations {job}`, ten times the {what}"
                yield Row(work, seconds, target="at most 10×", met=max(slower, larger) <= 10, note=note)


def run(job: str, folder: Path, files: list[str]) -> float:
    """Return the seconds of one job, after a run on a few events has loaded the kernels."""
    few = Study(3, 3).write(folder, range(2), 500, labelled=True)
    cytorule.populations.apply(cytorule.populations.fit(data=few, label="label").model, few)
    start = time.perf_counter()
    if job == "fit":
        cytorule.populations.fit(data=files, label="label").write(folder / "model", report=False)
    else:
        cytorule.populations.apply(folder / "model", files, out=folder / "out")
    return time.perf_counter() - start


if __name__ == "__main__":
    print(run(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
