"""What a user says about a sheet's columns, which overrules what their headings suggest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cytorule.data.names import label_key, words
from cytorule.data.roles import by_role, naming_role
from cytorule.errors import CytoruleError, unknown
from cytorule.face import option
from cytorule.io.tables.grid import Grid
from cytorule.io.tables.values import first_values
from cytorule.wording import joined, listing

NAMED_ROLES = ("file", "sample", "label", "tube", "subject", "batch")
NONE = "none"  # in place of a heading, it says that the sheet has no such column
EVENT_FILE_SUFFIXES = (".fcs", ".lmd", ".csv", ".tsv", ".parquet", ".h5ad")

ColumnsByRole = dict[str, list[int]]  # the indices of each role's columns, the preferred first


@dataclass(frozen=True, kw_only=True)
class ColumnChoices:
    """The first four fields are the parameters of `patients.fit` that have the same names.

    `markers` are kept like `keep_columns` if they are headings, and are otherwise passed over.
    """

    columns: Mapping[str, str] | None = None
    covariates: str | Sequence[str] | None = None
    keep_columns: str | Sequence[str] | None = None
    ignore_columns: str | Sequence[str] | None = None
    markers: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for role in self.columns or {}:
            if role not in NAMED_ROLES:
                raise unknown("kind of column", role, NAMED_ROLES, parameter="columns")

    def settings(self) -> dict[str, object]:
        """Return what the user gave, for a report."""
        return {name: value for name, value in vars(self).items() if value and name != "markers"}

    def naming_role(self, heading: str) -> str | None:
        """Return a column's role if the row of headings can be recognised by it."""
        for role, name in (self.columns or {}).items():
            if words(name) == words(heading):
                return role
        return naming_role(heading)


@dataclass(frozen=True)
class Layout:
    """What each column of one sheet is for. All columns are given by their indices.

    Attributes
    ----------
    by_role
        The columns of each role.
    named_roles
        The roles for which the user named a column, or said that there is none.
    covariates, kept, ignored
        The columns that the user named as such.
    finds_covariates
        Whether headings such as "Age" make further covariates.
    """

    by_role: ColumnsByRole
    named_roles: frozenset[str] = frozenset()
    covariates: Sequence[int] = ()
    kept: Sequence[int] = ()
    ignored: Sequence[int] = ()
    finds_covariates: bool = True


@dataclass
class _Finder:
    """Finds typed names among the headings, and collects those that are not there."""

    headings: Sequence[str]
    absent: list[tuple[str, str]] = field(default_factory=list)  # each name with its parameter

    def find(self, typed: str | Sequence[str] | None, parameter: str | None) -> list[int]:
        """Return the columns named. A heading may hold commas itself, so the longest match is taken."""
        keys = {_key(heading): column for column, heading in enumerate(self.headings)}
        exact = {heading: column for column, heading in enumerate(self.headings)}
        pieces = typed.split(",") if isinstance(typed, str) else list(typed or ())
        pieces = [piece for piece in pieces if piece.strip()]
        most_pieces = 1 + max(heading.count(",") for heading in self.headings)
        found = []
        while pieces:
            runs = [",".join(pieces[:end]) for end in range(1, min(most_pieces, len(pieces)) + 1)]
            length = max((end for end, run in enumerate(runs, 1) if _key(run) in keys), default=0)
            if length:
                found.append(exact.get(runs[length - 1], keys[_key(runs[length - 1])]))
            elif parameter:
                self.absent.append((pieces[0], parameter))
            del pieces[: length or 1]
        return found


def find_layout(grid: Grid, choices: ColumnChoices, needed: Sequence[str]) -> Layout:
    """Return what the columns are for, or refuse a sheet that lacks any that is named or has a `needed` role."""
    finder = _Finder(grid.headings)
    named = {
        role: [] if _is_none(heading) else finder.find(heading, "columns")
        for role, heading in (choices.columns or {}).items()
    }
    finds_covariates = not _is_none(choices.covariates)
    covariates = finder.find(choices.covariates, "covariates") if finds_covariates else []
    kept = finder.find(choices.keep_columns, "keep_columns") + finder.find(choices.markers, None)
    ignored = finder.find(choices.ignore_columns, "ignore_columns")

    spoken_for = {*covariates, *kept, *ignored}
    columns = {}
    for role, own in by_role(grid.headings).items():
        # One column may name both the sample and its file or subject.
        taken = {column for other in named.values() for column in other if role not in ("file", "sample")}
        columns[role] = named.get(role, [column for column in own if column not in spoken_for | taken])
    _refuse_repeated(grid, columns)
    if not columns["sample"] and not columns["file"] and not grid.headings[0]:
        columns["sample"] = [0]  # the row names of a table from R, pandas or FlowJo

    if not columns["file"] and not columns["sample"] and _lists_files(grid):
        needed = ["file", *needed]
    missing = [role for role in dict.fromkeys(needed) if not columns[role] and role not in named]
    missing += [role for role in needed if _is_none((choices.columns or {}).get(role))]
    _refuse_missing(grid, missing, finder.absent)
    return Layout(columns, frozenset(named), covariates, kept, ignored, finds_covariates)


def _key(heading: str) -> str:
    return label_key(heading).replace(" ", "")


def _is_none(typed: str | Sequence[str] | None) -> bool:
    return "".join(typed or ()).strip().casefold() == NONE


def _lists_files(grid: Grid) -> bool:
    return any(
        value.lower().endswith(EVENT_FILE_SUFFIXES)
        for cells in grid.columns
        for value in first_values(cells[:1])
    )


def _refuse_repeated(grid: Grid, columns: ColumnsByRole) -> None:
    for role in ("file", "sample", "label", "tube"):
        keys = [words(grid.headings[column]).replace(" ", "") for column in columns[role]]
        if keys and keys[0] in keys[1:]:
            raise CytoruleError(
                f"{grid.name} has {keys.count(keys[0])} columns called {keys[0]}. Keep only one.",
                code="duplicate_column",
            )


def _refuse_missing(grid: Grid, roles: Sequence[str], typed: Sequence[tuple[str, str]]) -> None:
    """Report at once the roles that have no column, and the typed names that are no heading."""
    names = [*roles, *(name for name, _ in typed)]
    if not names:
        return
    headings = list(filter(None, grid.headings))
    parameter = "columns" if roles else typed[0][1]
    if len(names) == 1:
        message = str(unknown("column", names[0], headings, owner=grid.name))
    else:
        quoted = joined(f"'{name}'" for name in names)
        message = f"{grid.name} lacks the columns {quoted} (found {listing(headings, 30)})."
    if roles:
        example = option("columns", dict.fromkeys(roles, "HEADING"))
        message += f" If it has {'it' if len(roles) == 1 else 'them'} under another heading, give {example}."
    raise CytoruleError(message, code="unknown_column", parameter=parameter)
