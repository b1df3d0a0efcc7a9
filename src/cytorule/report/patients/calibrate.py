"""The figures and methods of `patients calibrate`."""

from collections.abc import Iterator

import numpy as np

from cytorule.patients.commands.calibrate.result import PatientCalibration
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, GREY, Chart
from cytorule.report.wording import PROGRAM, excerpt
from cytorule.wording import counted

TITLE = "A classifier calibrated for a site"

MOST_DRAWN = 25  # rows of one figure


def charts(result: PatientCalibration) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    yield _probabilities(result)
    if shifts := result.shifts():
        yield _shifts(shifts)


def _probabilities(result: PatientCalibration) -> Chart:
    model, expected = result.model, result.local.expected[:MOST_DRAWN]
    rows = np.arange(len(expected))
    before, after = (
        model.decision.probabilities(scores)[rows, expected]
        for scores in (result.scores_before, result.scores)
    )
    names = [
        f"{kit.short(name, 20)}: {model.classes[k]}"
        for name, k in zip(result.samples, expected, strict=False)
    ]
    key = [("Before", kit.dot(GREY, "x")), ("Calibrated", kit.dot(BLUE))]
    figure, (panel,) = kit.panels(key=key, names=names)
    panel.hlines(rows, before, after, color=GREY, linewidth=0.8)
    panel.plot(before, rows, **kit.dot(GREY, "x"))
    panel.plot(after, rows, **kit.dot(BLUE))
    panel.set(xlim=(-0.02, 1.02), xlabel=f"Probability of the sample's {result.local.expected_title}")
    caption = "These samples set the calibration, so new ones may do less well."
    caption += excerpt(len(rows), len(result.samples), "samples")
    return Chart("probabilities", "The local samples, before and after", caption, figure)


def _shifts(shifts: dict[str, float]) -> Chart:
    names = list(shifts)[:MOST_DRAWN]
    figure, (panel,) = kit.panels(names=names)
    panel.barh(range(len(names)), [shifts[name] for name in names], height=0.6, color=BLUE)
    panel.axvline(0, **DASHED)
    panel.set(xlabel="Difference from training, in SDs between subjects")
    caption = "Differences of over three standard errors, before the calibration."
    return Chart(
        "shifts", "How this site differs", caption + excerpt(len(names), len(shifts), "differences"), figure
    )


def methods(result: PatientCalibration) -> str:
    """Return a paragraph for the methods section of a paper."""
    against = (
        "their own runs at the training site"
        if result.local.at_home
        else "the training subjects of their class"
    )
    if result.model.tubes:
        bright = (
            " The median of the bright cells was matched too, and could move those cells apart from the rest."
        )
        steps = (
            "Each channel was corrected by the gain and shift that best matched its 10th, 50th and 90th percentiles, "
            f"where these improved the match beyond chance.{bright if result.has_bright_level else ''} One of "
            "these levels could be passed over, since it may reflect a population's share. The features were measured "
            "again, and shifted by"
        )
    else:
        steps = "Each feature was shifted or rescaled by"
    left_out = ""
    if result.misfits:
        left_out = (
            f" A calibration on the others contradicted the {result.local.expected_title} for "
            f"{counted(len(result.misfits), 'further subject')}, left out for that reason."
        )
    return (
        f"A saved classifier was calibrated with {PROGRAM}, by comparing "
        f"{counted(result.local.subjects, 'local subject')} with {against}. {steps} the mean difference, shrunk "
        f"towards zero where chance could explain it.{left_out} The classifier's weights and cutoff were not changed."
    )
