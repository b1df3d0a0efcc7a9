"""The figures and methods of `patients study`, after figures 2 to 8 of Hassan et al. (2015)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cytorule.numerics.lasso.selection import CRITERIA
from cytorule.patients.commands.fit.wording import lower_first
from cytorule.patients.commands.study.result import ACCURACY_MEASURES, DEFAULT, MEASURES, StudyResult, title
from cytorule.report import charts as kit
from cytorule.report.charts import INK, Chart
from cytorule.report.patients.wording import (
    DEFAULT_METHOD,
    criterion_name,
    features_sentence,
    lasso_sentence,
    reading_sentences,
)
from cytorule.report.wording import PROGRAM
from cytorule.wording import joined, percent

TITLE = "Methods compared by training size"


def charts(result: StudyResult) -> Iterator[Chart]:
    """Yield the learning curves and, for the lasso, the size and stability of its selections."""
    caption = (
        f"Means over {result.draws} draws, tested on the samples left over. Bands reach two standard errors of the "
        f"draws; another cohort would differ by more. The training sets hold from {percent(result.shares[0])} to "
        f"{percent(result.shares[-1])} of the subjects."
    )
    yield Chart("accuracy", "Accuracy as the training set grows", caption, _curves(result, ACCURACY_MEASURES))
    if set(result.criteria) == {DEFAULT}:
        return
    caption = f"Features with a coefficient other than zero, out of {len(result.names):,}."
    yield Chart(
        "size", "How many features are selected", caption, _curves(result, ("features", "features_sd"))
    )
    caption = (
        "Agreement between the draws' sets of features, 1 if they are identical. Dice's coefficient favours large "
        "sets, while Nogueira's is 0 by chance. Both rise with larger training sets partly because the draws overlap."
    )
    yield Chart(
        "stability", "Whether the same features are selected", caption, _curves(result, ("dice", "nogueira"))
    )


def _curves(result: StudyResult, measures: Sequence[str]) -> Figure:
    """Return two measures side by side, each with a line for every criterion."""
    styles: dict[int, dict[str, Any]] = {}
    for column in result.criteria_with(measures[0]):
        criterion = result.criteria[column]
        if criterion == DEFAULT:
            styles[column] = {"color": INK, "marker": "*"}
        else:
            styles[column] = kit.series(CRITERIA.index(criterion))
    key = [(title(result.criteria[column]), style) for column, style in styles.items()]
    figure, axes = kit.panels(2, key=key, height=2.8)
    for panel, measure in zip(axes, measures, strict=True):
        means = result.curves[measure]
        margin = 2 * result.curves.get(f"{measure}_se", np.zeros_like(means))
        lower = means - margin
        # A band stops at 1, the most that a share can be. Counts of features exceed 1, but have no band.
        upper = np.minimum(means + margin, np.maximum(means, 1))
        for column, style in styles.items():
            panel.plot(result.training_subjects, means[:, column], **style, linewidth=1.1, markersize=3.5)
            panel.fill_between(
                result.training_subjects,
                lower[:, column],
                upper[:, column],
                color=style["color"],
                alpha=0.1,
                linewidth=0,
            )
        panel.set(title=MEASURES[measure], xlabel="Subjects used for training", xlim=(0, result.subjects))
        panel.locator_params(axis="x", integer=True)
        if measure != "auc":
            panel.set_ylim(bottom=np.nanmin(means, initial=0))
        if measure == "error":
            kit.as_percent(panel.yaxis)
    return figure


def methods(result: StudyResult) -> str:
    """Return a paragraph for the methods section of a paper."""
    shares = joined([percent(share) for share in result.shares])
    if len(result.shares) > 4:
        shares = (
            f"{len(result.shares)} shares from {percent(result.shares[0])} to {percent(result.shares[-1])}"
        )
    parts = [
        f"Methods for detecting {result.positive} were compared on {result.samples:,} samples with {PROGRAM}. "
        f"Training sets holding {shares} of the subjects were each drawn {result.draws} times, stratified by class "
        "and keeping each subject's samples together. Every method was trained on the same draws, and its error "
        "and AUC were measured on the remaining samples."
    ]
    parts += reading_sentences(result.tubes)
    criteria = [criterion_name(name, result.lasso) for name in result.criteria if name != DEFAULT]
    if criteria:
        chosen_by = f"each of {joined(criteria)}" if len(criteria) > 1 else criteria[0]
        parts.append(features_sentence(len(result.names), result.kinds))
        parts.append(
            f"{lasso_sentence(result.lasso)} The penalty was chosen by {chosen_by}. The stability of the sets "
            f"selected from the {len(result.names):,} features was measured by their mean pairwise Dice "
            "coefficient and by the chance-corrected index of Nogueira et al. (2018)."
        )
    if DEFAULT in result.criteria:
        parts.append(f"The default method was {DEFAULT_METHOD}.")
        if not criteria or result.default_kinds != result.kinds:
            features = features_sentence(result.default_features, result.default_kinds)
            parts.append(f"For it, {lower_first(features)}")
    return " ".join(parts)
