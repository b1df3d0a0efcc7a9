"""A small tube with known true values, shared by the tests of each step."""

import numpy as np

from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover

SPILLOVER = Spillover(("FITC-A", "PE-A"), np.array([[1, 0.3], [0.05, 1]]))
PANEL = (Channel("FSC-A"), Channel("FITC-A", "CD3"), Channel("PE-A", "CD34"))
_rng = np.random.default_rng(0)
TRUE = np.column_stack(
    [_rng.normal(8e4, 1e4, 2000), _rng.lognormal(5, 2, (2000, 2)) + _rng.normal(0, 50, (2000, 2))]
)
SEEN = np.column_stack([TRUE[:, 0], TRUE[:, 1:] @ SPILLOVER.matrix])


def tube(channels=PANEL, values=SEEN, name="tube.fcs", **fields):
    channels = tuple(Channel(c) if isinstance(c, str) else c for c in channels)
    return Sample(name, channels, len(values), lambda start, stop: values[start:stop], **fields)


def acquired(values=SEEN, name="tube.fcs", keywords=(), top=262144, **fields):
    """A tube as an instrument writes it."""
    channels = [Channel(c.name, c.label, top) for c in PANEL]
    return tube(channels, values, name, kind="fcs", keywords={"$CYT": "SA3800", **dict(keywords)}, **fields)
