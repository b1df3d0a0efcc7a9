"""The figures and methods of `cells calibrate`."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.cells.baseline import columns_of
from cytorule.cells.commands.calibrate.result import CellCalibration, Outcome
from cytorule.gating.geometry.axes import Signal
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, DOTTED, ORANGE, Chart
from cytorule.report.dots import draw_events, extents, label_channels, telling_pairs
from cytorule.report.wording import PROGRAM, excerpt
from cytorule.wording import joined, listing, percent

TITLE = "A rule calibrated for today"

MOST_DOTS = 20_000
MOST_TUBES = 6
RULE_PLOTS = 2
PARENT_PLOTS = 2
SHADES = (BLUE, ORANGE, "#b4bcc6")  # of the events that are kept, discarded, and outside the parent gate


def charts(result: CellCalibration) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    yield _dots(result, result.outcomes[0])
    if result.controls:
        yield _scores(result)


def _dots(result: CellCalibration, outcome: Outcome) -> Chart:
    """Draw the training cells, and a file under the old and the new model, all on the scales of training."""
    model, sample = result.model, outcome.tube.sample
    baseline = result.followed.baseline if result.followed else None
    steps = baseline.preprocessing if baseline else result.before.preprocessing
    values = steps.bind(sample).scaled(outcome.tube.raw)
    rows = np.flatnonzero(np.isfinite(values).all(axis=1))
    rows = rows[:: 1 + len(rows) // MOST_DOTS]
    views = [
        ("Today, old model", values[rows], outcome.before.calls[rows]),
        ("Today, new model", values[rows], outcome.after.calls[rows]),
    ]
    if baseline:
        sides = np.append(np.where(model.wanted, 0, 1), 2)
        views.insert(0, ("Training cells", baseline.values, sides[baseline.labels]))
    limits = extents(np.vstack([views[0][1], values[rows]]))
    pairs = _rule_pairs(result, steps, views[0][1], views[0][2] == 0, limits)
    pairs += [pair for pair in islice(_parent_pairs(result, steps), PARENT_PLOTS) if pair not in pairs]

    names = ["Wanted, or kept", "Unwanted, or discarded", "Outside the parent gate"][: 2 + bool(model.parent)]
    key = [(name, kit.dot(shade)) for name, shade in zip(names, SHADES, strict=False)]
    figure, axes = kit.panels(len(pairs) * len(views), key=key, columns=len(views), square=True)
    for panel, (pair, (title, events, calls)) in zip(
        axes, [(pair, view) for pair in pairs for view in views], strict=True
    ):
        draw_events(panel, events, calls, SHADES, pair, limits)
        label_channels(panel, steps, pair, limits)
        panel.set_title(title)
    caption = (
        f"Today's panels show the same events of {sample.name}, coloured by what each model does with them."
    )
    if baseline:
        caption += (
            " Under the new model the blue events should be the same population as in training, wherever that now "
            "lies. The training panel shows equally many cells of each class, where there are enough."
        )
    return Chart("dots", "The cells, before and after", caption, figure)


def _rule_pairs(
    result: CellCalibration, steps: Preprocessing, values: Floats, wanted: Mask, limits: Floats
) -> list[tuple[int, ...]]:
    """Return the pairs of the rule's channels that best show the wanted cells."""
    sample = result.outcomes[0].tube.sample
    columns = steps.columns(sample)
    own = [columns.index(column) for column in result.model.preprocessing.columns(sample)]
    if wanted.all() or not wanted.any():
        return [tuple(own[:2])]
    pairs = telling_pairs(values[:, own], wanted, limits[own])[:RULE_PLOTS]
    return [tuple(own[j] for j in pair) for pair in pairs]


def _parent_pairs(result: CellCalibration, steps: Preprocessing) -> Iterator[tuple[int, ...]]:
    """Yield the channels of each plot on which a parent gate was drawn."""
    parent, sample = result.model.parent, result.outcomes[0].tube.sample
    if parent is None:
        return
    places = {column: j for j, column in enumerate(steps.columns(sample))}
    channels = {
        signal: places[column] for signal, column in columns_of(parent, sample).items() if column in places
    }
    for gate in parent.gates:
        sources = [axis.source for axis in gate.axes]
        pair = tuple(
            channels[source] for source in sources if isinstance(source, Signal) and source in channels
        )
        if len(pair) == len(sources) == 2:
            yield pair


def _scores(result: CellCalibration) -> Chart:
    controls, cutoffs = result.controls[:MOST_TUBES], [result.before.cutoff, result.model.cutoff]
    figure, axes = kit.panels(len(controls), key=[("Old cutoff", DOTTED), ("New cutoff", DASHED)], height=1.8)
    for panel, outcome in zip(axes, controls, strict=True):
        scores = outcome.after.scores[~np.isnan(outcome.after.scores)]
        ends = np.array([*np.quantile(scores, [0.001, 0.999]), *cutoffs])
        margin = 0.05 * np.ptp(ends) or 1.0
        edges = np.linspace(ends.min() - margin, ends.max() + margin, 61)
        counts, _ = np.histogram(scores.clip(edges[0], edges[-1]), edges)
        kit.draw_histogram(
            panel, counts.astype(float), edges, BLUE if result.role(outcome) in result.model.keep else ORANGE
        )
        panel.axvline(cutoffs[0], **DOTTED)
        panel.axvline(cutoffs[1], **DASHED)
        panel.set_yscale("symlog", linthresh=1, linscale=0.3)
        panel.yaxis.set_major_formatter("{x:,.0f}")
        panel.set(xlabel="Score", ylabel="Cells", ylim=(0, 2 * counts.max()))
        panel.set_title(kit.short(f"{result.role(outcome)}: {outcome.tube.sample.name}", 30))
    caption = (
        "Cells to the right of the cutoff are kept. The counts are on a log scale, so that the tails show."
    )
    caption += excerpt(len(controls), len(result.controls), "tubes")
    return Chart("controls", "Scores of the control tubes", caption, figure)


def methods(result: CellCalibration) -> str:
    """Return a paragraph for the methods section of a paper."""
    model = result.model
    sentences = [f"A saved rule (method {model.method}) was calibrated with {PROGRAM}."]
    if result.followed is not None:
        moved = [move.channel for move in result.moves() if move.moved]
        sentences.append(
            "Each training class was described by a mixture of Student-t components. A rising correction for each "
            "channel, allowing for gain, offset and staining, was fitted to the unlabelled file "
            f"{result.outcomes[0].tube.sample.name} together with the share of each component, and was applied to "
            f"{listing(moved) or 'no channel, as none had moved'}."
        )
    if model.guarantee is None:
        sentences.append("The cutoff was left as it was, and carries no guarantee for these samples.")
    else:
        tubes = joined(
            each.tube.sample.name for each in result.controls if result.role(each) in model.guarantee.bounds
        )
        sentences.append(
            f"The cutoff was set at {percent(model.guarantee.confidence)} confidence from order statistics of the "
            f"scores in {tubes} (Tong, Feng and Li 2018)."
        )
    return " ".join(sentences)
