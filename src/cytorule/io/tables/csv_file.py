"""A CSV or TSV file as blocks of whole rows, whatever its encoding and separator."""

import csv
import io
import re
from codecs import iterdecode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cytorule.errors import CytoruleError
from cytorule.io.tables.rows import HEADING_DEPTH, Row, is_filler

# What spreadsheets and statistics programs write.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SEPARATORS = [",", ";", "\t"]
# The bytes that show the encoding and separator. A thousand FlowJo headings fit, with rows under them.
SAMPLE_SIZE = 2**18
BLOCK_SIZE = 2**22  # bytes that are parsed together


@dataclass(frozen=True)
class CsvFile:
    """A text file and how it was saved."""

    path: Path
    encoding: str
    delimiter: str

    def blocks(self, first_line: int = 1, *, size: int | None = None) -> Iterator["Block"]:
        """Yield the file from `first_line` on, in blocks of about `size` bytes that end with a row."""
        line = 1
        with self.path.open("rb") as stream:
            runs = map(_tidied, _whole_lines(self._as_utf8(stream, size or BLOCK_SIZE)))
            for lines in runs:
                start = 0
                while line < first_line and start < len(lines):
                    line, start = line + 1, lines.find(b"\n", start) + 1 or len(lines)
                block = Block(self, line, lines[start:])
                while block.ends_inside_quotes() and (more := next(runs, None)) is not None:
                    block = Block(self, line, block.utf8 + more)
                if block.utf8:
                    yield block
                line += block.line_count()

    def _as_utf8(self, stream: BinaryIO, size: int) -> Iterator[bytes]:
        pieces = iter(partial(stream.read, size), b"")
        try:
            yield from (
                pieces if self.encoding == "ascii" else map(str.encode, iterdecode(pieces, self.encoding))
            )
        except UnicodeError:
            raise _unreadable(self.path, "it is not text in one encoding") from None


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the same bytes, cut after line breaks. A carriage return at a piece's end may be half of one."""
    waiting = b""
    for piece in pieces:
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if end:
            yield waiting + memoryview(piece)[:end]
        waiting = piece[end:] if end else waiting + piece
    yield waiting


def _tidied(lines: bytes) -> bytes:
    """Return lines that each end in a line feed alone, without the NULs that pad fixed-width exports."""
    if b"\r" in lines:  # deleting single bytes is several times quicker than replacing pairs
        codes = np.frombuffer(bytearray(lines), np.uint8)
        returns = np.flatnonzero(codes == ord("\r"))
        codes[returns[codes.take(returns + 1, mode="clip") != ord("\n")]] = ord("\n")
        lines = codes.tobytes().replace(b"\r", b"")
    return lines.replace(b"\0", b"")


@dataclass(frozen=True)
class Block:
    """Consecutive lines of a file."""

    file: CsvFile
    first_line: int
    utf8: bytes

    @cached_property
    def text(self) -> str:
        return self.utf8.decode()

    def line_count(self) -> int:
        """Return the number of line breaks, which NumPy counts several times faster than `bytes.count`."""
        return int(np.count_nonzero(np.frombuffer(self.utf8, np.uint8) == ord("\n")))

    @cached_property
    def has_standard_quotes(self) -> bool:
        """Whether quotes only enclose whole cells, so that every CSV parser would find the same cells."""
        if b'"' not in self.utf8:
            return True
        not_an_edge = rf"[^{self.file.delimiter}\n]"
        quoted_cell = rf'(?<!{not_an_edge})(?:"[^"]*+")++(?!{not_an_edge})'
        return bool(re.fullmatch(rf'[^"]*+(?:{quoted_cell}[^"]*+)*+', self.text))

    def ends_inside_quotes(self) -> bool:
        """Say whether the last line break is part of a cell, whose row goes on after this block."""
        if self.has_standard_quotes:
            return False
        *_, last_row = self._all_rows()
        return bool(last_row.cells)

    def rows(self) -> list[Row]:
        """Return the rows that are neither blank nor comments."""
        *rows, last_row = self._all_rows()
        if last_row.cells:
            raise self._unclosed_quote(last_row.line)
        return [row for row in rows if not is_filler(row.cells)]

    def _all_rows(self) -> Iterator[Row]:
        """Yield every row and then an empty one, unless an open quote swallows that."""
        lines = io.StringIO(self.text + "\n\n")
        reader = csv.reader(lines, delimiter=self.file.delimiter, skipinitialspace=True)
        line = self.first_line
        try:
            for cells in reader:
                yield Row(line, cells)
                line = self.first_line + reader.line_num
        except csv.Error:  # one cell has grown past the csv module's limit of 128 KiB
            raise self._unclosed_quote(line) from None

    def _unclosed_quote(self, line: int) -> CytoruleError:
        return _unreadable(self.file.path, f"line {line} opens a quote that is never closed")


def open_csv(path: Path) -> CsvFile:
    """Return a text file with its encoding and its separator."""
    import chardet

    sample = _bytes_to_detect_from(path)
    detected = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)
    encoding = detected["encoding"] or "utf-8"  # chardet names none for text with many control characters
    lines = _lines_to_detect_from(sample.decode(encoding, "replace"))
    return CsvFile(path, encoding, _separator(lines))


def _separator(lines: str) -> str:
    """Return the character between the columns, which is a comma unless another one fits better."""
    if not any(separator in lines for separator in SEPARATORS if separator != ","):
        return ","
    import clevercsv  # slow to import

    dialect = clevercsv.Detector().detect(lines, delimiters=SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter else ","  # a single column has none


def _lines_to_detect_from(content: str) -> str:
    """Return one line of each layout at the top of a file, so that the headings weigh as much as the rows.

    Otherwise a list such as CD3,CD4,CD8 in every row would outvote the semicolons between the columns.
    """
    separators = "".join(SEPARATORS)
    lines = (line[0] for line in re.finditer("[^\r\n]+", content[:SAMPLE_SIZE].replace("\0", "")))
    filled = (line for line in lines if not is_filler([line.strip(separators)]))
    by_layout: dict[str, str] = {}
    for line in islice(filled, HEADING_DEPTH):
        by_layout.setdefault(re.sub(f"[^{separators}]+", "", line), line)
    return "\n".join(by_layout.values())


def _bytes_to_detect_from(path: Path) -> bytes:
    """Return the start of a file, and the first later piece with an accent or a symbol, if there is one."""
    with path.open("rb") as stream:
        pieces = _pieces(stream)
        start = next(pieces, b"")
        accented = (piece for piece in pieces if not piece.isascii())
        return b"".join([start, *islice(accented, 1)])


def _pieces(stream: BinaryIO) -> Iterator[bytes]:
    """Yield a file in pieces that end between characters, in any of the ENCODINGS."""
    while piece := stream.read(SAMPLE_SIZE):
        while not piece[-2:].isascii() and (pair := stream.read(2)):
            piece += pair
        yield piece


def _unreadable(path: Path, cause: str) -> CytoruleError:
    return CytoruleError(
        f"{path.name} cannot be read as a table: {cause}. Save it as CSV or xlsx.", code="unreadable_file"
    )
