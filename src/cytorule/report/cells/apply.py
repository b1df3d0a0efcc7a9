"""The figures and methods of `cells apply`."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from cytorule.cells.commands.apply.result import Applied, AppliedFile
from cytorule.cells.commands.apply.run import FILES_WITH_DOTS
from cytorule.numerics.mixtures.prevalence import Estimate
from cytorule.report import charts as kit
from cytorule.report.cells.apply_plots import over_training, score_counts
from cytorule.report.charts import BLUE, GREY, INK, ORANGE, Chart
from cytorule.report.wording import PROGRAM, excerpt, preparation, the_classes
from cytorule.wording import counted

TITLE = "A rule applied to files"

MOST_ROWS = 30
MOST_HISTOGRAMS = 9
MOST_DOT_PLOTS = 4
LIMIT = {**kit.dot(INK, "|"), "markersize": 9}

FORECAST = (
    "Clusters of the training cells were followed into each file, and saved training cells were moved with them "
    "and scored again, to forecast the yield and leak. Limits of blank, detection and quantification follow "
    "CLSI EP17, with at least 20 and 50 cells for the last two."
)
COMPARISON = "Each file was compared, channel by channel, with the closest mixture of the training classes."


def charts(result: Applied) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    model = result.model
    files, remark = _files_to_draw(result, MOST_DOT_PLOTS, with_dots=True)
    dots = {_title(file): file.dots for file in files if file.dots is not None}
    if dots and model.reference.cells is not None:
        yield over_training(model, dots, remark)
    files, remark = _files_to_draw(result, MOST_HISTOGRAMS)
    unwanted = {_title(file): file.before.share for file in files if file.before}
    yield score_counts(model, {_title(file): file.histogram for file in files}, remark, unwanted=unwanted)
    yield _shares(*_files_to_draw(result, MOST_ROWS))


def _files_to_draw(result: Applied, most: int, *, with_dots: bool = False) -> tuple[list[AppliedFile], str]:
    """Return at most `most` files, and a sentence for the caption if that leaves any out."""
    files = [file for file in result.files if not with_dots or (file.dots is not None and file.scored)]
    if len(result.files) <= most:
        return files, ""
    among = f" among the first {FILES_WITH_DOTS}" if with_dots and len(result.files) > FILES_WITH_DOTS else ""
    files = sorted(files, key=lambda file: not file.flags)[:most]
    return files, excerpt(len(files), len(result.files), f"files, any flagged ones{among} first")


def _title(file: AppliedFile) -> str:
    return f"⚠ {file.name}" if file.flags else file.name


def _shares(files: list[AppliedFile], remark: str) -> Chart:
    wanted_style, unwanted_style, after_style = kit.dot(BLUE), kit.dot(ORANGE), kit.dot(GREY, "s")
    key = [("Wanted cells", wanted_style)] if any(file.wanted_is_rare for file in files) else []
    if not all(file.wanted_is_rare for file in files):
        key.append(("Unwanted cells", unwanted_style))
    key += [("Limit of detection", LIMIT), ("Unwanted among kept", after_style)]
    names = [_title(file) for file in files]
    figure, (kept, rare) = kit.panels(2, key=key, names=names, height=3)
    shares = [file.kept / max(1, file.events) for file in files]
    kept.barh(range(len(files)), shares, 0.6, color=[GREY if file.flags else BLUE for file in files])
    kept.set(title="Kept", xlabel="Share of all events", xlim=(0, 1))
    kit.as_percent(kept.xaxis)
    for side, style in ((True, wanted_style), (False, unwanted_style)):
        _draw_estimates(
            rare, [file.rare if file.wanted_is_rare == side else None for file in files], -0.15, style
        )
    _draw_estimates(rare, [file.after for file in files], 0.15, after_style)
    limits = {
        row - 0.15: file.limits.detection
        for row, file in enumerate(files)
        if file.limits and file.limits.detection
    }
    rare.plot(list(limits.values()), list(limits), **LIMIT)
    rare.set(title="The rarer cells, and the sort", xlabel="Estimated share")
    kit.rare_shares(rare, "x", min([1e-4, *limits.values()]))
    caption = (
        "Lines are 95% intervals. A line without a point starts at 0%: such cells were not detected, but up "
        "to that share cannot be ruled out."
    )
    if any(file.flags for file in files):
        caption += " ⚠ marks a flagged file, whose estimates may be far off."
    return Chart("files", "What is kept, and what each file holds", caption + remark, figure)


def _draw_estimates(
    panel: Axes, estimates: list[Estimate | None], offset: float, style: dict[str, Any]
) -> None:
    """Draw each file's interval `offset` from its row, with a point where the cells were detected."""
    drawn = {row + offset: estimate for row, estimate in enumerate(estimates) if estimate is not None}
    lower = [estimate.lower for estimate in drawn.values()]
    upper = [estimate.upper for estimate in drawn.values()]
    panel.hlines(list(drawn), lower, upper, color=style["color"])
    detected = {height: estimate.share for height, estimate in drawn.items() if estimate.lower > 0}
    panel.plot(list(detected.values()), list(detected), **style)


def methods(result: Applied) -> str:
    """Return a paragraph for the methods section of a paper."""
    model = result.model
    discarded = [name for name in model.classes if name not in model.keep]
    flagged = sum(1 for file in result.files if file.flags)
    within = f" lay in the gate {model.parent.describe()} and" if model.parent else ""
    calibrated = " unchanged" if model.calibration is None else ", after calibration,"
    check = FORECAST if model.reference.cells is not None else COMPARISON
    return (
        f"A saved rule (method {model.method}), trained to keep {the_classes(model.keep)} and discard "
        f"{the_classes(discarded)}, was applied{calibrated} to "
        f"{counted(len(result.files), 'file')} with {PROGRAM}. {preparation([model.preprocessing])} An event was "
        f"kept if it{within} scored above {model.cutoff:.4g}; events with a missing or infinite value were not "
        "kept. Shares were estimated by the adjusted count, which corrects the share of events beyond a cut of the "
        "score by the rates of held-out training cells. The 95% intervals allow for counting error and for "
        f"differences between samples. {check} "
        f"This and other checks flagged {counted(flagged, 'file')}."
    )
