"""Write a model as Gating-ML or as a FlowJo workspace, and check the file by reading it back."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cytorule.cells.commands.export.checks import BoundModel, Check, compare
from cytorule.cells.commands.export.gates import as_gates, model_axes
from cytorule.cells.commands.export.probes import probes
from cytorule.cells.commands.export.result import Format
from cytorule.data.sample import Sample
from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.gating import GateFile, Population
from cytorule.gating.geometry.axes import Signal
from cytorule.gating.geometry.regions import Ellipsoid, Polygon
from cytorule.wording import listing


class WrittenGates(NamedTuple):
    document: bytes
    gates: Population  # as read back from the document
    checks: tuple[Check, ...]


def write_gates(bound: BoundModel, to: Format, given: Sample | None) -> WrittenGates:
    """Return the gate file, or refuse if it differs from the model on even one event.

    `given` is the user's sample. Without one, `bound.sample` is a stand-in.
    """
    # Imported here because they load lxml.
    from cytorule.gating.flowjo.writer import workspace
    from cytorule.gating.gatingml.writer import gatingml

    sample = bound.sample
    axes = model_axes(bound.model, sample)
    population = as_gates(bound.model, axes)
    scales = {axis.signals[0]: axis.scale for axis in axes}
    trials = {}
    if given is not None:
        renamed = _signals_as_named_in(given, population)
        scales = {renamed[signal]: scale for signal, scale in scales.items() if signal in renamed}
        population = population.with_signals(lambda signal: renamed[signal])
        trials[given.name] = given
    trials["made up, near the edges"] = probes(bound)

    if to == "gatingml":
        document = gatingml(population)
    else:
        document = workspace(population, sample, _ranges(population, list(trials.values())), scales)

    read_back = GateFile(document, "The export").population("keep", sample)
    export_keeps = read_back.bind(sample)
    checks = tuple(compare(bound, export_keeps, events, source) for source, events in trials.items())
    for check in checks:
        if check.lost or check.gained:
            raise CytoruleError(
                f"Read back, it differs from the model on {check.lost + check.gained:,} of {check.events:,} "
                f"events ({check.source}).",
                code="export_differs",
            )
    return WrittenGates(document, read_back, checks)


def _signals_as_named_in(sample: Sample, population: Population) -> dict[Signal, Signal]:
    """Return each of the gates' signals under the sample's own name, since other programs match exactly."""
    renamed = population.signals_in(sample).in_file
    if sample.kind != "fcs":
        # A table is taken as compensated and has no matrix, but the instrument's files will need theirs applied.
        for old, new in renamed.items():
            if old.compensation == "file" and not COMPENSATED.match(new.name):
                renamed[old] = replace(new, compensation="file")
    return renamed


def _ranges(population: Population, samples: list[Sample]) -> dict[Signal, tuple[float, float]]:
    """Return each signal's least and greatest value, reaching at least from 0 to the top of its channel."""
    signals = population.signals_in(samples[0])
    tops = [channel.scale_values(np.array(channel.range or 0)) for channel in samples[0].channels]
    extremes = {signal: [0.0, float(tops[weights.argmax()])] for signal, weights in signals.weights.items()}
    for sample in samples:
        for block in sample.blocks():
            for signal, values in signals.read(block).values.items():
                extremes[signal] += [float(values.min()), float(values.max())]
    return {signal: (min(values), max(values)) for signal, values in extremes.items()}


def compatibility_warnings(population: Population, to: Format, given: Sample | None) -> list[Finding]:
    """Return the ways in which other programs may read these gates differently."""
    on_scales = [gate.region for gate in population.gates if isinstance(gate.region, Polygon | Ellipsoid)]
    warnings = []
    if any(len(region.axes) > 2 for region in on_scales):
        message = (
            "The rule is an ellipsoid on more than two channels. No sorter takes one, some programs skip it, and "
            f"it needs double precision: compare the count in your program with that of {command('cells apply')}."
        )
        warnings.append(Finding("many_channel_ellipsoid", "warning", message))
    if to == "gatingml":
        if any(axis.low is not None for region in on_scales for axis in region.axes):
            message = (
                "A gate is drawn on a scale with a floor (boundMin). Programs that ignore floors, such as "
                "FlowKit 1.3, decide otherwise for events under it."
            )
            warnings.append(Finding("scale_with_floor", "warning", message))
        return warnings

    if on_scales:
        message = (
            "FlowJo evaluates polygons and ellipses on bins, so its counts may differ by about 1%. "
            "Changing the scale of an axis there changes the gate."
        )
        warnings.append(Finding("flowjo_bins", "warning", message))
    if given is None:
        message = (
            f"Without {option('sample')}, the workspace refers to a file called sample.fcs in its own folder."
        )
        warnings.append(Finding("placeholder_sample", "note", message, parameter="sample"))
        return warnings
    used = {signal.name for signal in population.signals()}
    amplified = [channel.name for channel in given.channels if channel.gain != 1 and channel.name in used]
    if amplified:
        message = (
            f"Programs disagree on the amplifier gain ($PnG) of {listing(amplified)}. Before sorting, compare "
            "FlowJo's count for 'keep' with the one given here."
        )
        warnings.append(Finding("amplifier_gain", "warning", message, sample=given.name))
    return warnings
