"""The figures and methods of `populations fit`."""

from collections.abc import Iterator

import numpy as np

from cytorule.populations.commands.fit.result import PopulationFit
from cytorule.populations.methods.gater import Named
from cytorule.populations.model import TRUSTED_F1
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, DOTTED, ORANGE, Chart
from cytorule.report.populations import plots
from cytorule.report.populations.wording import adaptation, classifiers
from cytorule.report.wording import PROGRAM, excerpt, preparation
from cytorule.wording import counted

TITLE = "Populations learnt from examples"

MOST_ROWS = 40
MOST_DOTS = 20_000
COMPARED_PLOTS = 3
CELLS_TO_SEE = 20  # a smaller population shows nothing on a dot plot


def charts(result: PopulationFit) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    yield _agreement(result)
    if not result.examples.pure:
        yield _shares(result)
    if layout := plots.plots_of(result.model.gater):
        yield _worst_sample(result, layout)


def _agreement(result: PopulationFit) -> Chart:
    model, f1 = result.model, result.validation.held_out.f1
    titles = model.gater.hierarchy.titles
    shown = sorted(model.held_out_f1.argsort(kind="stable")[:MOST_ROWS])
    key = [("Trusted", kit.dot(BLUE)), ("Not trusted", kit.dot(ORANGE))]
    figure, (panel,) = kit.panels(key=key, names=[titles[each] for each in shown], height=2.0)
    for row, each in enumerate(shown):
        kit.draw_swarm(panel, f1[:, each], row, kit.dot(ORANGE if each in model.untrusted else BLUE))
    panel.axvline(TRUSTED_F1, **DASHED)
    panel.set(xlim=(-0.02, 1.02), xlabel="F1 on held-out cells")
    caption = (
        "Each point is one sample. F1 is 1 when the model picks exactly the cells that you did. A population is "
        "trusted if its mean is to the right of the line."
    ) + excerpt(len(shown), len(titles), "populations, those with the lowest F1")
    return Chart("agreement", "Agreement with your own labels", caption, figure)


def _shares(result: PopulationFit) -> Chart:
    agreement = result.validation.held_out
    manual, named = (counts / agreement.events[:, None] for counts in (agreement.manual, agreement.named))
    untrusted = np.isin(range(manual.shape[1]), result.model.untrusted)
    key = [("Trusted", kit.dot(BLUE)), ("Not trusted", kit.dot(ORANGE)), ("Equal", DOTTED)]
    figure, (panel,) = kit.panels(key=key, square=True)
    for chosen, shade in ((~untrusted, BLUE), (untrusted, ORANGE)):
        panel.plot(manual[:, chosen].ravel(), named[:, chosen].ravel(), **kit.dot(shade), alpha=0.6)
    panel.plot([0, 1], [0, 1], **DOTTED)
    for side in "xy":
        kit.rare_shares(panel, side)
    panel.set(xlabel="By hand", ylabel="By the model")
    caption = "Each point is one population in one held-out sample, as a share of all its events."
    return Chart("shares", "Frequency against manual frequency", caption, figure)


def _worst_sample(result: PopulationFit, layout: list[plots.Plot]) -> Chart:
    examples, validation = result.examples, result.validation
    worst = int(np.nan_to_num(validation.held_out.by_sample, nan=1).argmin())
    rows = np.flatnonzero(examples.sample_of == worst)
    # Rare populations are held in greater proportion than others, so they are thinned again here.
    chances = examples.weights[rows] * min(
        1 / examples.weights[rows].max(), MOST_DOTS / examples.weights[rows].sum()
    )
    rows = rows[np.random.default_rng(0).random(len(rows)) < chances]
    f1 = np.where(validation.held_out.manual[worst] >= CELLS_TO_SEE, validation.held_out.f1[worst], np.nan)
    chosen = plots.weakest(layout, f1, COMPARED_PLOTS)
    by_hand = Named(examples.members[:, rows], np.zeros(len(rows), np.bool_))
    by_model = Named(validation.named[:, rows], validation.unassigned[rows])
    key = plots.key_of(result.model, chosen)
    figure, axes = kit.panels(2 * len(chosen), key=key, columns=len(chosen), square=True)
    for index, plot in enumerate(chosen):
        values = examples.events.values[rows]
        plots.draw(axes[index], result.model, plot, values, by_hand, "You: ")
        plots.draw(axes[len(chosen) + index], result.model, plot, values, by_model, "Model: ")
    caption = (
        f"The plots with the least agreement in {examples.samples[worst]}. The upper row has your populations, and "
        "the lower row those of a model that had not seen these cells."
    )
    return Chart("worst", "Where you and the model differ most", caption, figure)


def methods(result: PopulationFit) -> str:
    """Return a paragraph for the methods section of a paper."""
    model, examples, validation = result.model, result.examples, result.validation
    source = "pure tubes" if examples.pure else counted(len(examples.samples), "manually gated sample")
    left_out = "whole samples" if validation.by_sample else "cells of the same tubes"
    return (
        f"With {PROGRAM}, {counted(model.gater.hierarchy.size, 'population')} were learnt from {source}. "
        f"{preparation([model.preprocessing])} {classifiers(model)} {adaptation(model)} Agreement with the manual "
        f"labels was measured by {validation.folds}-fold cross-validation that left out {left_out} and repeated the "
        f"alignment and fitting in each fold. The F1 score, averaged over populations and then over samples, was "
        f"{result.macro_f1:.2f}."
    )
