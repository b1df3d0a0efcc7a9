"""Write FCS 3.1. Scale values are stored as they are, so any reader gets them back without conversion."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.data.sample import Channel, is_time
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.history import OUR_NAME, was_rewritten
from cytorule.io.fcs.text_segment import HEADER_BYTES, whole

DELIMITER = "\f"  # as BD instruments use; no name holds one, so nothing needs an escape
DEFAULT_RANGE = 262_144  # FCS requires a $PnR, and this is the commonest
MAX_HEADER_OFFSET = 99_999_999  # the HEADER has eight digits for each; larger ones are given only in TEXT
_LATE_KEYWORDS_BYTES = 128  # room for $TOT, $BEGINDATA and $ENDDATA, which are known only at the end
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# Keywords that describe how the values used to be stored, and would be wrong in the new file.
_STORAGE = re.compile(r"\$P\d+(?:[GS]|DATATYPE)|\$PKN?\d+|\$UNICODE|\$(?:BEGIN|END)DATA|\$TOT")


def write_fcs(
    path: Path,
    channels: Sequence[Channel],
    values: NDArray[Any] | Iterable[NDArray[Any]],
    *,
    spillover: Spillover | None = None,
    keywords: Mapping[str, str] | None = None,
    double: bool | None = None,
) -> None:
    """Write scale values, events by channels, given whole or as blocks.

    They are stored as doubles if `double`, which by default is so unless they come whole as float32.
    `keywords` are carried over, except those that describe how the values used to be stored.
    """
    if double is None:
        double = not (isinstance(values, np.ndarray) and values.dtype == np.float32)
    text = _text(channels, spillover, keywords or {}, double)
    start = HEADER_BYTES + len(text) + _LATE_KEYWORDS_BYTES
    events = 0
    # The file is cut to length at the end. Were it emptied on opening, ext4 would flush it on closing, and wait.
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC, 0o666)) as file:
        file.seek(start)
        for block in [values] if isinstance(values, np.ndarray) else values:
            file.write(np.ascontiguousarray(block, dtype="<f8" if double else "<f4").reshape(-1).data)
            events += len(block)
        end = file.tell() - 1  # the last byte of DATA, which with no events is the one before its start
        file.write(b"00000000")  # no checksum
        file.truncate()
        text += _pairs({"$TOT": str(events), "$BEGINDATA": str(start), "$ENDDATA": str(end)})
        text_offsets = (HEADER_BYTES, HEADER_BYTES + len(text))
        data_offsets = (start, end) if end <= MAX_HEADER_OFFSET else (0, 0)
        offsets = (*text_offsets, *data_offsets, 0, 0)  # there is no ANALYSIS segment
        head = "FCS3.1    " + "".join(f"{offset:8d}" for offset in offsets) + DELIMITER
        file.seek(0)
        file.write((head.encode() + text).ljust(start))


def _text(
    channels: Sequence[Channel], spillover: Spillover | None, carried: Mapping[str, str], double: bool
) -> bytes:
    """Return the TEXT segment, without its first delimiter and the keywords that depend on the events."""
    described = whole(carried.get("$PAR")) or len(channels)
    keywords = {key: value for key, value in carried.items() if not _is_stale(key, described)}
    _update_date_and_times(keywords)
    keywords |= {f"${edge}{part}": "0" for edge in ("BEGIN", "END") for part in ("ANALYSIS", "STEXT")}
    keywords |= {"$NEXTDATA": "0", "$MODE": "L", "$BYTEORD": "1,2,3,4", "$DATATYPE": "D" if double else "F"}
    keywords["$PAR"] = str(len(channels))
    if carried:
        keywords["$ORIGINALITY"] = "DataModified"
        if not was_rewritten(carried):  # so that the copy of a raw file is still known to be raw
            keywords["$LAST_MODIFIER"] = OUR_NAME
    for n, channel in enumerate(channels, 1):
        top = channel.scale_values(np.array([channel.range or DEFAULT_RANGE]))[0]
        keywords |= {f"$P{n}N": channel.name, f"$P{n}S": channel.label, f"$P{n}E": "0,0"}
        keywords |= {f"$P{n}B": "64" if double else "32", f"$P{n}R": str(math.ceil(top))}
        if channel.voltage:
            keywords.setdefault(f"$P{n}V", f"{channel.voltage:g}")
        if channel.decades:
            keywords.setdefault(f"$P{n}D", f"Logarithmic,{channel.decades:g},{channel.offset:g}")
        if is_time(channel.name):
            keywords["$TIMESTEP"] = "1"
    if spillover is not None and spillover.is_plausible:
        fields = [len(spillover.channels), *spillover.channels, *spillover.matrix.ravel().tolist()]
        keywords["$SPILLOVER"] = ",".join(map(str, fields))
    return _pairs(keywords)


def _update_date_and_times(keywords: dict[str, str]) -> None:
    """Put them in the forms that FCS 3.1 requires. A date that cannot be is kept under another keyword."""
    for key in ("$BTIM", "$ETIM"):  # FCS 3.0 ends a time with sixtieths of a second, and 3.1 with hundredths
        if time := re.fullmatch(r"(\d\d:\d\d:\d\d):([0-5]?\d)", keywords.get(key, "")):
            keywords[key] = f"{time[1]}.{int(time[2]) * 100 // 60:02d}"
    if stated := keywords.pop("$DATE", ""):
        date = _standard_date(stated)
        keywords["$DATE" if date else "ORIGINAL DATE"] = date or stated


def _standard_date(stated: str) -> str | None:
    """Return a date as dd-mmm-yyyy, or None if it does not show which number is the day and which the month."""
    parts = re.fullmatch(r"(\d{1,4})[-/. ]+([A-Za-z]{3,9}|\d\d?)[-/., ]+(\d{1,4})", stated)
    if not parts:
        return None
    first, month, last = parts.groups()
    year_first = len(first) == 4
    day, year = (int(last), int(first)) if year_first else (int(first), int(last))
    if year_first and month.isdigit() and 1 <= int(month) <= 12:
        month = _MONTHS[int(month) - 1]
    if month[:3].upper() not in _MONTHS or not 1 <= day <= 31:
        return None
    if year < 100:
        year += 1900 if year >= 70 else 2000  # no flow cytometer wrote a file before 1970
    return f"{day:02d}-{month[:3]}-{year:04d}"


@lru_cache(maxsize=4096)  # the files of a study mostly have the same keywords
def _is_stale(keyword: str, channels: int) -> bool:
    """Return whether a keyword describes the old storage, or a channel beyond the old file's `channels`.

    Some files have keywords for channels that they lack, which would seem to describe a channel that we add.
    """
    numbered = re.match(r"\$?P(\d+)[A-Z]", keyword)
    return bool(_STORAGE.fullmatch(keyword) or (numbered and whole(numbered[1]) > channels))


def _pairs(keywords: Mapping[str, str]) -> bytes:
    """FCS forbids empty keywords and values, so those pairs are dropped."""
    words = [word for pair in keywords.items() if all(pair) for word in pair]
    return "".join(word.replace(DELIMITER, " ") + DELIMITER for word in words).encode()
