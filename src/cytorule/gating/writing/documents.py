"""Write gates as Gating-ML or as a FlowJo workspace."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from cytorule.data.sample import Sample
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.grid import STEPS
from cytorule.gating.population import Population
from cytorule.gating.writing.from_model import named_as_in
from cytorule.gating.writing.portable import Ranges, Scales, in_values
from cytorule.gating.writing.ranges import Extents

GateFormat = Literal["gatingml", "flowjo"]

OUTLYING = 0.005  # the share of a sample's events at each end that need not lie well inside a plot


class Document(NamedTuple):
    content: bytes
    portable: Population  # its gates, with the vertices of polygons in unscaled values


def document(
    population: Population, to: GateFormat, sample: Sample, ranges: Ranges, scales: Scales, steps: int = STEPS
) -> Document:
    """Return the file, or refuse gates that its format cannot hold. `steps` are those of FlowJo's grid."""
    # Imported here because they load lxml.
    from cytorule.gating.flowjo.writer import entry, workspace
    from cytorule.gating.gatingml.writer import expressible, gatingml

    if to == "gatingml":
        written = expressible(population, ranges)
        return Document(gatingml(written), written.with_gates(in_values))
    only = entry(population, sample, ranges, scales, steps)
    return Document(workspace([only]), only.population)


def gate_document(population: Population, to: GateFormat, sample: Sample, axes: Sequence[Axis]) -> bytes:
    """Return the file under a sample's channel names, with plots that suit its events and are like `axes`."""
    population, renamed = named_as_in(sample, population, axes)
    values = population.values_in(sample, sample.preview())
    seen = {}
    for axis in filter(None, renamed):
        places = axis.place(values[axis.source])
        seen[axis] = np.quantile(places, [OUTLYING, 1 - OUTLYING]) if len(places) else np.zeros(1)
    extents = Extents(population, sample, seen, drawn=len(population.gates))
    return document(
        population, to, sample, extents.ranges(sample, piled=to == "flowjo"), extents.scales
    ).content
