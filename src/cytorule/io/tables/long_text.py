"""Long CSV files, a few megabytes at a time.

`grid` and `columns` say what a table means. Arrow reads only the parts on which it would agree with them.
"""

import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Floats, Values
from cytorule.errors import CytoruleError, refuse_all
from cytorule.io.tables.arrow import cells, distinct, matrix, refusing, to_arrow, to_strings
from cytorule.io.tables.grid import Grid, grid_under, is_filler, split_rows
from cytorule.io.tables.values import SNIFFED, measured, numbers

CHUNK = 2**21
HELD_BYTES = 2**26  # the numbers of a larger file wait in a temporary file

Batch = tuple[Values, list[NDArray[np.object_]]]  # some events: their numbers, and each column of text
Events = tuple[list[str], Values, dict[str, NDArray[np.object_]]]  # channels, their values, other columns


def _arrow_columns(data: bytes, head: Grid, types: dict[int, Any], mark: str = ".") -> list[Any]:
    """Return the columns `types` of rows in UTF-8, or raise ArrowInvalid if they need `split_rows`."""
    if b"\0" in data or (b'"' in data and (data.count(b'"') % 2 or b' "' in data)):
        raise pa.ArrowInvalid("padding, an open quote or a space before a quote")
    copy = pa.BufferOutputStream()  # Arrow's threads can abort the interpreter by freeing a Python object
    copy.write(data)
    names = [str(index) for index in range(len(head.headings))]
    table = pyarrow.csv.read_csv(
        copy.getvalue(),
        pyarrow.csv.ReadOptions(column_names=names, block_size=min(len(data) + 1, 2**30), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=head.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types={names[index]: kind for index, kind in types.items()},
            include_columns=[names[index] for index in types],
            null_values=["NA"],
            decimal_point=mark,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]


@dataclass(frozen=True)
class Chunk:
    """Whole rows from `line` on, of the table whose start is `head`."""

    head: Grid
    line: int
    text: str

    @cached_property
    def grid(self) -> Grid:
        """The rows as they are read in a short file, which is slow."""
        assert self.head.page is not None
        rows = split_rows(self.text, self.head.delimiter, self.line)
        return grid_under(self.head.page, self.head.headings, rows)

    def columns(self) -> list[Any]:
        """Return the columns of `grid` as Arrow strings."""
        types = dict.fromkeys(range(len(self.head.headings)), pa.string())
        try:
            return _without_fillers(_arrow_columns(self.text.encode(), self.head, types))
        except pa.ArrowInvalid:
            return list(map(to_strings, self.grid.columns))

    def numbers(self, name: str, column: Any, mark: str) -> Floats:
        """Return what `columns.numbers` does for one of `columns`, or refuse its first stray word."""
        # Where commas are decimal, a point groups thousands, and Arrow must not read it as it would.
        plain = (
            pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".") if mark == "," else column
        )
        try:
            return matrix([pc.ascii_trim_whitespace(plain).cast(pa.float64())])[:, 0].astype(np.float64)
        except pa.ArrowInvalid:
            values, faults = numbers(name, cells(column), mark, lambda row: self.grid.where(row))
            refuse_all(faults[:1], where=self.head.name)
            return values


def _without_fillers(columns: list[Any]) -> list[Any]:
    kept: NDArray[Any] = np.zeros(len(columns[0]), dtype=np.uint8)
    for column in columns:  # no blank row or comment has a cell that starts like a word or a number
        kept |= np.from_dlpack(pc.match_substring_regex(column, "^ *-?[[:alnum:]]").cast(pa.uint8()))
        if kept.all():
            return columns
    for row in np.flatnonzero(kept == 0):
        kept[row] = not is_filler([column[row].as_py() for column in columns])
    return [column.take(to_arrow(np.flatnonzero(kept))) for column in columns]


def chunks(path: Path, head: Grid) -> Iterator[Chunk]:
    """Yield the rows of a text file, given the table found at its start."""
    assert head.page is not None
    line = head.lines[0]
    with path.open(encoding=head.page.encoding, newline="") as stream:
        for _ in range(line - 1):
            stream.readline()
        while text := stream.read(CHUNK) + stream.readline():
            while text.count('"') % 2 and (more := stream.read(CHUNK) + stream.readline()):
                text += more  # it ended inside quotes
            yield Chunk(head, line, text.replace("\0", ""))
            line += text.count("\n") or text.count("\r")


def mark_of(path: Path, head: Grid, names: Collection[str]) -> str:
    """Return the decimal mark of the columns `names`, reading on if the first rows do not show it."""
    signs = [r"\.\d", r'"[^",\n]*\d,\d' if head.delimiter == "," else r",\d"]
    marked = (chunk for chunk in chunks(path, head) if any(re.search(sign, chunk.text) for sign in signs))
    return head.mark(names, (chunk.grid for chunk in marked))


def _untidy_batches(
    path: Path, head: Grid, numeric: list[int], others: list[int], mark: str
) -> Iterator[Batch]:
    for chunk in chunks(path, head):
        columns = chunk.columns()
        values = [chunk.numbers(head.headings[index], columns[index], mark) for index in numeric]
        yield np.array(values).reshape(len(numeric), len(columns[0])).T, [cells(columns[i]) for i in others]


def _tidy_batches(
    path: Path, head: Grid, numeric: list[int], others: list[int], mark: str
) -> Iterator[Batch]:
    """Parse straight to numbers, on all threads. Arrow raises at anything but full rows of plain numbers."""
    assert head.page is not None
    encoding = head.page.encoding
    if not numeric or "utf-16" in encoding:
        raise pa.ArrowInvalid("no numbers, or lines that do not end at a byte")
    with path.open(encoding="latin-1", newline="") as titles, path.open("rb") as stream:  # a byte a character
        edges, size = [sum(map(len, islice(titles, head.lines[0] - 1)))], path.stat().st_size
        while edges[-1] < size:
            edges.append(min(size, stream.seek(edges[-1] + CHUNK) + len(stream.readline())))
    types = dict.fromkeys(numeric, pa.float64()) | dict.fromkeys(others, pa.string())

    def parse(span: tuple[int, int]) -> Batch:
        with path.open("rb") as stream:
            stream.seek(span[0])
            data = stream.read(span[1] - span[0])
        columns = _arrow_columns(
            data.decode(encoding).encode() if encoding == "cp1252" else data, head, types, mark
        )
        return matrix(columns[: len(numeric)]), list(map(cells, columns[len(numeric) :]))

    yield from parallel.stream(parse, list(pairwise(edges)))


def _gathered(batches: Iterator[Batch], *, held: bool) -> Batch:
    if held:
        blocks, texts = zip(*batches, strict=True)
        values = np.concatenate(blocks)
    else:
        texts = ()
        with tempfile.TemporaryFile() as file:
            for block, columns in batches:
                file.write(np.ascontiguousarray(block).data)
                texts += (columns,)
            file.flush()
            values = np.asarray(np.memmap(file, np.float64, "r")).reshape(-1, block.shape[1])
    return values, list(map(np.concatenate, zip(*texts, strict=True)))


def _read(path: Path, head: Grid, names: Sequence[str]) -> Events:
    numeric = [index for index, name in enumerate(head.headings) if name in names]
    others = {name: index for index, name in enumerate(head.headings) if name and name not in names}
    layout = (path, head, numeric, list(others.values()), mark_of(path, head, names))
    held = not names or path.stat().st_size <= HELD_BYTES
    found = None
    with suppress(pa.ArrowInvalid):
        found = _gathered(_tidy_batches(*layout), held=held)
    values, texts = found or _gathered(_untidy_batches(*layout), held=held)
    return list(names), values, dict(zip(others, texts, strict=True))


def _measured_throughout(path: Path, head: Grid) -> list[str]:
    seen: list[dict[str, None]] = [{} for _ in head.headings]
    for chunk in chunks(path, head):
        for values, column in zip(seen, chunk.columns(), strict=True):
            if len(values) < SNIFFED:
                values.update(dict.fromkeys(distinct(column)[0]))
    return list(measured(dict(zip(head.headings, map(list, seen), strict=True))))


def read_text(path: Path, head: Grid) -> Events:
    """Return the names and values of a long text file's numeric columns, and its other columns."""
    with refusing(path):
        with suppress(CytoruleError):
            names, values, text = _read(path, head, list(measured(head.named())))
            if not measured(text):
                return names, values, text
        # The first rows may have misled: numbers can start after blanks, and words after a few numbers.
        return _read(path, head, _measured_throughout(path, head))
