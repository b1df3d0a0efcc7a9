"""Find the columns of numbers that may be no measurement of cells, by comparing them with the rest of their table.

A clinical spreadsheet is often pasted beside the cytometry. A classifier that can read a survival time, under
whatever heading, will seem to predict relapse.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.column_kinds import (
    has_a_word,
    heading_words,
    names_a_protein,
    names_a_statistic,
    names_an_outcome,
    names_cells,
)

USUAL = 0.75  # what this share of the columns have in common is the table's habit
SMALLEST_FAMILY = 3  # headings of one form, such as pop1, pop2 and pop3, which a program wrote
# A column's link with the label is clear if n R² is beyond this, which for two classes is p < 0.01.
CLEAR_LINK = 6.6


def doubtful_columns(values: Mapping[str, Floats], labels: Sequence[str]) -> dict[str, str]:
    """Return the columns that stand apart from the others, each with the reason as a clause."""
    names = [name for name, own in values.items() if np.nanmin(own) < np.nanmax(own)]
    if len(names) <= SMALLEST_FAMILY:
        return {}
    in_family = _in_a_family(names)
    patterned = {name for name in names if name in in_family or names_a_statistic(name)}
    of_cells = {name for name in names if names_cells(name)}
    whole = {name for name in names if not np.nansum(values[name] % 1)}
    timed = {name for name in names if names_an_outcome(name) and "|" not in name}
    measured = patterned | of_cells
    if sum(map(names_a_statistic, names)) < USUAL * len(names):  # or else a bare name would stand apart
        measured |= {name for name in names if names_a_protein(name)}
    symbols = {name for name in names if not has_a_word(name)}
    if len(measured) <= len(names) / 2 and len(symbols) >= USUAL * len(names):
        measured |= symbols  # of genes, say, which no list could hold
    unexplained = [name for name in names if name not in measured]

    found = {}
    if len(unexplained) < len(names) / 2 and unexplained:
        links = {name: _link(values[name], labels) for name in names}
        strongest = max(links[name] for name in measured)
        for name in unexplained:
            if links[name] > max(strongest, CLEAR_LINK):
                found[name] = "is no known marker, and follows the label more closely than any column that is"
    if len(patterned) >= USUAL * len(names):
        found |= dict.fromkeys(unexplained, "is not headed like the measurements")
    if len(whole) <= (1 - USUAL) * len(names):
        found |= dict.fromkeys(
            whole - of_cells - in_family, "holds only whole numbers, unlike the measurements"
        )
    if len(timed) <= (1 - USUAL) * len(names):
        found |= dict.fromkeys(timed - in_family, "speaks of a time or an outcome")
    return {name: found[name] for name in sorted(found)}


def _in_a_family(names: Sequence[str]) -> set[str]:
    """Return the headings that share their first or last word with several others, numbers aside."""
    ends = {}
    for name in names:
        parts = re.sub(r"\d+", "#", heading_words(name)).split() or [""]
        ends[name] = {("first", parts[0]), ("last", parts[-1])}
    counts = Counter(end for own in ends.values() for end in own)
    least = max(SMALLEST_FAMILY, (1 - USUAL) * len(names))
    return {name for name, own in ends.items() if any(counts[end] >= least for end in own)}


def _link(values: Floats, labels: Sequence[str]) -> float:
    """Return n R² of a column's ranks on the classes, which is about the Kruskal–Wallis statistic."""
    known = np.isfinite(values)
    ordered = np.sort(values[known])
    ranks = np.searchsorted(ordered, values[known], "left") + np.searchsorted(ordered, values[known], "right")
    centred = ranks - ranks.mean()
    class_of = np.unique(np.array(labels)[known], return_inverse=True)[1]
    return float((np.bincount(class_of, centred) ** 2 / np.bincount(class_of)).sum() / centred.var())
