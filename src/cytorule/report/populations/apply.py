"""The figures and methods of `populations apply`."""

from collections.abc import Iterator

import numpy as np

from cytorule.findings import messages
from cytorule.populations.commands.apply.gating import GatedCounts
from cytorule.populations.commands.apply.result import AppliedPopulations
from cytorule.populations.commands.apply.tables import MOST_REVIEWED, least_clear, moved_channels
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, ORANGE, Chart
from cytorule.report.populations import plots
from cytorule.report.populations.wording import adaptation, classifiers
from cytorule.report.wording import PROGRAM, excerpt, preparation
from cytorule.wording import counted

TITLE = "Populations in new samples"

MOST_ROWS = 40


def charts(result: AppliedPopulations) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    yield _frequencies(result)
    layout = plots.plots_of(result.model.gater)
    for rank, sample in enumerate(result.review[:MOST_REVIEWED], 1):
        if layout and (chart := _dot_plots(result, sample, rank, layout)):
            yield chart


def _frequencies(result: AppliedPopulations) -> Chart:
    titles, samples = result.model.gater.hierarchy.titles, result.samples
    shares = np.array([_shares(sample, corrected=result.shows_corrected) for sample in samples], float)
    flagged = np.array([sample.is_flagged for sample in samples])
    key = [("One sample", kit.dot(BLUE)), *([("Flagged", kit.dot(ORANGE, "s"))] if flagged.any() else [])]
    figure, (panel,) = kit.panels(key=key, names=titles[:MOST_ROWS], height=2.0)
    for row, values in enumerate(shares.T[:MOST_ROWS]):
        kit.draw_swarm(panel, values[~flagged], row, kit.dot(BLUE))
        kit.draw_swarm(panel, values[flagged], row, kit.dot(ORANGE, "s"))
    kit.rare_shares(panel, "x", 1e-3)
    panel.set_xlabel(
        "Share, corrected for confusion" if result.shows_corrected else "Share of the parent population"
    )
    caption = "A sample far from the others is either interesting or wrongly gated."
    caption += excerpt(min(len(titles), MOST_ROWS), len(titles), "populations")
    return Chart("frequencies", "Frequencies", caption, figure)


def _shares(sample: GatedCounts, *, corrected: bool) -> list[float | None]:
    if not corrected:
        return [each.of_parent for each in sample.frequencies.populations]
    if sample.corrected is None:
        return [None] * len(sample.frequencies.populations)
    return [each.share for each in sample.corrected]


def _dot_plots(
    result: AppliedPopulations, sample: GatedCounts, rank: int, layout: list[plots.Plot]
) -> Chart | None:
    values, named = result.dots(sample)
    if not len(values):
        return None
    model, chosen = result.model, plots.weakest(layout, sample.clarity.by_population)
    figure, axes = kit.panels(len(chosen), key=plots.key_of(model, chosen), square=True)
    for panel, plot in zip(axes, chosen, strict=True):
        plots.draw(panel, model, plot, values, named)
    sentences = [f"Flagged: {text}." for text in messages(sample.findings, "flag")]
    if population := least_clear(model, sample):
        sentences.append(f"Look first at {population}.")
    if moved := moved_channels(model, sample):
        sentences.append(f"These shifts were allowed for, in standard deviations: {moved}.")
    sentences.append(
        f"The plots and their shares are of {len(values):,} events, drawn as they were measured."
    )
    caption = " ".join(sentences) + excerpt(len(chosen), len(layout), "plots, the least clear")
    return Chart(f"review-{rank}", f"To check: {sample.name}", caption, figure)


def methods(result: AppliedPopulations) -> str:
    """Return a paragraph for the methods section of a paper."""
    model = result.model
    adapted = adaptation(model) if result.job.adapt else "No drift was corrected."
    corrected = " Shares were also corrected by the confusion among held-out training cells."
    return (
        f"A saved model of {counted(model.gater.hierarchy.size, 'population')} was applied to "
        f"{counted(len(result.samples), 'sample')} with {PROGRAM}. {preparation([model.preprocessing])} {adapted} "
        f"{classifiers(model)} Median intensities are of compensated values as measured, without any correction for "
        f"drift.{corrected if result.shows_corrected else ''}"
    )
