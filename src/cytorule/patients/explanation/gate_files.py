"""A population's gate as Gating-ML and as a FlowJo workspace."""

from cytorule.data.sample import Sample
from cytorule.gating.geometry.regions import Box, Interval
from cytorule.gating.writing.documents import GateFormat, gate_document
from cytorule.gating.writing.from_model import chained, model_axes
from cytorule.patients.model import Tube


def gate_file(tube: Tube, gate: int, name: str, sample: Sample, to: GateFormat) -> bytes:
    """Return a chain of rectangles under the tube's parent gate, the last of which is called `name`."""
    axes = model_axes(tube.preprocessing, tube.parent, sample)
    steps, shapes = tube.steps_of(gate), []
    for number, step in enumerate(steps, 1):
        title = f"{number} {' vs '.join(tube.markers[limit.channel] for limit in step)}".replace("/", "_")
        box = Box.between([Interval(axes[limit.channel], *tube.unscaled(limit)) for limit in step])
        shapes.append((name if number == len(steps) else title, box))
    return gate_document(chained(tube.preprocessing, tube.parent, shapes), to, sample, axes)
