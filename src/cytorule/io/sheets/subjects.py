"""Which samples come from one person, going by a sheet's columns."""

import re
from collections.abc import Iterable, Sequence

from cytorule.data.names import repeats, words
from cytorule.data.roles import role_of
from cytorule.io.tables.values import holds_numbers

FEWEST_NAMES = 5  # a column of text with fewer values holds categories


def subjects_of(columns: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return each sample's subject, or "". Samples that share a value in any column have the same one."""
    subjects = [next(filter(None, names), "") for names in zip(*columns, strict=True)]
    for rows in (rows for column in columns for rows in _shared(column)):
        same = {subjects[row] for row in rows}
        subjects = [subjects[rows[0]] if subject in same else subject for subject in subjects]
    return tuple(subjects)


def names_people(heading: str, column: Sequence[str], others: Iterable[Sequence[str]]) -> bool:
    """A donor may be 'sibling' beside a column of patients, and a PID an immunodeficiency."""
    if words(heading) == "pid" and not all(re.search(r"\d", name) for name in column if name):
        return False
    count = len(set(column))
    return count >= FEWEST_NAMES or all(len(set(other)) <= 2 * count for other in others)


def may_join(heading: str, column: Sequence[str], subjects: Sequence[str]) -> bool:
    """Say whether a column that seems to name people has one name for what count as different subjects."""
    names = len(set(column) - {""})
    many = names >= FEWEST_NAMES and names**2 > len(column) and not holds_numbers(column)
    named = names > 1 and role_of(heading) in ("sample", "subject", "identifier")
    return (many or named) and any(len({subjects[row] for row in rows}) > 1 for rows in _shared(column))


def _shared(column: Sequence[str]) -> list[list[int]]:
    return [rows for rows in repeats(column) if column[rows[0]]]
