"""The figures and methods of `patients predict`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from cytorule.numerics import roc
from cytorule.patients.commands.predict.reasons import Reason
from cytorule.patients.commands.predict.result import Call, Prediction
from cytorule.patients.commands.predict.validation import Validation
from cytorule.patients.model import PatientModel
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, DOTTED, GREY, INK, Chart
from cytorule.report.patients.population_charts import sample_charts
from cytorule.report.patients.wording import reading_sentences
from cytorule.report.wording import PROGRAM, excerpt
from cytorule.wording import counted, joined

TITLE = "Calls for new samples"

MOST_EXPLAINED = 40  # calls whose reasons are drawn
PER_FIGURE = 20  # calls, which fill a printed page


def charts(result: Prediction) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    classes = result.model.classes
    colours = kit.class_colours(name != classes[-1] for name in classes)
    if result.validation and result.validation.scored_classes:
        yield _validation(result.validation, colours)
    if made := [call for call in result.calls if call.call]:
        yield _probabilities(result.model, made, colours)
    # Calls of the positive class come first, then flagged ones, and then the more probable.
    made.sort(key=lambda call: (call.call != classes[-1], not call.flags, -(call.probability or 0)))
    yield from sample_charts(result.model, made, colours)
    explained = [call for call in made if call.reasons]
    for start in range(0, min(len(explained), MOST_EXPLAINED), PER_FIGURE):
        yield _reasons(classes, explained, start, colours)


def _validation(validation: Validation, colours: Sequence[str]) -> Chart:
    scored, classes = validation.scored_classes, validation.model.classes
    key = [(f"{kit.short(classes[k])} against the rest", {"color": colours[k]}) for k in scored]
    figure, (curves, bands) = kit.panels(2, key=key if len(classes) > 2 else ())
    for index in scored:
        is_member, is_called = validation.truth == index, validation.calls == index
        curve = roc.roc_curve(validation.ranking(index), is_member).thinned()
        curves.plot(curve.false_positive, curve.true_positive, color=colours[index])
        curves.plot(is_called[~is_member].mean(), is_called[is_member].mean(), **kit.dot(INK), zorder=3)
    curves.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    for band in validation.calibration():
        size = 10 + 160 * band.samples / validation.subjects
        bands.scatter(band.mean_probability, band.share_true, s=size, c=BLUE, zorder=3, clip_on=False)
    bands.set(title="Calibration", xlabel="Stated probability", ylabel="Share that was true")
    for panel in (curves, bands):
        panel.plot([0, 1], [0, 1], **DOTTED)
        panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        kit.as_percent(panel.xaxis)
        kit.as_percent(panel.yaxis)
    caption = (
        "Subjects with a label and a call. Left: the black point is where the calls are made. Right: honest "
        "probabilities lie near the diagonal; larger points hold more subjects."
    )
    return Chart("validation", "How the calls compare with the labels", caption, figure)


def _probabilities(model: PatientModel, calls: Sequence[Call], colours: Sequence[str]) -> Chart:
    cutoff = model.decision.cutoff
    by_highest_probability = len(model.classes) > 2 and cutoff is None
    key = []
    if any(call.flags for call in calls):
        key.append(("Flagged", kit.dot(INK, "x")))
    if cutoff is not None:
        key.append(("Cutoff", DASHED))
    figure, (panel,) = kit.panels(key=key, names=[f"Called {name}" for name in model.classes], height=4)
    for row, (name, shade) in enumerate(zip(model.classes, colours, strict=True)):
        shown = name if by_highest_probability else model.positive
        called = [call for call in calls if call.call == name]
        unflagged = [call.probabilities[shown] for call in called if not call.flags]
        flagged = [call.probabilities[shown] for call in called if call.flags]
        kit.draw_swarm(panel, np.array(unflagged), row, kit.dot(shade, "o"))
        kit.draw_swarm(panel, np.array(flagged), row, kit.dot(shade, "x"))
    if cutoff is not None:
        panel.axvline(cutoff, **DASHED)
    whose = "the class called" if by_highest_probability else kit.short(model.positive)
    panel.set(xlim=(-0.02, 1.02), xlabel=f"Probability of {whose}")
    caption = "Each point is a sample. Samples whose call was withheld have no probability and are not drawn."
    return Chart("probabilities", "How clear the calls are", caption, figure)


def _reasons(classes: Sequence[str], explained: Sequence[Call], start: int, colours: Sequence[str]) -> Chart:
    """Return the figure for the calls from `start` on, with a panel for each rank of reason."""
    calls = explained[start : start + PER_FIGURE]
    key = [(f"{name} in training", {"color": c, "lw": 4}) for name, c in zip(classes, colours, strict=True)]
    names = [_title(call) for call in calls]
    count = max(len(call.reasons) for call in calls)
    figure, axes = kit.panels(count, key=[*key, ("This sample", kit.dot(INK, "D"))], names=names, height=4.6)
    for rank, panel in enumerate(axes):
        by_row = {row: call.reasons[rank] for row, call in enumerate(calls) if rank < len(call.reasons)}
        _draw_reasons(panel, by_row, colours)
        panel.set(title=f"Reason {rank + 1}", xticks=[], xlim=(-0.04, 1.04))
        panel.grid(False)
        panel.spines[:].set_visible(False)
    caption = (
        "The features that did most for each call. Bars run from the lowest to the highest training sample of "
        "each class, with a gap at the median; every feature has its own scale."
    )
    caption += excerpt(len(calls), len(explained), f"calls, those of {classes[-1]} first")
    if start:
        return Chart(
            f"reasons_{start // PER_FIGURE + 1}", "Why each call was made, continued", caption, figure
        )
    return Chart("reasons", "Why each call was made", caption, figure)


def _title(call: Call) -> str:
    title = f"{kit.short(call.sample, 20)}: {call.call}"
    return f"⚠ {title}" if call.flags else title


def _draw_reasons(panel: Axes, reasons: dict[int, Reason], colours: Sequence[str]) -> None:
    """Draw each row's value over the classes' ranges, on a scale from 0 to 1 that just holds them all."""
    for row, reason in reasons.items():
        name = kit.short(reason.meaning if reason.ranges else reason.marker, 32)
        panel.text(0, row - 0.16, f"{name} = {reason.shown(reason.value)}", size=7.5, color=GREY)
    reasons = {row: reason for row, reason in reasons.items() if reason.ranges}  # unusual cells have none
    if not reasons:
        return
    rows = np.array(list(reasons))
    # Rows by classes by (lowest, median, highest).
    ranges = np.array([list(reason.ranges.values()) for reason in reasons.values()])
    values = np.array([reason.value for reason in reasons.values()])
    low = np.minimum(ranges.min(axis=(1, 2)), values)
    span = np.maximum(np.maximum(ranges.max(axis=(1, 2)), values) - low, 1e-300)
    for k, shade in enumerate(colours):
        least, median, most = (ranges[:, k].T - low) / span
        # The classes' bars share a band just under the row's text.
        y = rows + 0.36 * (k + 0.5) / len(colours) - 0.06
        panel.hlines(y, least - 0.008, most + 0.008, color=shade, linewidth=9 / len(colours))
        panel.plot(median, y, "|", color="white", markersize=9 / len(colours))
    panel.plot((values - low) / span, rows + 0.12, **kit.dot(INK, "D"), markeredgecolor="white", markersize=7)


def methods(result: Prediction) -> str:
    """Return a paragraph for the methods section of a paper."""
    model, cutoff = result.model, result.model.decision.cutoff
    preparation = "".join(f"{sentence} " for sentence in reading_sentences(model.tubes))
    withheld = sum(1 for call in result.calls if call.call is None)
    if model.tubes:
        causes = "a missing or unreadable tube, a missing marker, a dead or saturated channel, too few events"
    else:
        causes = "a missing value, a standard deviation next to zero"
    if cutoff is None:
        rule = "Each sample was given the class with the greatest probability, weighted by any stated costs."
    else:
        rule = f"A sample was called {model.positive} from a probability of {cutoff:.3g}."
    if any(not group.shift.is_small for group in result.groups):
        causes += ", a shift of the whole cohort that could explain the call,"
    applied = "unchanged"
    if model.site:
        applied = f"after calibration on {counted(model.site.subjects, 'local subject')}"
    checked = ""
    if result.validation:
        checked = (
            " Calls were compared with the labels by subject, with 95% intervals by the methods of Clopper and "
            "Pearson for shares and of Newcombe for the AUC, taking both classes to be as large as the smaller."
        )
    return (
        f"A saved classifier of {joined(model.classes)} (method {model.method}) was applied {applied} to "
        f"{counted(len(result.calls), 'sample')} with {PROGRAM}. "
        f"{preparation}Probabilities assume that "
        f"{100 * model.decision.priors[-1]:.3g}% of samples are {model.positive}. {rule} Calls were withheld for "
        f"{causes} or values far outside the training samples' "
        f"({counted(withheld, 'sample')}), and other samples unlike every "
        "training class were flagged. The reasons for a call are the population and the markers that moved its "
        f"score furthest towards that call from a sample half-way between the classes.{checked}"
    )
