"""Small simulated samples, and gates for them."""

import numpy as np
import pandas as pd

from cytorule.data.sample import Channel
from cytorule.gating.gatingml.writer import gatingml
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Boolean, Box
from cytorule.gating.population import Gate, Population
from cytorule.io.fcs.writer import write_fcs

MARKERS = ["CD3", "CD19", "CD14", "CD38", "CD69"]
CENTRES = {"T": [5, 1, 1], "B": [1, 5, 1], "=Mono": [1, 1, 5], "ungated": [1, 1, 1], "new": [5, 5, 5]}
SHARES = {"T": 0.5, "B": 0.2, "=Mono": 0.2, "ungated": 0.1}
EDGE = 100 * np.sinh(3.0)


def sample(seed, shares=SHARES, events=1500, gains=1.0):
    """Return labelled cells, of which any may be positive for CD38 and for CD69."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(shares), events, p=np.array([*shares.values()]) / sum(shares.values()))
    centres = np.column_stack([[CENTRES[label] for label in labels], 1 + 4 * (rng.random((events, 2)) < 0.4)])
    values = 100 * np.sinh(centres + 0.45 * rng.standard_normal(centres.shape)) * gains
    return pd.DataFrame(values, columns=MARKERS).assign(label=labels)


def write(path, cells):
    values = np.column_stack([cells[MARKERS], np.arange(len(cells))]).astype(np.float32)
    write_fcs(path, [Channel(name) for name in (*MARKERS, "Time")], values)
    return path


def write_gates(path):
    """A gate on time, siblings that are apart, siblings that overlap, and a Boolean of those."""

    def above(channel, edge=EDGE):
        return Box((Axis(Signal(channel)),), (edge,), (None,))

    gates = (
        Gate("Steady", above("Time", 0.0)),
        Gate("T", above("CD3"), 0),
        Gate("B", above("CD19"), 0),
        Gate("CD38+", above("CD38"), 1),
        Gate("CD69+", above("CD69"), 1),
        Gate("CD38 only", Boolean("and", ((3, False), (4, True))), 1),
    )
    path.write_bytes(gatingml(Population(gates)))
    return path
