"""Write FCS 3.1. Scale values are stored as they are, so any reader gets them back without conversion."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.data.sample import Channel, is_time
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.text_segment import HEADER_BYTES, whole

DELIMITER = "\f"  # as BD instruments use; no name holds one, so nothing needs an escape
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
    start = HEADER_BYTES + len(text) + 128  # room for the three keywords that are known only at the end
    events = 0
    with Path(path).open("wb") as file:
        file.seek(start)
        for block in [values] if isinstance(values, np.ndarray) else values:
            file.write(np.ascontiguousarray(block, dtype="<f8" if double else "<f4").reshape(-1).data)
            events += len(block)
        data = (start, file.tell() - 1) if events else (0, 0)
        file.write(b"00000000")  # no checksum
        text += _pairs({"$TOT": str(events), "$BEGINDATA": str(data[0]), "$ENDDATA": str(data[1])})
        offsets = (HEADER_BYTES, HEADER_BYTES + len(text), *(data if data[1] < 10**8 else (0, 0)), 0, 0)
        head = "FCS3.1    " + "".join(f"{offset:8d}" for offset in offsets) + DELIMITER
        file.seek(0)
        file.write((head.encode() + text).ljust(start))


def _text(
    channels: Sequence[Channel], spillover: Spillover | None, carried: Mapping[str, str], double: bool
) -> bytes:
    described = whole(carried.get("$PAR")) or len(channels)
    keywords = {key: value for key, value in carried.items() if not _is_stale(key, described)}
    for key in ("$BTIM", "$ETIM"):  # FCS 3.0 ends a time with sixtieths of a second, and 3.1 with hundredths
        if time := re.fullmatch(r"(\d\d:\d\d:\d\d):([0-5]?\d)", keywords.get(key, "")):
            keywords[key] = f"{time[1]}.{int(time[2]) * 100 // 60:02d}"
    keywords |= {f"${edge}{part}": "0" for edge in ("BEGIN", "END") for part in ("ANALYSIS", "STEXT")}
    keywords |= {"$NEXTDATA": "0", "$MODE": "L", "$BYTEORD": "1,2,3,4", "$DATATYPE": "D" if double else "F"}
    keywords["$PAR"] = str(len(channels))
    if carried:
        keywords["$ORIGINALITY"] = "DataModified"
    for n, channel in enumerate(channels, 1):
        top = channel.scale_values(np.array([channel.range or 262_144]))[0]
        keywords |= {f"$P{n}N": channel.name, f"$P{n}S": channel.label, f"$P{n}E": "0,0"}
        keywords |= {f"$P{n}B": "64" if double else "32", f"$P{n}R": str(math.ceil(top))}
        if channel.voltage:
            keywords.setdefault(f"$P{n}V", f"{channel.voltage:g}")
        if channel.decades:
            keywords.setdefault(f"$P{n}D", f"Logarithmic,{channel.decades:g},{channel.offset:g}")
        if is_time(channel.name):
            keywords["$TIMESTEP"] = "1"
    if spillover is not None:
        fields = [len(spillover.channels), *spillover.channels, *spillover.matrix.ravel().tolist()]
        keywords["$SPILLOVER"] = ",".join(map(str, fields))
    return _pairs(keywords)


def _is_stale(keyword: str, channels: int) -> bool:
    """It describes the old storage, or a channel that the file never had, whose number a new one may take."""
    numbered = re.match(r"\$?P(\d+)[A-Z]", keyword)
    return bool(_STORAGE.fullmatch(keyword) or (numbered and whole(numbered[1]) > channels))


def _pairs(keywords: Mapping[str, str]) -> bytes:
    """FCS forbids empty keywords and values, so those pairs are dropped."""
    words = [word for pair in keywords.items() if all(pair) for word in pair]
    return "".join(word.replace(DELIMITER, " ") + DELIMITER for word in words).encode()
