"""Which new samples were run in one place, and so are judged together."""

from collections import Counter
from collections.abc import Sequence

from cytorule.data.cohort import Roster
from cytorule.patients.sites.shift import FEWEST_SUBJECTS

Groups = dict[tuple[int, ...], str | None]  # the name of each group's place, by its rows


def groups_of(roster: Roster, rows: Sequence[int], every_row: Sequence[int]) -> Groups:
    """Return the groups among `rows`, which are some or all of `every_row`.

    First come the samples that agree in every column of places. Those that are too few for that are grouped by each
    column alone, and also all together, so one may be in several groups. Any in no named group form one more.
    """
    groups = _large_enough(roster, roster.places(), rows, every_row)
    too_few = _outside(groups, rows)
    for names in roster.places_by_column():
        groups = _large_enough(roster, names, too_few, every_row) | groups
    for unnamed in (_outside(groups, rows), too_few):
        if unnamed:
            groups.setdefault(unnamed, None)
    return groups


def _large_enough(
    roster: Roster, names: Sequence[str], rows: Sequence[int], every_row: Sequence[int]
) -> Groups:
    by_name: dict[str, list[int]] = {}
    for row in rows:
        by_name.setdefault(names[row], []).append(row)
    sizes = Counter(names[row] for row in every_row)
    return {
        tuple(own): name if len(own) == sizes[name] else f"{name} (a part of its {sizes[name]})"
        for name, own in by_name.items()
        if name and len({roster.subjects[row] for row in own}) >= FEWEST_SUBJECTS
    }


def _outside(groups: Groups, rows: Sequence[int]) -> tuple[int, ...]:
    grouped = {row for own in groups for row in own}
    return tuple(row for row in rows if row not in grouped)
