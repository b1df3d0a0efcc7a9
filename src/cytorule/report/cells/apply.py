"""The figures and methods of `cells apply`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cytorule.cells.commands.apply.result import Applied, AppliedFile
from cytorule.cells.model import CellModel
from cytorule.numerics.prevalence import Estimate
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, GREY, INK, ORANGE, Chart
from cytorule.report.dots import class_key
from cytorule.report.wording import PROGRAM, excerpt, preparation, the_classes
from cytorule.wording import counted

TITLE = "A rule applied to files"

MOST_ROWS = 30
MOST_HISTOGRAMS = 8


def charts(result: Applied) -> Iterator[Chart]:
    """Yield the report's figures in order."""
    files, remark = _files_to_draw(result, MOST_ROWS)
    yield _shares(files, remark)
    files, remark = _files_to_draw(result, MOST_HISTOGRAMS)
    yield _scores(result.model, files, remark)


def _files_to_draw(result: Applied, most: int) -> tuple[list[AppliedFile], str]:
    """Return at most `most` files, and a sentence for the caption if that leaves any out."""
    if len(result.files) <= most:
        return list(result.files), ""
    files = sorted(result.files, key=lambda file: not file.flags)[:most]
    return files, excerpt(most, len(result.files), "files, any flagged ones first")


def _title(file: AppliedFile) -> str:
    return f"⚠ {file.name}" if file.flags else file.name


def _shares(files: list[AppliedFile], remark: str) -> Chart:
    before_style, after_style = kit.dot(ORANGE), kit.dot(BLUE, "s")
    key = [("Before the sort", before_style), ("After", after_style)]
    names = [_title(file) for file in files]
    figure, (kept, unwanted) = kit.panels(2, key=key, names=names, height=3)
    shares = [file.kept / max(1, file.events) for file in files]
    kept.barh(range(len(files)), shares, 0.6, color=[GREY if file.flags else BLUE for file in files])
    kept.set(title="Kept", xlabel="Share of all events", xlim=(0, 1))
    kit.as_percent(kept.xaxis)
    _draw_estimates(unwanted, [file.before for file in files], -0.15, before_style)
    _draw_estimates(unwanted, [file.after for file in files], 0.15, after_style)
    unwanted.set(title="Unwanted cells", xlabel="Estimated share")
    kit.rare_shares(unwanted, "x")
    caption = (
        "Lines are 95% intervals. A line without a point starts at 0%: unwanted cells were not detected, but up "
        "to that share cannot be ruled out."
    )
    if any(file.flags for file in files):
        caption += " ⚠ marks a flagged file, whose estimates may be far off."
    return Chart("files", "What is kept, and what is left to purge", caption + remark, figure)


def _draw_estimates(
    panel: Axes, estimates: list[Estimate | None], offset: float, style: dict[str, Any]
) -> None:
    """Draw each file's interval `offset` from its row, with a point where unwanted cells were detected."""
    drawn = {row + offset: estimate for row, estimate in enumerate(estimates) if estimate is not None}
    lower = [estimate.lower for estimate in drawn.values()]
    upper = [estimate.upper for estimate in drawn.values()]
    panel.hlines(list(drawn), lower, upper, color=style["color"])
    detected = {height: estimate.share for height, estimate in drawn.items() if estimate.lower > 0}
    panel.plot(list(detected.values()), list(detected), **style)


def _scores(model: CellModel, files: list[AppliedFile], remark: str) -> Chart:
    reference = model.reference
    key = [*class_key(model.classes, model.wanted), ("Cutoff", DASHED)]
    figure, axes = kit.panels(1 + len(files), key=key, height=1.4)
    # The open bin at either end is drawn as wide as the others.
    step = reference.edges[1] - reference.edges[0]
    edges = np.concatenate([[reference.edges[0] - step], reference.edges, [reference.edges[-1] + step]])
    for counts, shade in zip(reference.counts, kit.class_colours(model.wanted), strict=True):
        kit.draw_histogram(axes[0], counts / max(1, counts.max()), edges, shade)
    axes[0].set_title("Training classes, held out")
    for panel, file in zip(axes[1:], files, strict=True):
        kit.draw_histogram(panel, file.histogram / max(1, file.histogram.max()), edges, INK)
        panel.set_title(kit.short(_title(file), 26))
    for panel in axes:
        panel.axvline(model.cutoff, **DASHED)
        panel.set(xlabel="Score", yticks=[], ylim=(0, 1.05))
    caption = (
        "Events to the right of the cutoff are kept. A file's peaks should lie where the training classes' do. "
        "Each histogram is scaled to its mode, and its end bins hold all scores beyond them."
    )
    return Chart("scores", "Scores beside those of training", caption + remark, figure)


def methods(result: Applied) -> str:
    """Return a paragraph for the methods section of a paper."""
    model = result.model
    discarded = [name for name in model.classes if name not in model.keep]
    flagged = sum(1 for file in result.files if file.flags)
    within = f" lay in the gate {model.parent.describe()} and" if model.parent else ""
    return (
        f"A saved rule (method {model.method}), trained to keep {the_classes(model.keep)} and discard "
        f"{the_classes(discarded)}, was applied unchanged to "
        f"{counted(len(result.files), 'file')} with {PROGRAM}. {preparation([model.preprocessing])} An event was "
        f"kept if it{within} scored above {model.cutoff:.4g}; events with a missing or infinite value were not "
        "kept. The share of unwanted cells before and after the sort was estimated by the adjusted count, which "
        "corrects the share of events above a fixed cutoff by the rule's error rates on held-out training cells, "
        "with 95% intervals built from exact binomial limits. The estimates assume that each class looks as it "
        "did in training, so each file was compared, channel by channel, with the closest mixture of the "
        f"training classes; {flagged:,} of {len(result.files):,} were "
        "flagged by this or another check."
    )
