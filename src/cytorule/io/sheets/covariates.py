"""Read a column of a covariate, such as age or sex, as amounts or as categories."""

import math
from collections.abc import Sequence

from cytorule.data.cohort import Covariate
from cytorule.data.names import MISSING, merged
from cytorule.face import option
from cytorule.io.tables.grid import Grid
from cytorule.io.tables.values import holds_numbers, numbers

# A covariate cannot be allowed for if more than this share of the samples lack it. The gaps are seldom random:
# often it was recorded only for the patients.
MOST_MISSING = 0.2
FEWEST_PER_CATEGORY = 3  # samples, on average; with fewer, hardly any two samples would be alike


def read_covariate(grid: Grid, column: int, rows: Sequence[int]) -> tuple[Covariate, list[str]]:
    """Return a covariate from the row of each sample that gives it, and the problems that rule out its use."""
    heading, cells = grid.headings[column], grid.columns[column]
    way_out = f"or leave it out with {option('ignore_columns', [heading])}."
    values: list[float | str | None]
    problems: list[str] = []
    if holds_numbers(cells):
        amounts, problems = numbers(heading, cells, grid.mark([heading]), grid.where)
        values = [float(amounts[row]) if math.isfinite(amounts[row]) else None for row in rows]
    else:
        categories = merged(cells, blank=MISSING).tolist()
        values = [categories[row] or None for row in rows]
        count = len(set(values) - {None})
        if count > max(2, len(values) / FEWEST_PER_CATEGORY):
            problems.append(
                f"the covariate {heading} has {count} different values that are not numbers. Write them as plain "
                f"numbers or as a few categories, {way_out}"
            )
    missing = values.count(None)
    if missing > MOST_MISSING * len(values) and not problems:
        problems.append(
            f"the covariate {heading} is missing for {missing} of {len(values)} samples, too many to allow for it. "
            f"Fill it in, {way_out}"
        )
    return tuple(values), problems
