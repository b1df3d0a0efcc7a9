"""The figures and methods of `cells apply`."""

from collections.abc import Iterator

import numpy as np

from cytorule.cells.commands.apply.result import Applied, AppliedFile
from cytorule.cells.model import CellModel
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, GREY, INK, ORANGE, Chart
from cytorule.report.dots import class_key
from cytorule.report.wording import PROGRAM, counted, excerpt, preparation, the_classes

MOST_ROWS = 30
MOST_HISTOGRAMS = 8


def charts(result: Applied) -> Iterator[Chart]:
    yield _shares(*_first(result, MOST_ROWS))
    yield _scores(result.model, *_first(result, MOST_HISTOGRAMS))


def _first(result: Applied, most: int) -> tuple[list[AppliedFile], str]:
    if len(result.files) <= most:
        return list(result.files), ""
    files = sorted(result.files, key=lambda file: not file.flags)[:most]
    return files, excerpt(most, len(result.files), "files, any flagged ones first")


def _shares(files: list[AppliedFile], remark: str) -> Chart:
    key = [("Before the sort", kit.dot(ORANGE)), ("After", kit.dot(BLUE, "s"))]
    names = [f"{'⚠ ' * bool(file.flags)}{file.name}" for file in files]
    figure, (kept, unwanted) = kit.panels(2, key=key, names=names, height=3)
    shares = [file.kept / max(1, file.events) for file in files]
    kept.barh(range(len(files)), shares, 0.6, color=[GREY if file.flags else BLUE for file in files])
    kept.set(title="Kept", xlabel="Share of all events", xlim=(0, 1))
    kit.as_percent(kept.xaxis)
    for (_, style), side, shift in zip(key, ("before", "after"), (-0.15, 0.15), strict=True):
        found = [(row + shift, getattr(file, side)) for row, file in enumerate(files) if getattr(file, side)]
        rows, share, lower, upper = np.reshape([(y, e.share, e.lower, e.upper) for y, e in found], (-1, 4)).T
        unwanted.hlines(rows, lower, upper, color=style["color"])
        unwanted.plot(share[lower > 0], rows[lower > 0], **style)
    unwanted.set(title="Unwanted cells", xlabel="Estimated share")
    kit.rare_shares(unwanted, "x")
    caption = (
        "Lines are 95% intervals. A line without a point starts at 0%: unwanted cells were not detected, but up "
        "to that share cannot be ruled out."
    )
    if any(file.flags for file in files):
        caption += " ⚠ marks a flagged file, whose estimates may be far off."
    return Chart("files", "What is kept, and what is left to purge", caption + remark, figure)


def _scores(model: CellModel, files: list[AppliedFile], remark: str) -> Chart:
    known = model.reference
    key = [*class_key(model.classes, model.wanted), ("Cutoff", DASHED)]
    figure, axes = kit.panels(1 + len(files), key=key, height=1.4)
    step = known.edges[1] - known.edges[0]
    edges = np.concatenate([[known.edges[0] - step], known.edges, [known.edges[-1] + step]])
    for counts, shade in zip(known.counts, kit.class_colours(model.wanted), strict=True):
        kit.draw_histogram(axes[0], counts / max(1, counts.max()), edges, shade)
    axes[0].set_title("Training classes, held out")
    for panel, file in zip(axes[1:], files, strict=True):
        kit.draw_histogram(panel, file.histogram / max(1, file.histogram.max()), edges, INK)
        panel.set_title(kit.short(f"{'⚠ ' * bool(file.flags)}{file.name}", 26))
    for panel in axes:
        panel.axvline(model.cutoff, **DASHED)
        panel.set(xlabel="Score", yticks=[], ylim=(0, 1.05))
    caption = (
        "Events to the right of the cutoff are kept. A file's peaks should lie where the training classes' do. "
        "Each histogram is scaled to its mode, and its end bins hold all scores beyond them."
    )
    return Chart("scores", "Scores beside those of training", caption + remark, figure)


def methods(result: Applied) -> str:
    model = result.model
    within = f" lay in the gate {model.parent.describe()} and" if model.parent else ""
    return (
        f"A saved rule (method {model.method}), trained to keep {the_classes(model.keep)} and discard "
        f"{the_classes([name for name in model.classes if name not in model.keep])}, was applied unchanged to "
        f"{counted(len(result.files), 'file')} with {PROGRAM}. {preparation([model.preprocessing])} An event was "
        f"kept if it{within} scored above {model.cutoff:.4g}; events with a missing or infinite value were not "
        "kept. The share of unwanted cells before and after the sort was estimated by the adjusted count, which "
        "corrects the share of events above a fixed cutoff by the rule's error rates on held-out training cells, "
        "with 95% intervals built from exact binomial limits. The estimates assume that each class looks as it "
        "did in training, so each file was compared, channel by channel, with the closest mixture of the "
        f"training classes; {sum(bool(file.flags) for file in result.files):,} of {len(result.files):,} were "
        "flagged by this or another check."
    )
