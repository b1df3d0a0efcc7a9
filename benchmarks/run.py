"""Print the performance table: python benchmarks/run.py [AREA ...]."""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from harness import Row


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    size, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= pair[0])
    value = seconds / (size or 1e-6)
    return f"{value:.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"


def line(row: Row) -> str:
    peers = ", ".join(f"{name} {duration(seconds)}" for name, seconds in row.peers.items())
    ratio = f"{min(row.peers.values()) / row.ours:.1f}×" if row.peers else ""
    target = (
        row.target
        + {True: ": met", False: ": **missed**", None: ""}[None if row.met is None else bool(row.met)]
    )
    return (
        "| "
        + " | ".join([row.work, duration(row.ours), peers, ratio, duration(row.limit), target, row.note])
        + " |"
    )


def print_area(area: str) -> None:
    for row in import_module(area).rows():
        print(line(row), flush=True)


if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("*.py"))
    areas = sys.argv[1:] or [file.stem for file in files if "\ndef rows(" in file.read_text(encoding="utf-8")]
    print("| Work | cytorule | Peers | Speed-up | Limit | Target | Note |\n" + "|---" * 7 + "|", flush=True)
    for area in areas:
        # In a new process, since the memory and thread pools that one area leaves behind would slow the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(print_area, area).result()
