"""Exported gates in words."""

from collections.abc import Mapping

from cytorule.data.channels import channel_key
from cytorule.data.sample import Channel
from cytorule.data.spillover import COMPENSATED
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Polygon
from cytorule.gating.population import Gate
from cytorule.wording import joined, listing


def number(value: float, digits: int) -> str:
    """Return a coordinate with this many significant digits, or with all of its whole ones if those are more."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value + 0:,.{digits}g}"


def units(gates: Population, transformed: bool) -> str:
    if transformed:
        return "Values are in the units of the transformed training data."
    if any(signal.compensation != "none" or COMPENSATED.match(signal.name) for signal in gates.signals()):
        return "Values are in the instrument's units, before any scale, and compensated wherever the rule is."
    return "Values are in the instrument's units, before any scale, with no spillover matrix applied."


def shape_of(gate: Gate) -> str:
    if isinstance(gate.region, Box):
        shape = "range" if len(gate.axes) == 1 else "rectangle"
    elif isinstance(gate.region, Polygon):
        shape = f"polygon of {len(gate.region.vertices):,} vertices"
    elif isinstance(gate.region, Ellipsoid):
        shape = "ellipse" if len(gate.axes) == 2 else "ellipsoid"
    else:
        return "Boolean"
    return f"outside of {shape}" if gate.outside else shape


def where(gate: Gate, markers: Mapping[str, str]) -> str:
    """Return a gate's channels and, for a range or rectangle, the limits that one could type in."""
    titles = [axis_title(axis, markers) for axis in gate.axes]
    if isinstance(gate.region, Ellipsoid):
        return listing(titles, 4)
    if not isinstance(gate.region, Box):
        return joined(titles)
    limits = []
    for text, low, high in zip(titles, gate.region.low, gate.region.high, strict=True):
        if low is not None:
            text += f" from {low:.6g}"
        if high is not None:
            text += f" up to {high:.6g}"
        limits.append(text)
    return "; ".join(limits)


def axis_title(axis: Axis, markers: Mapping[str, str]) -> str:
    titles = []
    for signal in axis.signals:
        marker = markers.get(channel_key(signal.name), signal.marker)
        titles.append(Channel(signal.name, marker).title)
    return "/".join(titles)
