"""Tubes as a cytometer writes them: scatter, spilt stains, a clock, and some debris and doublets among the cells."""

from pathlib import Path

import numpy as np

from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.writer import write_fcs

RUN = 500_000  # events that a larger file repeats
DEBRIS, DOUBLETS = 0.06, 0.04  # shares of the events
EVENTS_PER_SECOND = 20_000


def write_tube(path: Path, events: int, tumour: float, channels: int = 12) -> Path:
    """Write a tube in which the share `tumour` of the cells differ from the others along a curved boundary."""
    rng, count = np.random.default_rng(events + int(100 * tumour)), min(events, RUN)
    names = tuple(f"FL{number}-A" for number in range(1, channels - 3))
    spill = np.eye(len(names)) + 0.05 * np.eye(len(names), k=1) + 0.02 * np.eye(len(names), k=-1)
    is_tumour, kind = rng.random(count) < tumour, rng.random(count)
    stains = rng.normal(3, 0.8, (count, len(names)))
    stains[is_tumour, :8] += np.linspace(-1, 1, 8)
    stains[is_tumour, 0] += (stains[is_tumour, 1] - 3) ** 2 / 2
    height = rng.lognormal(np.log(60_000), 0.15, count)
    light = np.column_stack([height * rng.normal(1.2, 0.03, count), height, rng.lognormal(10, 0.4, count)])
    light = np.column_stack([light, 150 * np.sinh(stains) @ spill])
    debris, doublets = kind < DEBRIS, kind > 1 - DOUBLETS
    light[debris] *= 0.04 + rng.exponential(0.06, (debris.sum(), 1))
    light[doublets] *= [2, 1.1, *[2] * (channels - 3)]
    light = light.astype(np.float32)
    blocks = (
        np.column_stack([light, np.arange(start, start + count, dtype=np.float32) / EVENTS_PER_SECOND])[
            : events - start
        ]
        for start in range(0, events, count)
    )
    described = [Channel(name) for name in ("FSC-A", "FSC-H", "SSC-A", *names, "Time")]
    write_fcs(path, described, blocks, spillover=Spillover(names, spill), double=False)
    return path


def pure_tubes(folder: Path, events: int = 20_000, channels: int = 12) -> dict[str, Path]:
    return {
        name: write_tube(folder / f"{name}.fcs", events, share, channels)
        for name, share in (("good", 0), ("bad", 1))
    }
