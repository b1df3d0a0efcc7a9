"""The channels that the clean-up reads, and the gates that it draws on them."""

import re
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Sample, is_small
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Box, Polygon
from cytorule.gating.population import Gate, Population
from cytorule.preprocessing.channel_kinds import is_mass_cytometer, is_scatter
from cytorule.preprocessing.transformed import DISPLAY_TOP, ValueScale, value_scale

DEBRIS_GATE, DOUBLET_GATE = "Not debris", "Single cells"

_FORWARD = re.compile(r"(?<![a-z])(?:fsc?|fals?)(?:[ahw]|lin|int)?(?![a-z])|forward", re.IGNORECASE)
_HEIGHT = re.compile(r"(?:[-_. ]|(?<=fsc))(?:h|height|peak)(?![a-z])", re.IGNORECASE)
_WIDTH = re.compile(r"(?:[-_. ]|(?<=fsc))(?:w|width|tof)(?![a-z])", re.IGNORECASE)


class Cleanup(Struct, frozen=True):
    """What a model keeps of the clean-up of its training files.

    Attributes
    ----------
    smallest
        The forward scatter below which no class had cells. Debris in a new file is sought only there.
        None if scatter was not judged.
    has_gates
        Whether the model's parent is the clean-up's own gates, and not one that the user drew.
    """

    smallest: float | None = None
    has_gates: bool = False


@dataclass(frozen=True)
class Columns:
    """A file's columns. `size` is forward scatter, by area if there is one; `height` goes with that area."""

    measured: tuple[int, ...] = ()
    stains: tuple[int, ...] = ()
    size: int | None = None
    height: int | None = None


def columns_to_clean(sample: Sample, ignored: frozenset[str] = frozenset()) -> Columns:
    """Return what can be judged in a file: nothing in mass cytometry, or in a table that was transformed."""
    channels, preview = sample.channels, np.nan_to_num(sample.preview(1000))
    if not len(preview) or is_mass_cytometer(channels, sample.instrument):
        return Columns()
    measured = [
        j for j, each in enumerate(channels) if not named_as_bookkeeping(each) and each.name not in ignored
    ]
    stains = [j for j in measured if not is_scatter(channels[j])]
    scale = value_scale(
        [sample], [channels[j] for j in measured], preview[:, measured].astype(np.float64), ask=False
    )
    forward = [j for j in measured if _FORWARD.search(channels[j].name) and not is_small(preview[:, j])]
    # Dim stains look like a display's steps, but scatter beyond any display shows that the file is raw.
    if scale is ValueScale.DISPLAY and (preview[:, forward] > DISPLAY_TOP).any():
        scale = ValueScale.RAW
    if scale is not ValueScale.RAW:  # ranks mean the same on any scale, but sizes and brightness do not
        return Columns(tuple(measured)) if sample.kind == "fcs" else Columns()
    heights = [j for j in forward if _HEIGHT.search(channels[j].name)]
    areas = [j for j in forward if j not in heights and not _WIDTH.search(channels[j].name)]
    size = next(iter(areas + heights), None)
    return Columns(tuple(measured), tuple(stains), size, heights[0] if areas and heights else None)


def debris_gate(size: str, limit: float) -> Gate:
    """Return the range that holds events of at least this forward scatter."""
    return Gate(DEBRIS_GATE, Box((Axis(Signal(size)),), (limit,), (None,)))


def doublet_gate(area: str, height: str, limit: float, top: float) -> Gate:
    """Return the polygon that holds events whose area is at most `limit` times their height, up to `top`."""
    below = -top / 100  # so that noise about zero is not cut
    corners = [(below, below * limit), (top, below * limit), (top, top * limit)]
    return Gate(DOUBLET_GATE, Polygon((Axis(Signal(height)), Axis(Signal(area))), np.array(corners)))


def in_turn(gates: list[Gate]) -> Population | None:
    """Return the events that pass all of these gates, or None if there is no gate."""
    chain = [
        Gate(gate.name, gate.region, number - 1 if number else None) for number, gate in enumerate(gates)
    ]
    return Population(tuple(chain)) if chain else None


def ratio_of(wedge: Polygon) -> float:
    """Return the doublet gate's limit on area over height."""
    height, area = wedge.vertices[-1]
    return float(area / height)


def limits_in_words(gates: Population) -> str:
    """Return what the clean-up's gates ask of an event, such as "FSC-A of at least 31,200"."""
    limits = []
    for gate in gates.gates:
        names = [signal.name for signal in gate.signals()]
        if isinstance(gate.region, Box):
            limits.append(f"{names[0]} of at least {gate.region.low[0]:,.0f}")
        elif isinstance(gate.region, Polygon):
            limits.append(f"{names[1]} at most {ratio_of(gate.region):.2f} times {names[0]}")
    return " and ".join(limits)
