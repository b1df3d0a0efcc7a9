"""The figures that show the cells behind a classifier of patients, and behind a call."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from cytorule.arrays import Floats, Mask
from cytorule.errors import CytoruleError
from cytorule.io.events import read
from cytorule.patients.commands.predict.result import Call
from cytorule.patients.explanation.account import Explanation, PopulationAccount
from cytorule.patients.explanation.wording import gate_in_words
from cytorule.patients.measurements.shares.grid import LEVELS
from cytorule.patients.measurements.summaries import EvenSample, scaled_blocks
from cytorule.patients.model import Limit, NamedPopulation, PatientModel, Tube
from cytorule.report import charts as kit
from cytorule.report import dots
from cytorule.report.charts import INK, Chart
from cytorule.report.wording import excerpt
from cytorule.wording import percent

OTHER_CELLS = "#b4bdc7"
MOST_SAMPLES = 6  # whose own cells are drawn
LEAST_OTHERS = 2  # of those that were not called positive, where there are as many
EVENTS_DRAWN = 40_000  # of one file, at most


def study_charts(explanation: Explanation, colours: Sequence[str]) -> Iterator[Chart]:
    """Yield each sample's shares, each population's dot plots, and the shifted markers' histograms."""
    if explanation.populations:
        yield _shares(explanation, colours)
    for number, population in enumerate(explanation.populations, 1):
        yield _side_by_side(explanation, population, number, colours)
    if explanation.shifts:
        yield _shifts(explanation, colours)


def _shares(explanation: Explanation, colours: Sequence[str]) -> Chart:
    labels, populations = explanation.labels, explanation.populations
    figure, axes = kit.panels(
        len(populations), columns=min(2, len(populations)), names=labels.classes, height=4
    )
    for panel, population in zip(axes, populations, strict=True):
        for row, shade in enumerate(colours):
            kit.draw_swarm(panel, population.shares[labels.class_of == row], row, kit.dot(shade))
        kit.rare_shares(panel, "x", max(population.cells.atlas.least_share, 1e-4))
        panel.set(title=kit.short(population.title, 44), xlabel="Share of cells")
    caption = "Each point is a sample. The gates were chosen on these samples, so new ones will overlap more."
    return Chart("population_shares", "The populations that differ", caption, figure)


def _side_by_side(
    explanation: Explanation, population: PopulationAccount, number: int, colours: Sequence[str]
) -> Chart:
    """Return a row of plots for the class and one for the rest, with equally many of their pooled cells."""
    cells, of_class = population.cells, population.of_class
    is_own = explanation.labels.class_of[cells.pool.sample_of] == of_class
    count, steps = min(is_own.sum(), (~is_own).sum()), len(cells.tube.steps_of(population.saved.gate))
    figure, axes = kit.panels(2 * steps, columns=steps if steps > 1 else 2, square=True)
    names = explanation.labels.classes[of_class], explanation.rest_of(of_class)
    shades = colours[of_class], colours[1 - of_class] if len(colours) == 2 else INK
    for row, side in enumerate((is_own, ~is_own)):
        own_axes = axes[row * steps : (row + 1) * steps]
        _draw_gating(own_axes, cells.tube, population.saved.gate, cells.pool.cells[side][:count], shades[row])
        own_axes[0].set_title(kit.short(names[row], 24))
    caption = (
        f"{count:,} cells of each, drawn from all their samples, with the population in colour."
        f"{_steps_in_words(steps)} The gate is {population.limits_in_words()}."
    )
    return Chart(f"population_{number}", population.title, caption, figure)


def _steps_in_words(steps: int) -> str:
    return " Each plot after the first holds the cells from the gate before it." if steps > 1 else ""


def _shifts(explanation: Explanation, colours: Sequence[str]) -> Chart:
    labels = explanation.labels
    key = [(name, {"color": shade, "lw": 2}) for name, shade in zip(labels.classes, colours, strict=True)]
    figure, axes = kit.panels(len(explanation.shifts), key=key, columns=2, height=1.8)
    for panel, shift in zip(axes, explanation.shifts, strict=True):
        cells = shift.cells
        limits, class_of = _extents(cells.tube), labels.class_of[cells.pool.sample_of]
        dots.draw_events(panel, cells.pool.cells, class_of, colours, [shift.channel], limits)
        dots.label_channels(panel, cells.tube.preprocessing, [shift.channel], limits)
        panel.set_title(kit.short(shift.title))
    caption = "The pooled cells of each class, for the markers in which the cells move as a whole."
    return Chart("shifts", "Diffuse shifts", caption, figure)


def sample_charts(model: PatientModel, calls: Sequence[Call], colours: Sequence[str]) -> Iterator[Chart]:
    """Yield a figure for each population, with the own cells of some of the `calls` whose files can be read."""
    chosen = _range_of(calls, model.positive)
    for index, population in enumerate(model.populations):
        tube = model.tubes[population.tube]
        shown = [(call, _events(call, index, tube)) for call in chosen]
        if readable := [(call, events) for call, events in shown if len(events)]:
            yield _own_cells(model, population, index, readable, len(calls), colours)


def _range_of(calls: Sequence[Call], positive: str) -> list[Call]:
    """Return calls of the positive class and others to compare them with, each from the clearest to the least clear."""
    by_clarity = sorted(calls, key=lambda call: -call.probabilities[str(call.call)])
    cases = [call for call in by_clarity if call.call == positive]
    others = [call for call in by_clarity if call.call != positive]
    cases = _evenly(cases, MOST_SAMPLES - min(len(others), LEAST_OTHERS))
    return cases + _evenly(others, MOST_SAMPLES - len(cases))


def _evenly(calls: Sequence[Call], most: int) -> list[Call]:
    return [calls[round(place)] for place in np.linspace(0, len(calls) - 1, min(most, len(calls)))]


def _events(call: Call, index: int, tube: Tube) -> Floats:
    """Return some of a sample's scaled events, or none if its file has gone since the call was made."""
    drawn, file = EvenSample(EVENTS_DRAWN), call.populations[index].file
    assert file is not None
    try:
        for events in scaled_blocks(read(file, dataset=tube.preprocessing.dataset), tube):
            drawn.add(events)
    except (CytoruleError, OSError):
        return np.empty((0, len(tube.markers)))
    return np.asarray(drawn.rows(), dtype=np.float64)


def _own_cells(
    model: PatientModel,
    population: NamedPopulation,
    index: int,
    samples: Sequence[tuple[Call, Floats]],
    total: int,
    colours: Sequence[str],
) -> Chart:
    tube = model.tubes[population.tube]
    steps = tube.steps_of(population.gate)
    figure, axes = kit.panels(len(samples), columns=3, square=True)
    for panel, (call, events) in zip(axes, samples, strict=True):
        shade = colours[model.classes.index(call.call)]
        _draw_gating([panel], tube, population.gate, events, shade)
        panel.set_title(
            f"{kit.short(call.sample, 12)}, {kit.short(str(call.call), 10)}: "
            + percent(call.populations[index].share)
        )
    share = samples[0][0].populations[index]
    ranges = "; ".join(
        f"{name} {percent(low)} to {percent(high)}" for name, (low, _, high) in share.ranges.items()
    )
    more = (
        " The gate also has limits on other markers, so not every cell in the box is in it."
        if len(steps) > 1
        else ""
    )
    caption = (
        f"Each sample's own cells, with its call, and the population in colour with its share. The gate is "
        f"{gate_in_words(tube, population.gate)}.{more} "
        f"The training samples' shares, as they would read here, are: {ranges}."
        + excerpt(len(samples), total, "calls, from the clearest of each kind to the least clear")
    )
    return Chart(f"population_{index + 1}", share.title, caption, figure)


def _extents(tube: Tube) -> Floats:
    """Return each channel's low and high end, which are the same for every sample."""
    assert tube.atlas is not None
    grid = tube.atlas.grid
    return np.column_stack([grid.start - 2 * grid.step, grid.start + (LEVELS + 2) * grid.step])


def _admitted(events: Floats, limits: Sequence[Limit]) -> Mask:
    inside = [
        (events[:, each.channel] >= each.low) & (events[:, each.channel] < each.high) for each in limits
    ]
    return np.asarray(np.all(inside, axis=0))


def _draw_gating(axes: Sequence[Axes], tube: Tube, gate: int, events: Floats, shade: str) -> None:
    """Draw a step of the gate on each panel, with the events that reach it, and the population's on top."""
    limits, extents = tube.limits_of(gate), _extents(tube)
    for panel, step in zip(axes, tube.steps_of(gate), strict=False):
        if len(step) == 1:  # a second axis makes single cells visible, which a histogram would hide
            others = [each.channel for each in limits] + list(range(len(tube.markers)))
            beside = next((channel for channel in others if channel != step[0].channel), step[0].channel)
            step = [step[0], Limit(beside, -np.inf, np.inf)]
        channels = [limit.channel for limit in step]
        dots.draw_events(panel, events, np.zeros(len(events), np.int64), [OTHER_CELLS], channels, extents)
        x, y = np.clip(events[_admitted(events, limits)], *extents.T)[:, channels].T
        panel.plot(x, y, **kit.dot(shade), ms=2 if len(x) < 500 else 1.1, mew=0, rasterized=True)
        (left, right), (bottom, top) = (np.clip(limit[1:], *extents[limit.channel]) for limit in step)
        panel.add_patch(
            Rectangle((left, bottom), right - left, top - bottom, fill=False, color=INK, clip_on=False)
        )
        dots.label_channels(panel, tube.preprocessing, channels, extents)
        events = events[_admitted(events, step)]
