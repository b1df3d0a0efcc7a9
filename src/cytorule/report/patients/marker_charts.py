"""The figures of `patients fit` that show what the classifier relies on."""

import numpy as np

from cytorule.numerics.lasso.selection import LOG10_LAMBDAS
from cytorule.patients.methods.lasso import CRITERION_TITLES
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.validation.panel import Panel
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, GREY, Chart
from cytorule.report.wording import excerpt

MARKERS_SHOWN = 15
PALE_GREY = "#b4bdc7"


def markers(panel: Panel, *, sparse: bool) -> Chart:
    """Return bars for the most important markers. A `sparse` rule also shows how often each was selected."""
    # The small panel's markers have first claim to a place. Those that get one are then sorted by weight.
    shown = np.lexsort((-panel.importance, ~panel.kept))[:MARKERS_SHOWN]
    shown = shown[np.argsort(-panel.importance[shown], kind="stable")]
    shares = {"Weight in the score": panel.importance, "Kept in the small panel": panel.survived}
    if sparse:
        shares["Selected"] = panel.selected
    key = [("In the small panel", kit.dot(BLUE, "s")), ("Dropped", kit.dot(PALE_GREY, "s"))]
    figure, all_axes = kit.panels(len(shares), key=key, names=[panel.names[index] for index in shown])
    colours = np.where(panel.kept[shown], BLUE, PALE_GREY)
    for axes, (title, values) in zip(all_axes, shares.items(), strict=True):
        axes.barh(range(len(shown)), values[shown], height=0.65, color=colours)
        axes.set_title(title)
        kit.as_percent(axes.xaxis)
    weight_axes, *fold_axes = all_axes
    weight_axes.set_xlabel("Share of the score's spread")
    for axes in fold_axes:
        axes.set(xlabel="Share of the folds", xlim=(0, 1))
    caption = (
        "The more folds keep a marker, the less it owes to a few subjects; one that few keep may stand in for "
        "another." + excerpt(len(shown), len(panel.markers), "channels")
    )
    return Chart("markers", "Which markers matter", caption, figure)


def lasso_path(comparison: LassoComparison) -> Chart:
    """Return each criterion's value, and the model's size, at every penalty."""
    styles = {criterion: kit.series(index) for index, criterion in enumerate(comparison.selections)}
    key = [(CRITERION_TITLES[criterion], style) for criterion, style in styles.items()]
    figure, (error_axes, information_axes, size_axes) = kit.panels(3, key=[*key, ("Saved", DASHED)])
    for criterion, selection in comparison.selections.items():
        axes = information_axes if criterion in ("bic", "ebic") else error_axes
        axes.plot(
            LOG10_LAMBDAS,
            selection.curve,
            **styles[criterion],
            markevery=[selection.index],
            linewidth=1.1,
            ms=6,
        )
    size_axes.plot(LOG10_LAMBDAS, comparison.sizes, color=GREY)
    kit.as_counts(size_axes.yaxis)
    error_axes.set(title="Estimates of error", ylabel="Criterion")
    information_axes.set(title="Information criteria", ylabel="Criterion")
    size_axes.set(title="Size of the model", ylabel="Features")
    for axes in (error_axes, information_axes, size_axes):
        axes.axvline(comparison.chosen.log10_lambda, **DASHED)
        axes.set(xlabel="log₁₀ λ", xticks=[-8, -6, -4, -2, 0])
    saved = CRITERION_TITLES[comparison.lasso.select]
    caption = (
        f"Each criterion picks the penalty λ at its minimum (marked); the saved model is {saved}'s. "
        "These minima are optimistic, and are not the classifier's error."
    )
    return Chart("path", "The criteria along the lasso path", caption, figure)
