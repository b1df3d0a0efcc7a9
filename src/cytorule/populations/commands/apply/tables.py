"""The tables of `populations apply`."""

from collections.abc import Sequence

import numpy as np

from cytorule.populations.commands.apply.gating import GatedCounts
from cytorule.populations.model import PopulationModel
from cytorule.populations.numbering import Numbering
from cytorule.result import Table
from cytorule.wording import listing, percent

MOST_REVIEWED = 5  # samples that get dot plots, and are listed unless more are flagged
NOTABLE_SHIFT = 0.5  # in a population's standard deviations. The eye hardly sees less on a dot plot.


def moved_channels(model: PopulationModel, sample: GatedCounts) -> str:
    """Return the channels that were corrected most, with the shifts that were undone."""
    undone = sample.shifts * sample.fractions
    moved = [each for each in np.argsort(-undone, kind="stable") if undone[each] >= NOTABLE_SHIFT]
    return listing((f"{model.preprocessing.names[each]} ({undone[each]:.1f})" for each in moved), 3)


def least_clear(model: PopulationModel, sample: GatedCounts) -> str | None:
    hierarchy = model.gater.hierarchy
    clarity = np.where(hierarchy.scored, np.nan_to_num(sample.clarity.by_population, nan=1), 1)
    return hierarchy.titles[clarity.argmin()] if clarity.min() < 1 else None


def review(model: PopulationModel, worst_first: Sequence[GatedCounts]) -> Table:
    rows = [
        [
            each.name,
            each.clarity.score,
            least_clear(model, each),
            each.unassigned / max(each.events, 1),
            moved_channels(model, each),
            "yes" if each.is_flagged else "",
        ]
        for rank, each in enumerate(worst_first)
        if rank < MOST_REVIEWED or each.is_flagged
    ]
    return Table(
        "review",
        "Samples to check, worst first",
        ["Sample", "Clarity", "Least clear", "Unassigned", "Shifts undone (SD)", "Flagged"],
        rows,
        {"Clarity": "{:.2f}".format, "Unassigned": percent},
        note="Clarity is low where cells crowd the edges of populations. It ranks samples, but is not an accuracy.",
        brief=True,
    )


def overview(model: PopulationModel, samples: Sequence[GatedCounts]) -> Table:
    rows = []
    for number, title in enumerate(model.gater.hierarchy.outline):
        found = [sample.frequencies.populations[number] for sample in samples]
        shares = [each.of_parent for each in found if each.of_parent is not None]
        spread = np.quantile(shares, [0.5, 0, 1]).tolist() if shares else [None] * 3
        rows.append([title, sum(each.events for each in found), *spread])
    headings = ["Population", "Events", "Of parent", "Lowest", "Highest"]
    width = 3 if len(samples) == 1 else len(headings)
    return Table(
        "populations",
        "Populations",
        headings[:width],
        [row[:width] for row in rows],
        dict.fromkeys(headings[2:], percent),
        note=""
        if len(samples) == 1
        else "Shares of the parent: the median over the samples, and their range.",
        brief=True,
    )


def corrected(model: PopulationModel, samples: Sequence[GatedCounts]) -> Table:
    rows = [
        [sample.name, counted.name, counted.of_all, estimate.share, estimate.lower, estimate.upper]
        for sample in samples
        if sample.corrected is not None
        for counted, estimate in zip(sample.frequencies.populations, sample.corrected, strict=True)
    ]
    headings = ["Sample", "Class", "As counted", "Corrected", "Lower", "Upper"]
    note = (
        "Shares of the named cells, with 95% intervals. They hold if each class looks as it did in training"
    )
    if model.confusion is not None and model.confusion.has_replicates:
        note += ", give or take the differences among the training samples."
    else:
        note += ". A class had only one training sample, so they leave out how samples differ, and may be too narrow."
    return Table(
        "corrected",
        "Shares corrected for confusion",
        headings,
        rows,
        dict.fromkeys(headings[2:], percent),
        note=note,
        brief=len(samples) <= MOST_REVIEWED,
    )


def counts(model: PopulationModel, samples: Sequence[GatedCounts]) -> Table:
    rows = [
        [sample.name, title, each.events, each.of_parent, each.of_all]
        for sample in samples
        for title, each in zip(model.gater.hierarchy.titles, sample.frequencies.populations, strict=True)
    ]
    return Table(
        "counts",
        "Counts",
        ["Sample", "Population", "Events", "Of parent", "Of all"],
        rows,
        {"Of parent": percent, "Of all": percent},
        note="frequencies.csv has these with a row for each sample, and the median intensities too.",
    )


def numbers(model: PopulationModel) -> Table:
    numbering = Numbering.of(model.gater.hierarchy)
    names = [numbering.words[0], *model.tree.paths, numbering.words[-1]]
    channels = ["any", *(numbering.headings[column] for column in numbering.columns), "any"]
    return Table(
        "numbers",
        "The populations' numbers in FCS copies",
        ["Number", "Population", "Channel"],
        [[number, *pair] for number, pair in enumerate(zip(names, channels, strict=True))],
        note="An event has the number of its deepest population. Populations that overlap are in different channels.",
    )
