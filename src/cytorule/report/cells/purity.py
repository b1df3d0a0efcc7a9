"""The purity of a sort against its yield, for samples with different shares of unwanted cells."""

from typing import Any

from matplotlib.ticker import FuncFormatter

from cytorule.report import charts as kit
from cytorule.report.cells.tradeoff import Tradeoff
from cytorule.report.charts import BLUE, DOTTED, GREY, INK, ORANGE, Chart
from cytorule.wording import percent

OTHER_PREVALENCES = (0.5, 0.1, 0.01)


def purity(tradeoff: Tradeoff) -> Chart:
    """Return the chart. It plots the impurity on an inverted log axis, so that 99% and 99.9% lie well apart."""
    fit = tradeoff.fit
    styles = _line_styles(fit.prevalence)
    key = [(f"{percent(share)} unwanted", styles[share]) for share in sorted(styles, reverse=True)]
    figure, (panel,) = kit.panels(key=[*key, ("Saved cutoff", kit.dot(INK))], height=2.1)
    yields, leaks = tradeoff.yields_and_leaks(tradeoff.cutoffs)
    yields, leaks = yields[leaks > 0], leaks[leaks > 0]
    for prevalence, style in styles.items():
        impurity = prevalence * leaks / (prevalence * leaks + (1 - prevalence) * yields)
        panel.plot(yields, impurity, **style)
    panel.axhline(fit.prevalence, **DOTTED)
    if fit.purity is not None and fit.leak:
        panel.plot(fit.yield_, 1 - fit.purity, **kit.dot(INK), markersize=7)
    kit.rare_shares(panel, "y", max(1e-5, tradeoff.least_leak * min(styles)))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(1 - share)))
    panel.invert_yaxis()
    panel.set(xlabel="Yield", ylabel="Purity")
    span = max(0.01, 1 - yields.min())
    panel.set_xlim(max(0, 1 - 1.1 * span), 1 + 0.02 * span)
    kit.as_percent(panel.xaxis)
    origin = "as stated" if fit.target.prevalence else "as in the training files"
    caption = (
        f"Purity depends on the sample. The thick line is for {percent(fit.prevalence)} unwanted cells ({origin}), "
        "and the dotted one is that sample unsorted. Lines end where no held-out unwanted cell gets through, since "
        "purity cannot be measured beyond that."
    )
    return Chart("purity", "Purity against yield", caption, figure)


def _line_styles(prevalence: float) -> dict[float, dict[str, Any]]:
    """Return a thick line for the fit's prevalence, and thin ones for two others at least twofold from it."""
    styles: dict[float, dict[str, Any]] = {prevalence: {"color": BLUE, "linewidth": 2}}
    distinct = [other for other in OTHER_PREVALENCES if not 0.5 < other / prevalence < 2]
    for other, colour in zip(distinct[-2:], (ORANGE, GREY), strict=False):
        styles[other] = {"color": colour, "linewidth": 1}
    return styles
