"""The HEADER and TEXT segments of an FCS file: where each data set lies and what its keywords say."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

from cytorule.errors import CytoruleError
from cytorule.io.fcs.damage import damaged, unsupported

HEADER_BYTES = 58
# Limits far above any real file's, so that a damaged one cannot use up the memory or the time.
MAX_TEXT_BYTES = 2**22  # for all the data sets of a file together
MAX_DATASETS = 1_000

# Standard keywords that never occur as a value. Where a writer has misused the delimiter, meeting one of
# these shows where the next pair of keyword and value begins.
_LANDMARK = (
    r" *(?:\$P\d+[A-Z]+|SPILL"
    r"|\$(?:TOT|PAR|MODE|CYT|DATATYPE|BYTEORD|NEXTDATA|SPILLOVER|TIMESTEP|(?:BEGIN|END)[A-Z]+))"
)


@dataclass(frozen=True)
class Header:
    """One data set. Offsets count from `base`, its first byte in the file."""

    base: int
    version: str
    data: tuple[int, int]  # the first and last byte of DATA, as the HEADER gives them; 0 where blank
    text: tuple[int, int]  # the first and last byte of TEXT
    keywords: dict[str, str]
    text_bytes: int  # with any supplemental TEXT


def whole(text: str | bytes | None) -> int:
    """Return an offset or a count, or 0 where it is blank or not one."""
    digits = (text or "").strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 64 else 0


def read_headers(file: BinaryIO, repairs: list[str]) -> list[Header]:
    """Return every data set in the file, following $NEXTDATA."""
    headers = [_read_header(file, 0, MAX_TEXT_BYTES, repairs)]
    room = MAX_TEXT_BYTES  # what is left of the limit
    while step := whole(headers[-1].keywords.get("$NEXTDATA")):
        if len(headers) == MAX_DATASETS:
            raise unsupported(f"it holds more than {MAX_DATASETS:,} data sets, the limit.")
        room -= headers[-1].text_bytes
        try:
            base = min(headers[-1].base + step, 2**40)  # beyond any file's end, and not too far for `seek`
            headers.append(_read_header(file, base, room, repairs))
        except CytoruleError as error:
            repairs.append(f"Data set {len(headers) + 1} is announced but cannot be read: {error}")
            break
    return headers


def _read_header(file: BinaryIO, base: int, room: int, repairs: list[str]) -> Header:
    file.seek(base)
    head = file.read(HEADER_BYTES)
    if len(head) < HEADER_BYTES or not re.match(rb"FCS\d\.\d", head):
        raise damaged("it does not start with an FCS header.")
    # After the version and four spaces come the offsets, of eight characters each.
    start, end, data_start, data_end = (whole(head[at : at + 8]) for at in range(10, 42, 8))
    if start < data_start <= end:  # some writers let TEXT run into DATA
        end = data_start - 1
    if not HEADER_BYTES <= start < end:
        raise damaged(f"its header puts the keywords at bytes {start:,} to {end:,}, which cannot be.")
    if end - start >= room:
        raise unsupported(f"its keywords take more than the limit of {MAX_TEXT_BYTES:,} bytes.")
    file.seek(base + start)
    text = file.read(end - start + 1)
    if len(text) < end - start:
        raise damaged(
            f"it is truncated: its keywords need {end - start + 1:,} bytes and {len(text):,} were found."
        )
    keywords = parse_text(text)
    # A supplemental TEXT segment may hold more keywords. Those of the main one take precedence.
    first, last = whole(keywords.get("$BEGINSTEXT")), whole(keywords.get("$ENDSTEXT"))
    extra = b""
    if HEADER_BYTES <= first < last and first != start:
        with suppress(OSError, OverflowError, ValueError):
            file.seek(base + first)
            extra = file.read(min(last - first + 1, room - len(text)))
        delimiter = text[:1]
        if re.match(rb"[$\w ]*" + re.escape(delimiter), extra):  # it starts with the delimiter or a keyword
            keywords = parse_text(delimiter + extra.removeprefix(delimiter)) | keywords
        else:
            repairs.append("The supplemental TEXT segment holds no keywords and was ignored.")
    return Header(
        base, head[3:6].decode(), (data_start, data_end), (start, end), keywords, len(text) + len(extra)
    )


def parse_text(segment: bytes) -> dict[str, str]:
    """Return a TEXT segment's values by upper-case keyword.

    A doubled delimiter inside a value is an escape, since keywords are never empty. Straight after a keyword
    it is an empty value. Neither reading can shift the pairs that follow.
    """
    text = segment.decode("utf-8", errors="replace")
    delimiter, escape = text[0], 2 * text[0]
    pairs = _pair_pattern(delimiter).findall(text.rstrip(f"{delimiter} \0\r\n"))
    return {key.strip().upper(): value.replace(escape, delimiter).strip() for key, value in pairs}


@cache
def _pair_pattern(delimiter: str) -> re.Pattern[str]:
    """Return the pattern of a keyword and its value. `++` and `*+` never backtrack, which keeps it linear."""
    d = re.escape(delimiter)
    # A doubled delimiter belongs to the value, unless a standard keyword follows it.
    escaped = f"{d}{d}(?!{_LANDMARK}{d})"
    # So does a single one, if just one word lies between it and a standard keyword, as in $P1S/530/30/$P1N/.
    unescaped = f"{d}(?=[^{d}$]++{d}{_LANDMARK}{d})"
    return re.compile(f"([^{d}]++)(?:{d}((?:[^{d}]++|{escaped}|{unescaped})*+))?")
