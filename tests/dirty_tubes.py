"""Simulated tubes with debris, doublets, small cells, large cells and clogs."""

import numpy as np
import pandas as pd

STAINS = ["CD45", "EpCAM", "CD41", "CD34"]
# Forward scatter, the SD of its log, side scatter, area over height, and each stain.
TYPES = {
    "lymphocyte": (65e3, 0.14, 20e3, 1.1, [4000, 150, 80, 80]),
    "granulocyte": (110e3, 0.14, 90e3, 1.18, [1500, 250, 120, 120]),
    "tumour": (105e3, 0.2, 65e3, 1.18, [700, 900, 120, 120]),
    "platelet": (12e3, 0.4, 4e3, 1.0, [30, 30, 5000, 30]),
    "small cell": (22e3, 0.15, 8e3, 1.0, [60, 60, 60, 60]),
    "blast": (210e3, 0.12, 50e3, 1.55, [1500, 200, 120, 6000]),
}
MARROW = {"lymphocyte": 0.4, "granulocyte": 0.6}
DEBRIS = ("dim", "sticky", "shelf", "broad peak")


def _table(size, height, side, stains, rng):
    stains = stains + rng.normal(0, 30, stains.shape)
    return pd.DataFrame(
        np.column_stack([size, height, side, stains]), columns=["FSC-A", "FSC-H", "SSC-A", *STAINS]
    )


def cells(mix, count, rng):
    mix = {mix: 1} if isinstance(mix, str) else mix
    kinds = rng.choice(len(mix), count, p=list(mix.values()))
    size, spread, side, ratio, stains = (
        np.array(part)[kinds] for part in zip(*map(TYPES.get, mix), strict=True)
    )
    size = size * rng.lognormal(0, spread)
    height = size / ratio * rng.lognormal(0, 0.04, count)
    side = side * rng.lognormal(0, 0.25, count)
    return _table(size, height, side, stains * rng.lognormal(0, 0.6, stains.shape), rng)


def debris(kind, count, rng):
    size = {
        "shelf": 5e3 + 30e3 * rng.beta(1, 1.5, count),
        "broad peak": rng.lognormal(np.log(10e3), 0.55, count),
    }.get(kind, 5e3 + rng.exponential(7e3, count))
    stains = 40 * rng.lognormal(0, 0.6, (count, len(STAINS)))
    if kind == "sticky":
        stains *= 40 * rng.lognormal(0, 1, (count, 1))
    return _table(
        size, size * rng.lognormal(0, 0.06, count), size * rng.lognormal(-0.5, 0.6, count), stains, rng
    )


def doublets(mix, count, rng):
    first, second = cells(mix, count, rng), cells(mix, count, rng)
    pairs = first + second
    pairs["FSC-H"] = np.maximum(first["FSC-H"], second["FSC-H"]) * rng.uniform(1, 1.2, count)
    return pairs


def tube(rng, *parts):
    """Return the events in random order with a clock. The index says which part each came from."""
    events = pd.concat(
        [part.set_axis([number] * len(part)) for number, part in enumerate(parts) if len(part)]
    )
    events = events.iloc[rng.permutation(len(events))]
    return events.assign(Time=np.cumsum(rng.exponential(1, len(events))))


def clogged(events, start, stop, factor=0.4):
    """Return a tube whose stains dim in these rows."""
    events = events.copy()
    events.iloc[start:stop, 3:-1] *= factor
    return events
