"""Find a table of events, whose headings name channels."""

from collections.abc import Sequence

from cytorule.errors import CytoruleError
from cytorule.io.tables.grid import Grid, find_grid
from cytorule.io.tables.rows import Page
from cytorule.io.tables.values import is_number
from cytorule.wording import listing


def event_grid(found: Sequence[Page]) -> Grid:
    """Return the table of a file's pages, or refuse if it has no headings or no events."""
    grid = find_grid(found)
    names = list(grid.named())
    numbers = [name for name in names if is_number(name)]
    counted_from_zero = numbers == [str(index) for index in range(len(numbers))]  # as pandas heads an array
    some_are_wavelengths = len(numbers) < len(names) and all(map(str.isdecimal, numbers))
    if numbers and not (counted_from_zero or some_are_wavelengths):
        raise CytoruleError(
            f"{grid.name} starts with numbers ({listing(numbers, 3)}) where channel names should be. "
            "Add a first row that names each column.",
            code="missing_headings",
            sample=grid.name,
        )
    if not grid.lines:
        raise CytoruleError(
            f"{grid.name} has headings but no events. Export it again.", code="no_events", sample=grid.name
        )
    return grid
