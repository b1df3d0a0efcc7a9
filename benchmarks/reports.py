"""The time and size of each report, on small and large simulated inputs. Both should hardly grow."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, best

from cytorule import cells, patients, populations, report
from cytorule.io.outputs import csv_bytes
from cytorule.result import Result

MOST_MEGABYTES = 3


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for results in (
            _cells(5_000, 2),
            _cells(1_000_000, 1_000),
            _populations(3, 2),
            _populations(30, 20),
            _patients(40, folder),
            _patients(400, folder),
        ):
            for size, result in results:
                yield _row(size, result)


def _row(size: str, result: Result) -> Row:
    """Some tables take further fits, which are timed apart from the page."""
    fits = best(result.tables, seconds=1e-9, warm=False)
    megabytes = len(report.html(result).encode()) / 1e6
    return Row(
        f"Report of `{result.command}`, {size}",
        best(partial(report.html, result), warm=False),
        target=f"at most {MOST_MEGABYTES} MB",
        met=megabytes <= MOST_MEGABYTES,
        note=f"{megabytes:.2f} MB" + f"; {fits:.1f} s more for fits in its tables" * (fits >= 0.05),
    )


def _cells(events: int, files: int) -> Iterator[tuple[str, Result]]:
    rng = np.random.default_rng(0)
    classes = {"marrow": rng.normal(0, 1, (events, 10)), "tumour": rng.normal(1, 1, (events, 10))}
    size = f"{2 * events:,} cells"
    yield size, (fit := cells.fit(classes=classes, keep=["marrow"], method="lda", max_leak=0.01))
    yield size, cells.stability(classes=classes, keep=["marrow"])
    yield f"{files:,} files", cells.apply(fit.model, np.array_split(classes["marrow"], files))


def _populations(count: int, files: int) -> Iterator[tuple[str, Result]]:
    rng = np.random.default_rng(0)
    classes = {f"type {n}": rng.normal(rng.normal(0, 3, 10), 1, (400, 10)) for n in range(count)}
    yield f"{count} populations", (fit := populations.fit(classes=classes))
    mixed = np.concatenate(list(classes.values()))
    samples = [rng.choice(mixed, 3_000) for _ in range(files)]
    yield f"{count} populations in {files} files", populations.apply(fit.model, samples)


def _patients(samples: int, folder: str) -> Iterator[tuple[str, Result]]:
    rng, table, size = np.random.default_rng(0), Path(folder, f"{samples}.csv"), f"{samples} samples"
    heading = ["sample", "label", *(f"CD{marker}_mean" for marker in range(49))]
    lines = [
        [f"P{n}", ("normal", "aml")[n % 2], *rng.normal(n % 2 / 2, 1, 49).tolist()] for n in range(samples)
    ]
    table.write_bytes(csv_bytes([heading, *lines]))
    yield size, (fit := patients.fit(table, positive="aml"))
    yield size, patients.predict(fit.model, table)
    yield size, patients.study(table, positive="aml", criteria=["bee", "bic", "default"], draws=5)
