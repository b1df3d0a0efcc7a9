"""Write a model as Gating-ML, as a FlowJo workspace or for drawing by hand, and check what was written."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.cells.commands.export.checks import BoundModel, Check, compare
from cytorule.cells.commands.export.gates import as_gates
from cytorule.cells.commands.export.leak import safe_cutoff, unwanted_cells
from cytorule.cells.commands.export.probes import probes
from cytorule.cells.commands.export.result import Format
from cytorule.cells.commands.export.sheet import as_printed
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.gating import GateFile, Population
from cytorule.gating.flowjo.framing import biexponential, choose_plots
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.grid import FINE_STEPS, STEPS
from cytorule.gating.geometry.regions import Boolean, Ellipsoid, Polygon
from cytorule.gating.population import Gate
from cytorule.gating.writing import documents
from cytorule.gating.writing.documents import GateFormat
from cytorule.gating.writing.from_model import model_axes, named_as_in
from cytorule.gating.writing.portable import (
    Plots,
    Ranges,
    Source,
    has_outline,
    joined,
    portable,
    standard_axis,
)
from cytorule.gating.writing.ranges import USUAL_COFACTOR, Extents
from cytorule.preprocessing.scales import Logicle
from cytorule.wording import listing, percent

EVENTS_FOR_OTHER_AXES = 100_000  # of the sample, on which the gates are tried with other scales

# A traced polygon keeps a few events more or fewer than the model. Beyond the first of these shares of the kept
# events the user is warned, and beyond the second nothing is written. Fewer than FEW_EVENTS prove neither.
NOTABLE_CHANGE, MOST_CHANGE = 0.02, 0.2
FEW_EVENTS = 20

# If FlowJo's usual grid moves more than this share of the kept events in or out, the populations are only a few
# steps wide, and blurring them would raise the leak. The finer grid is then asked for, as it is for a count that
# is half-way to a warning.
BLURRED = 0.04

MOST_TIGHTENINGS = 6  # of gates that leak more than the model, before the export is refused


class WrittenGates(NamedTuple):
    document: bytes  # empty for a sheet, which is laid out afterwards
    gates: Population  # as read back from the document, or as drawn from the sheet
    checks: tuple[Check, ...]
    on_other_axes: tuple[Check, ...]  # with the vertices of its polygons joined on other scales
    unscaled: Population  # the same, with the vertices of polygons in unscaled values
    plots: Plots  # on which a sheet shows the gates


def write_gates(bound: BoundModel, to: Format, given: Sample | None) -> WrittenGates:
    """Return the gate file, or refuse if it differs from the model by more than its format explains.

    Gates that would leak more than the model get a finer grid, and if need be are drawn further in.
    `given` is the user's sample. Without one, `bound.sample` is a stand-in.
    """
    model = bound.model
    unwanted = unwanted_cells(model)
    draft = _draft(bound, to, given, model.cutoff, STEPS)
    cutoff = safe_cutoff(unwanted, draft.rule_keeps, promised=model.cutoff, drawn_at=model.cutoff)
    steps = STEPS
    if to == "flowjo" and (cutoff > model.cutoff or _is_blurred(draft.written.checks[0])):
        steps = FINE_STEPS
        draft = _draft(bound, to, given, model.cutoff, steps)

    drawn_at = model.cutoff
    for _ in range(MOST_TIGHTENINGS):
        cutoff = safe_cutoff(unwanted, draft.rule_keeps, promised=model.cutoff, drawn_at=drawn_at)
        if cutoff == drawn_at:
            break
        draft, drawn_at = _draft(bound, to, given, cutoff, steps), cutoff
    else:
        raise CytoruleError(
            "Its gates would let more unwanted cells through than the model.", code="export_differs"
        )

    written = draft.written
    for check in written.checks:
        differing = check.lost + check.gained
        if differing > (0 if draft.is_exact else max(FEW_EVENTS, MOST_CHANGE * check.kept)):
            raise CytoruleError(
                f"Read back, it differs from the model on {differing:,} of {check.events:,} events ({check.source}).",
                code="export_differs",
            )
    if given is None or to == "sheet":
        return written
    return written._replace(on_other_axes=_on_other_axes(bound, written.unscaled))


class _Draft(NamedTuple):
    written: WrittenGates
    is_exact: bool  # whether the format should hold every gate to the event
    rule_keeps: Callable[[Floats], Mask]  # which of the model's scaled events pass the gates after the parent


def _draft(bound: BoundModel, to: Format, given: Sample | None, cutoff: float, steps: int) -> _Draft:
    """Write the gates at a cutoff and read them back. `steps` are those of FlowJo's grid."""
    model, sample = bound.model, bound.sample
    axes = model_axes(model.preprocessing, model.parent, sample)
    population, renamed = named_as_in(given, as_gates(model.with_cutoff(cutoff), axes), axes)
    landmarks = {axis: marks for axis, marks in zip(renamed, model.reference.landmarks, strict=True) if axis}
    drawn = 0 if model.parent is None else len(model.parent.gates)
    extents = Extents(population, sample, landmarks, drawn=drawn)
    ranges = extents.ranges(given, piled=to != "gatingml")
    if to != "gatingml":
        population, ranges = extents.clear_of_piles(ranges)
    is_exact = to != "sheet" and all(_stays_exact(gate, to, ranges) for gate in population.gates)
    trials = {} if given is None else {given.name: given}
    if is_exact:
        trials["made up, near the edges"] = _within(probes(bound), population, ranges)
    elif given is None:
        trials["made up, spread as in training"] = _within(sample, population, ranges)

    plots: Plots = {}
    if to == "sheet":
        document, plots = b"", choose_plots(population, sample, ranges, extents.scales)
        unscaled = population.with_gates(partial(_by_hand, plots=plots, ranges=ranges))
        written = unscaled.with_gates(partial(joined, axes=plots))
    else:
        form: GateFormat = "gatingml" if to == "gatingml" else "flowjo"
        document, unscaled = documents.document(population, form, sample, ranges, extents.scales, steps)
        written = GateFile(document, "The export").population("keep", sample)
    export_keeps = written.bind(sample)
    checks = tuple(compare(bound, export_keeps, events, source) for source, events in trials.items())

    def rule_keeps(scaled: Floats) -> Mask:
        if is_exact:  # which the checks bear out
            return model.score(scaled) > cutoff
        values = {
            axis.source: axis.scale.inverse(column)
            for axis, column in zip(renamed, scaled.T, strict=True)
            if axis
        }
        return _pass_last_gates(written, population.gates[drawn:], values)

    return _Draft(WrittenGates(document, written, checks, (), unscaled, plots), is_exact, rule_keeps)


def _pass_last_gates(written: Population, meant: Sequence[Gate], values: Mapping[Source, Floats]) -> Mask:
    """Return which events pass the last shapes of `written`. They stand for `meant`, whose channels `values` has."""
    shapes = [gate.region for gate in written.gates if not isinstance(gate.region, Boolean)]
    passed = []
    for shape, gate in zip(shapes[-len(meant) :], meant, strict=True):
        places = [axis.place(values[own.source]) for axis, own in zip(shape.axes, gate.axes, strict=True)]
        passed.append(shape.contains(places) != gate.outside)
    return np.logical_and.reduce(passed)


def _is_blurred(check: Check) -> bool:
    is_shifted = abs(check.gained - check.lost) > max(FEW_EVENTS, NOTABLE_CHANGE * check.kept) / 2
    return is_shifted or check.lost + check.gained > max(FEW_EVENTS, BLURRED * check.kept)


def _by_hand(gate: Gate, plots: Plots, ranges: Ranges) -> Gate:
    if len(gate.axes) > 2:
        message = f"Gate '{gate.name}' is drawn on more than two channels, and a plot has two."
        raise CytoruleError(message, code="cannot_export")
    return as_printed(portable(gate, plots, ranges, by_hand=True))


def _stays_exact(gate: Gate, to: Format, ranges: Ranges) -> bool:
    """Say whether a format holds a gate to the event. It does not if the gate changes its scales or its grid."""
    if not has_outline(gate):
        return True
    standard = tuple(standard_axis(axis, ranges) for axis in gate.axes)
    if to != "gatingml":
        return False
    if isinstance(gate.region, Polygon):
        return not gate.region.steps and [axis.scale for axis in standard] == [
            axis.scale for axis in gate.axes
        ]
    return standard == gate.axes


def _within(events: Sample, population: Population, ranges: Ranges) -> Sample:
    """Return those made-up events that lie on the plots."""
    values, on_plots = events.values, np.ones(events.events, bool)
    for source, column in population.values_in(events, values).items():
        on_plots &= (ranges[source][0] <= column) & (column <= ranges[source][1])
    return events.holding(values[on_plots])


def _on_other_axes(bound: BoundModel, unscaled: Population) -> tuple[Check, ...]:
    """Return a check for each of the scales on which a sorter may join the vertices of the polygons."""
    values: dict[Source, list[float]] = {}
    for region in (gate.region for gate in unscaled.gates if isinstance(gate.region, Polygon)):
        for axis, column in zip(region.axes, region.vertices.T, strict=True):
            values.setdefault(axis.source, []).extend(column)
    if not values:
        return ()
    ends = {source: (min(*each, 0), max(map(abs, each)) or 1) for source, each in values.items()}
    choices = {
        "linear": {source: Axis(source) for source in ends},
        "logicle": {source: Axis(source, Logicle(top, 0.5)) for source, (_, top) in ends.items()},
        "biexponential": {
            source: biexponential(source, low, top, USUAL_COFACTOR * top)
            for source, (low, top) in ends.items()
        },
    }
    events = bound.sample.holding(bound.sample.preview(EVENTS_FOR_OTHER_AXES))
    checks = []
    for name, axes in choices.items():
        keeps = unscaled.with_gates(partial(joined, axes=axes)).bind(events)
        checks.append(compare(bound, keeps, events, f"with vertices joined on {name} axes"))
    return tuple(checks)


def compatibility_warnings(written: WrittenGates, to: Format, given: Sample | None) -> list[Finding]:
    """Return the ways in which other programs may read these gates differently."""
    population = written.gates
    on_scales = [gate.region for gate in population.gates if isinstance(gate.region, Polygon | Ellipsoid)]
    warnings = _changes((*written.checks, *written.on_other_axes))
    if any(len(region.axes) > 2 for region in on_scales):
        message = (
            "The rule is an ellipsoid on more than two channels. No sorter takes one, some programs skip it, and "
            f"it needs double precision: compare the count in your program with that of {command('cells apply')}."
        )
        warnings.append(Finding("many_channel_ellipsoid", "warning", message))
    if to == "gatingml" and any(axis.low is not None for region in on_scales for axis in region.axes):
        message = (
            "A gate is drawn on a scale with a floor (boundMin). Programs that ignore floors, such as "
            "FlowKit 1.3, decide otherwise for events under it."
        )
        warnings.append(Finding("scale_with_floor", "warning", message))
    if to != "flowjo":
        return warnings

    if on_scales:
        message = (
            "FlowJo evaluates polygons on a grid, which moves a few events near their edges in or out. The check "
            "was made on that grid."
        )
        warnings.append(Finding("flowjo_bins", "note", message))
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


def _changes(checks: tuple[Check, ...]) -> list[Finding]:
    """Return a warning about the check whose count is furthest from the model's, if it is far."""
    worst = max(checks, key=lambda check: abs(check.gained - check.lost) / max(check.kept, 1))
    change = worst.gained - worst.lost
    if abs(change) <= max(FEW_EVENTS, NOTABLE_CHANGE * worst.kept):
        return []
    share = percent(min(abs(change) / max(worst.kept, 1), 1))
    message = (
        f"The gates keep {share} {'more' if change > 0 else 'fewer'} events than the model ({worst.source}), so "
        f"its yield and leak may not hold. A rule fitted with {option('rectangles', True)} is the same everywhere."
    )
    return [Finding("export_changes_rule", "warning", message)]
