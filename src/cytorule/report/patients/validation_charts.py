"""The figures of `patients fit` that show how well the classifier does."""

import numpy as np
from matplotlib.axes import Axes

from cytorule.numerics import roc
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.panel import Panel
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DOTTED, GREY, INK, ORANGE, RINGED, Chart
from cytorule.wording import counted

CLASSES_IN_KEY = 9
MOST_MARKERS_ON_LINEAR_AXIS = 15
LEAST_SPAN = 0.05  # of an axis of AUCs or errors, so that a trifling difference does not look like a cliff


def performance(held_out: HeldOut, tested: HeldOut, test: PermutationTest, colours: list[str]) -> Chart:
    """Return the ROC curves, the calibration and the permutation test, side by side."""
    classes = held_out.labels.classes
    key = []
    if len(classes) > 2:
        for name, colour in zip(classes[:CLASSES_IN_KEY], colours, strict=False):
            key.append((f"{kit.short(name)} against the rest", {"color": colour}))
    figure, (roc_axes, calibration_axes, chance_axes) = kit.panels(3, key=key)
    _draw_roc(roc_axes, held_out, colours)
    _draw_calibration(calibration_axes, held_out)
    for axes in (roc_axes, calibration_axes):
        axes.plot([0, 1], [0, 1], **DOTTED)
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        kit.as_percent(axes.xaxis)
        kit.as_percent(axes.yaxis)
    _draw_shuffles(chance_axes, tested.adjusted_auc.value, test)
    caption = (
        "Every sample was scored by models that never saw its subject. Left: the black point is where the calls "
        "are made. Middle: honest probabilities lie near the diagonal; larger points hold more samples. Right: "
        "the AUC with the true labels (line) beside those with shuffled labels."
    )
    if held_out.strata.any() or held_out.labels.design.covariate_columns:
        caption += " The ROC curve compares any two samples; the test compares only those alike in the study's design."
    return Chart("performance", "How well it does on held-out subjects", caption, figure)


def _draw_roc(axes: Axes, held_out: HeldOut, colours: list[str]) -> None:
    for index in held_out.labels.scored_classes:
        is_member, is_called = held_out.truth == index, held_out.calls == index
        curve = roc.roc_curve(held_out.scores[:, index], is_member).thinned()
        axes.plot(curve.false_positive, curve.true_positive, color=colours[index])
        axes.plot(is_called[~is_member].mean(), is_called[is_member].mean(), **kit.dot(INK), zorder=3)
    axes.set(
        title=f"ROC, AUC {held_out.unstratified_auc.value:.3f}",
        xlabel="1 − specificity",
        ylabel="Sensitivity",
    )


def _draw_calibration(axes: Axes, held_out: HeldOut) -> None:
    bands = held_out.calibration()
    stated = [band.mean_probability for band in bands]
    came_true = [band.share_true for band in bands]
    counts = np.array([band.samples for band in bands])
    axes.plot(stated, came_true, color=BLUE, linewidth=1)
    axes.scatter(stated, came_true, s=10 + 160 * counts / counts.sum(), c=BLUE, zorder=3, clip_on=False)
    axes.set(title="Calibration", xlabel="Stated probability", ylabel="Share that was true")


def _draw_shuffles(axes: Axes, auc: float, test: PermutationTest) -> None:
    counts, edges = np.histogram(test.null_aucs, bins=20, range=(0, 1))
    kit.draw_histogram(axes, counts.astype(float), edges, GREY)
    axes.axvline(auc, color=ORANGE)
    axes.set(title=f"Chance, {test}", xlabel="AUC", ylabel="Shuffles", ylim=(0, None))
    kit.as_counts(axes.yaxis)


def samples(held_out: HeldOut, colours: list[str]) -> Chart:
    """Return each sample's held-out probability, with a row for each class."""
    classes, class_of = held_out.labels.classes, held_out.labels.class_of
    if len(classes) == 2:
        probabilities, of_what = held_out.probabilities[:, 1], kit.short(classes[1])
    else:
        probabilities = held_out.probabilities[np.arange(len(class_of)), class_of]
        of_what = "the sample's own class"
    wrong = held_out.share_called_wrongly >= 0.5
    key = [
        ("Called rightly", kit.dot(GREY)),
        ("Called wrongly in half the repeats or more", kit.dot(GREY, "x")),
    ]
    names = [f"{kit.short(name, 28)} ({np.sum(class_of == row):,})" for row, name in enumerate(classes)]
    figure, (axes,) = kit.panels(key=key, names=names, height=4)
    for row, colour in enumerate(colours):
        kit.draw_swarm(axes, probabilities[(class_of == row) & ~wrong], row, kit.dot(colour))
        kit.draw_swarm(axes, probabilities[(class_of == row) & wrong], row, kit.dot(colour, "x"))
    axes.set(xlim=(-0.02, 1.02), xlabel=f"Held-out probability of {of_what}")
    caption = (
        "Each point is a sample, in the row of its label. Probabilities are averaged over the repeats, and are "
        "for this study's own mix of classes."
    )
    return Chart("probabilities", "Each sample, held out", caption, figure)


def smaller_panels(panel: Panel) -> Chart:
    """Return the held-out figures against the number of markers that are left."""
    curves = {"AUC": [step.auc for step in panel.steps], **panel.rates}
    sizes = np.array([step.markers for step in panel.steps])
    chosen = panel.steps[panel.chosen]
    # Markers are dropped from the best set of tubes and not from the last, so the two passes get a line each.
    tube_steps = _steps_that_drop_tubes(panel)
    tube_style, marker_style = kit.series(2), kit.series(0)
    key = [("Markers dropped", marker_style), ("Smallest supported", RINGED)]
    if tube_steps > 0:
        key.insert(0, ("Whole tubes dropped", tube_style))
    figure, all_axes = kit.panels(len(curves), key=key, height=2)
    for axes, (title, values) in zip(all_axes, curves.items(), strict=True):
        axes.axhline(values[0], **DOTTED)
        axes.plot(sizes[:tube_steps], values[:tube_steps], **tube_style)
        axes.plot(sizes[tube_steps:], values[tube_steps:], **marker_style)
        axes.plot(chosen.markers, values[panel.chosen], **RINGED)
        axes.set(title=kit.short(title, 26), xlabel="Markers left")
        low, high = axes.get_ylim()
        margin = max(0, LEAST_SPAN - (high - low))
        axes.set_ylim(max(low - margin, -0.005), min(high + margin, 1.005))
        kit.as_counts(axes.xaxis)
        if sizes[0] > MOST_MARKERS_ON_LINEAR_AXIS:
            round_numbers = [digit * 10**power for power in range(5) for digit in (1, 2, 5)]
            ticks = [number for number in round_numbers if number <= sizes[0]]
            axes.set_xscale("log", subs=[])
            axes.set_xticks(ticks, map(str, ticks))
        if title != "AUC":
            kit.as_percent(axes.yaxis)
    caption = (
        "Held-out figures; the dotted line is the whole panel's. A marker counts once in each tube. The ringed "
        f"panel has {counted(chosen.markers, 'marker')} in {counted(chosen.tubes, 'tube')}. It is the smallest "
        f"that a confidence bound keeps {panel.tolerance}; a smaller one may look as good by luck."
    )
    return Chart("panel", "How small the panel can be", caption, figure)


def _steps_that_drop_tubes(panel: Panel) -> int:
    """Return how many of the first steps each lose one more tube, counting the whole panel if any does."""
    count = 1
    while count < len(panel.steps) and panel.steps[count].tubes == panel.steps[0].tubes - count:
        count += 1
    return count if count > 1 else 0
