"""Which samples come from one person, going by a sheet's columns. A column here has one entry per sample."""

import re
from collections.abc import Iterable, Sequence

from cytorule.data.names import repeats, words
from cytorule.data.roles import role_of
from cytorule.io.tables.values import holds_numbers

# A column with fewer distinct values is more likely to hold categories, such as the kind of donor, than the
# names of people: a study of so few people could not be validated.
FEWEST_NAMES = 5

# Two columns that both name people differ in their number of names only by blanks and typing errors, which
# cannot multiply it by more than this.
MOST_NAMES_RATIO = 2


def subjects_of(columns: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return each sample's subject, or "". Samples that share a value in any column have the same subject."""
    subjects = [first_filled(names) for names in zip(*columns, strict=True)]
    for column in columns:
        for rows in _rows_sharing_a_value(column):
            aliases, name = {subjects[row] for row in rows}, subjects[rows[0]]
            subjects = [name if subject in aliases else subject for subject in subjects]
    return tuple(subjects)


def first_filled(cells: Iterable[str]) -> str:
    """Return the first cell that is not empty, or ""."""
    return next(filter(None, cells), "")


def names_people(heading: str, column: Sequence[str], subject_columns: Iterable[Sequence[str]]) -> bool:
    """Say whether a column with a subject's heading really names people.

    Beside a column of patients, "Donor" may hold "sibling" or "unrelated". "PID" may be a patient's ID, which
    has digits, or the kind of primary immunodeficiency, which has none.
    """
    if words(heading) == "pid" and not all(re.search(r"\d", name) for name in column if name):
        return False
    count = len(set(column))
    if count >= FEWEST_NAMES:
        return True
    return all(len(set(other)) <= MOST_NAMES_RATIO * count for other in subject_columns)


def may_name_subjects(heading: str, column: Sequence[str], subjects: Sequence[str]) -> bool:
    """Say whether a column seems to name people, and gives one name to what count as different subjects."""
    names = len(set(column) - {""})
    headed_like_people = names > 1 and role_of(heading) in ("sample", "subject", "identifier")
    # People outnumber the samples that each gives. With categories it is the other way round.
    filled_like_people = names >= FEWEST_NAMES and names > len(column) / names and not holds_numbers(column)
    if not (headed_like_people or filled_like_people):
        return False
    return any(len({subjects[row] for row in rows}) > 1 for rows in _rows_sharing_a_value(column))


def _rows_sharing_a_value(column: Sequence[str]) -> list[list[int]]:
    return [rows for rows in repeats(column) if column[rows[0]]]
