"""The figures and methods of `cells stability`, after figures 4 and 5 of Hokanson et al. (1999)."""

from collections.abc import Iterator

import numpy as np

from cytorule.cells.commands.stability.resampling import DISCRIMINANT, EQUAL_PRIORS, RULES, TEST_SHARE
from cytorule.cells.commands.stability.result import STABLE_WITHIN, Stability
from cytorule.report import charts as kit
from cytorule.report import dots
from cytorule.report.charts import BLUE, GREY, INK, ORANGE, Chart
from cytorule.report.wording import PROGRAM, census, excerpt, preparation, the_classes
from cytorule.wording import joined, percent

TITLE = "Stability of a rule for cells"

MOST_LINES = 50  # boundaries on one plot
MOST_CHANNELS = 20  # rows of coefficients
RATES = {  # the title and colour of each of `Stability.rates`
    "lost": ("Wanted cells lost", BLUE),
    "leak": ("Unwanted cells kept", ORANGE),
    "error": ("All errors", GREY),
}


def charts(result: Stability) -> Iterator[Chart]:
    """Yield the figures of the report, in order."""
    yield _errors(result)
    yield _boundaries(result)
    if result.scarce:
        yield _scarcity(result)
    yield _coefficients(result)


def _rare(result: Stability) -> str:
    return the_classes(np.array(result.shown.classes)[result.rare].tolist())


def _errors(result: Stability) -> Chart:
    figure, axes = kit.panels(3, names=result.scenarios, height=3.6)
    rates = result.rates(result.main)
    for panel, name in zip(axes, ("lost", "leak", "error"), strict=True):
        title, shade = RATES[name]
        kit.draw_spreads(panel, rates[name].T, shade)
        panel.set_title(title)
        panel.locator_params("x", nbins=4)
        kit.as_percent(panel.xaxis)
    caption = (
        "Each point is a mixture, tested on cells that were not drawn; the bar is the mean. The first three rows "
        "are the discriminant's. Frequency priors favour the common class, and a cost wins the rare one back."
    )
    return Chart("errors", "Errors under each choice of priors and costs", caption, figure)


def _boundaries(result: Stability) -> Chart:
    shown, mixtures = result.shown, result.scarce or {int(result.sizes[result.rare].sum()): result.main}
    limits = dots.extents(shown.values)
    pair = dots.telling_pairs(shown.values, result.wanted[shown.labels], limits)[0]
    key = [
        *dots.class_key(shown.classes, result.wanted),
        ("One mixture's boundary", {"color": INK, "lw": 0.6}),
    ]
    figure, axes = kit.panels(len(mixtures), key=key, columns=min(4, len(mixtures)), square=True)
    for panel, (count, refits) in zip(axes, mixtures.items(), strict=True):
        dots.draw_events(panel, shown.values, shown.labels, kit.class_colours(result.wanted), pair, limits)
        dots.label_channels(panel, result.preprocessing, pair, limits)
        weights = refits.coefficients[:MOST_LINES, DISCRIMINANT]
        intercepts = refits.intercepts[:MOST_LINES, DISCRIMINANT]
        dots.draw_lines(panel, shown.values, pair, weights, intercepts, color=INK, linewidth=0.5, alpha=0.35)
        panel.set_title(f"{count:,} cells")
    caption = (
        f"Discriminants at equal priors, each fitted with that many cells of {_rare(result)}. The tighter the "
        "bundle, the less the rule depends on which cells happened to be recorded."
    )
    if len(limits) > 2:
        caption += (
            f" The rules use all {len(limits)} channels; a line runs where the typical cell at that spot is on "
            "the boundary."
        )
    return Chart("boundaries", "How the boundary moves when rare cells are few", caption, figure)


def _scarcity(result: Stability) -> Chart:
    figure, axes = kit.panels(3, names=[f"{count:,} cells" for count in result.scarce], height=3.6)
    mixtures = result.scarce.values()
    *rate_panels, distance_panel = axes
    for panel, name in zip(rate_panels, ("lost", "leak"), strict=True):
        title, shade = RATES[name]
        rates = np.array([result.rates(refits)[name][:, EQUAL_PRIORS] for refits in mixtures])
        kit.draw_spreads(panel, rates, shade)
        panel.set_title(title)
        kit.as_percent(panel.xaxis)
    kit.draw_spreads(distance_panel, np.array([refits.distances for refits in mixtures]), GREY)
    distance_panel.set_title("Mahalanobis D²")
    caption = (
        f"The discriminant at equal priors, by the number of cells of {_rare(result)} in the mixture. D² is taken "
        "from the cells that were fitted, so it flatters the smallest mixtures."
    )
    return Chart("rare", "How few rare cells will do", caption, figure)


def _coefficients(result: Stability) -> Chart:
    scaled = result.main.coefficients * result.shown.values.std(axis=0)
    order = np.argsort(-np.abs(scaled[:, DISCRIMINANT].mean(axis=0)), kind="stable")[:MOST_CHANNELS]
    figure, axes = kit.panels(2, names=[result.preprocessing.channels[j].title for j in order], height=2.6)
    for rule, (panel, name) in enumerate(zip(axes, RULES, strict=True)):
        panel.axvline(0, color=GREY, linewidth=1)
        kit.draw_spreads(panel, scaled[:, rule, order].T, BLUE)
        panel.set(title=name.capitalize(), xlabel="Coefficient × the channel's SD")
    caption = (
        "Positive values speak for keeping a cell. A channel whose points straddle zero has no dependable part in "
        f"the rule.{excerpt(len(order), scaled.shape[2], 'channels')}"
    )
    return Chart("coefficients", "How much the coefficients vary", caption, figure)


def methods(result: Stability) -> str:
    """Return the report's paragraph of methods."""
    sizes = census(result.shown.classes, result.sizes)
    parent = f" Only events within the gate {result.parent.describe()} were used." if result.parent else ""
    less_saturated = ", less saturated events" if result.saturated else ""
    text = (
        f"The stability of linear rules was studied with {PROGRAM}, following Hokanson et al. (1999). "
        f"{preparation([result.preprocessing])}{parent} In each of {result.replicates} replicates, "
        f"{percent(TEST_SHARE)} of each class was set aside, and a mixture of cells ({sizes}) was drawn with "
        f"replacement from the rest{less_saturated}. "
        "A linear discriminant and a logistic regression "
        "of wanted against unwanted cells were fitted to the mixture, and their errors were counted on the cells "
        "set aside: the discriminant's under equal priors, frequency priors, and frequency priors with a "
        f"{result.cost:g}:1 cost for errors on {_rare(result)}, and the regression's under frequency and "
        "equal priors."
    )
    if not result.scarce:
        return text
    return (
        f"{text} This was repeated with {joined([f'{count:,}' for count in result.scarce])} cells of {_rare(result)}. "
        "The discriminant counted as stable when, in 9 replicates of 10, its loss and leak at equal priors were "
        f"within {100 * STABLE_WITHIN:g} percentage points of the main mixture's."
    )
