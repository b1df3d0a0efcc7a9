"""Time and memory of the default `patients fit` and `predict` at ten times the events, subjects or channels.

Times are of the functions, since a command's start-up would hide their growth. Memory is of the whole process.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Row, process, threads
from simulated_cohorts import Biology

import cytorule
from cytorule.io.outputs import csv_bytes

USUAL = {"events": 30_000, "subjects": 40, "channels": 8}
SHUFFLES = 39  # the default is more for a small study, which would hide the growth


def write_sheet(folder: Path, events: int, subjects: int, channels: int) -> Path:
    rng = np.random.default_rng(0)
    cohort, _ = Biology.draw("tripled", rng, channels=channels).write(folder, subjects, events, rng)
    rows = zip(cohort.files.values(), cohort.roster.samples, cohort.roster.labels, strict=True)
    sheet = folder / "sheet.csv"
    sheet.write_bytes(csv_bytes([("file", "sample", "label"), *((file.name, *rest) for file, *rest in rows)]))
    return sheet


def measure(size: dict[str, int]) -> Iterator[tuple[float, float]]:
    """Yield the seconds and megabytes of the fit, and then of calling the same samples with its model."""
    with TemporaryDirectory() as name:
        sheet = write_sheet(Path(name), **size)
        for job in ("fit", "predict"):
            done = process(sys.executable, __file__, job, sheet)
            yield float(done.output), done.megabytes


def rows() -> Iterator[Row]:
    with threads(2):
        before = list(measure(USUAL))
        for job, (seconds, megabytes) in zip(("fit", "predict"), before, strict=True):
            yield Row(f"`patients {job}`, 40 × 30,000 × 8, function", seconds, note=f"{megabytes:.0f} MB")
        for what, amount in USUAL.items():
            after = measure(USUAL | {what: 10 * amount})
            for job, (seconds, megabytes), base in zip(("fit", "predict"), after, before, strict=True):
                slower, larger = seconds / base[0], megabytes / base[1]
                note = f"{slower:.1f}× the time, and {larger:.1f}× the memory ({megabytes:.0f} MB)"
                work = f"`patients {job}`, ten times the {what}"
                yield Row(work, seconds, target="at most 10×", met=max(slower, larger) <= 10, note=note)


def run(job: str, sheet: Path) -> float:
    """Return the seconds of one job, after a run on a few events has loaded the kernels."""
    few = write_sheet(sheet.parent / "few", 2_000, 12, 4)
    cytorule.patients.predict(cytorule.patients.fit(few, positive="case", permutations=19).model, few)
    start = time.perf_counter()
    if job == "fit":
        fit = cytorule.patients.fit(sheet, positive="case", permutations=SHUFFLES)
        fit.write(sheet.parent / "model", report=False)
    else:
        cytorule.patients.predict(sheet.parent / "model" / "model.json", sheet)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(run(sys.argv[1], Path(sys.argv[2])))
