"""Which samples come from one person, going by a sheet's columns. A column here has one entry per sample."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cytorule.data.cohort import Roster
from cytorule.data.column_kinds import names_a_kind
from cytorule.data.names import repeats, words
from cytorule.data.roles import role_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.tables.values import holds_numbers

# A column with fewer distinct values is more likely to hold categories, such as the kind of donor, than the
# names of people: a study of so few people could not be validated.
FEWEST_NAMES = 5

# Two columns that both name people differ in their number of names only by blanks and typing errors, which
# cannot multiply it by more than this.
MOST_NAMES_RATIO = 2

# Groups of samples are suspected of being people if their labels agree so well by less than this chance.
BY_CHANCE = 0.002

# What follows a person's name to tell their samples apart, as in P01_visit2, P01-d7 and "P01 pre".
_OCCASION = re.compile(
    r"(?:visit|v|rep|replicate|repeat|day|d|week|wk|month|timepoint|tp|t|draw) \d+|(?:pre|post|baseline|before|after) "
)


def subjects_needed(evidence: str, heading: str = "") -> CytoruleError:
    """Return the refusal of a study that seems to have repeats, which `heading` may name."""
    remedy = "Add a 'subject' column that says who gave each sample, or name it with"
    if heading:
        remedy = "If it names the person, give"
    return CytoruleError(
        f"{evidence} A person who is tested against their own samples makes even noise look like signal. {remedy} "
        f"{option('columns', {'subject': heading or 'HEADING'})}. If every sample is from a different subject, say "
        f"so with {option('columns', {'subject': 'none'})}.",
        code="subjects_needed",
        parameter="columns",
    )


def named_as_repeats(samples: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return one group of samples whose names suggest one person, as P01_visit1 and P01_visit2 do, or none."""
    parts = [re.findall(r"[^\W\d_]+|\d+", sample.casefold()) for sample in samples]
    for length in range(max(map(len, parts), default=0) - 1, 0, -1):
        starts = [" ".join(own[:length]) for own in parts]
        groups = [rows for rows in repeats(starts) if re.search(r"\d", starts[rows[0]])]
        on_occasion = [bool(_OCCASION.match(" ".join([*own[length:], ""]))) for own in parts]
        # The wells D1 to D12 are spelt like days, but are only a few of their plate's.
        visits = [rows for rows in groups if 3 * sum(on_occasion[row] for row in rows) >= len(rows)]
        paired = [
            rows for rows in groups if len({labels[row] for row in rows}) == len(rows) == len(set(labels))
        ]
        found = []
        if visits and len(set(starts)) >= FEWEST_NAMES:
            found = visits
        elif len(paired) == len(groups) >= FEWEST_NAMES:
            found = paired
        else:
            # A last number alone is no name: it counts the wells of a plate, or the members of a class.
            for keys in (starts, [" ".join(own[-max(2, length) :]) for own in parts]):
                if _look_like_people(keys, labels):
                    found = repeats(keys)
        if found:
            return min(sorted(samples[row] for row in rows) for rows in found)
    return []


def _look_like_people(names: Sequence[str], labels: Sequence[str]) -> bool:
    """Say whether there are many names, and the samples that share one also share their label."""
    count = len(set(names) - {""})
    # People outnumber the samples that each gives, or are numbered. With categories it is otherwise.
    is_numbered = all(re.search(r"\d", name) for name in names if name)
    if count < max(FEWEST_NAMES, 2 * len(set(labels)) + 1) or not (is_numbered or count**2 > len(names)):
        return False
    groups = [Counter(labels[row] for row in rows) for rows in _rows_sharing_a_value(names)]
    shares = [number / len(labels) for number in Counter(labels).values()]
    # The chance that groups of these sizes would each have one label, if labels fell at random.
    pure = [sum(share ** group.total() for share in shares) for group in groups if len(group) == 1]
    return len(pure) >= 0.8 * len(groups) and math.comb(len(groups), len(pure)) * math.prod(pure) < BY_CHANCE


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


def may_name_subjects(heading: str, column: Sequence[str], roster: Roster) -> bool:
    """Say whether a column seems to name people, and gives one name to what count as different subjects."""
    names = len(set(column) - {""})
    headed_like_people = names >= FEWEST_NAMES and role_of(heading) in ("sample", "subject", "identifier")
    may_hold_names = not holds_numbers(column) and not names_a_kind(heading)
    if not (headed_like_people or (may_hold_names and _look_like_people(column, roster.labels))):
        return False
    subjects = roster.subjects
    return any(len({subjects[row] for row in rows}) > 1 for rows in _rows_sharing_a_value(column))


def _rows_sharing_a_value(column: Sequence[str]) -> list[list[int]]:
    return [rows for rows in repeats(column) if column[rows[0]]]
