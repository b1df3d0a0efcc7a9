"""Read FCS 2.0 to 3.2, repairing what instruments are known to get wrong and saying so."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from cytorule.arrays import Values
from cytorule.data.sample import Channel, Sample, is_time
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.fcs.data_segment import Segment, Storage, ascii_numbers
from cytorule.io.fcs.spillover import from_keywords
from cytorule.io.fcs.text_segment import HEADER_BYTES, Header, read_headers, whole

MAX_CHANNELS = 4_096
_UNKNOWN_OFFSETS = (0, 99_999_999)


def read_fcs(path: Path, dataset: int = 1) -> Sample:
    """Return one data set, counting from 1. Its events are read when they are asked for."""
    try:
        return _read(path if path.is_absolute() else path.absolute(), dataset)
    except CytoruleError as error:
        raise CytoruleError(f"{path.name} cannot be read: {error}") from None


def _read(path: Path, dataset: int) -> Sample:
    notes: list[Finding] = []
    repairs: list[str] = []
    with path.open("rb") as file:
        headers = read_headers(file, repairs)
        size = file.seek(0, os.SEEK_END)
    if not 1 <= dataset <= len(headers):
        raise CytoruleError(f"it has no data set {dataset} (it holds {len(headers)}, counted from 1).")
    if len(headers) > 1:
        message = f"Data set {dataset} of {len(headers)} was read; {option('dataset')} chooses another."
        notes.append(Finding("several_datasets", "note", message, parameter="dataset"))
    header = headers[dataset - 1]
    keywords = header.keywords
    if keywords.get("$MODE", "L").upper() != "L":
        raise CytoruleError(f"it holds histograms ($MODE {keywords['$MODE']}), not a list of events.")
    count = whole(keywords.get("$PAR"))
    if not 1 <= count <= MAX_CHANNELS:
        raise CytoruleError(f"$PAR is '{keywords.get('$PAR', '')}', not 1 to {MAX_CHANNELS:,} channels.")
    storage, channels, mended = _layout(count, tuple(map(keywords.get, _layout_keywords(count))))
    repairs += mended
    events, rows = _events(path, size - header.base, header, storage, channels, repairs)
    return Sample(
        name=path.name,
        channels=channels,
        events=events,
        rows=rows,
        kind="fcs",
        path=path,
        spillover=from_keywords(keywords, [channel.name for channel in channels], notes),
        keywords=keywords,
        version=header.version,
        dataset=dataset,
        datasets=len(headers),
        notes=tuple(notes),
        repairs=tuple(Finding("fcs_repaired", "note", repair) for repair in dict.fromkeys(repairs)),
    )


@lru_cache(maxsize=16)
def _layout_keywords(count: int) -> list[str]:
    """All that `_storage` and `channel_from_keywords` read."""
    parts = ("DATATYPE", *"BEGNRSV")
    return ["$DATATYPE", "$TIMESTEP", *(f"$P{n}{part}" for n in range(1, count + 1) for part in parts)]


@lru_cache(maxsize=16)  # the files of a study mostly describe their channels alike
def _layout(
    count: int, values: tuple[str | None, ...]
) -> tuple[list[Storage], tuple[Channel, ...], list[str]]:
    keywords = {key: value for key, value in zip(_layout_keywords(count), values, strict=True) if value}
    storage, repairs = [_storage(keywords, n) for n in range(1, count + 1)], list[str]()
    channels = [channel_from_keywords(keywords, n, item.kind, repairs) for n, item in enumerate(storage, 1)]
    return storage, tuple(channels), repairs


@lru_cache(maxsize=256)
def _positive(text: str | None) -> float | None:
    """Return a keyword's number if it is positive and of a size that an instrument could mean."""
    try:
        value = float(text.replace(",", ".")) if text else 0.0
    except ValueError:
        return None
    return value if 1e-30 < value < 1e30 else None


def _storage(keywords: Mapping[str, str], n: int) -> Storage:
    kind = (keywords.get(f"$P{n}DATATYPE") or keywords.get("$DATATYPE", "")).upper()
    stated = keywords.get(f"$P{n}B", "")
    bits = whole(stated)
    if kind == "I" and 1 <= bits <= 64:
        levels = math.ceil(_positive(keywords.get(f"$P{n}R")) or 2**bits)
        size = (
            bits // 8 if bits % 8 == 0 else max(1, 2 ** (bits - 1).bit_length() // 8)
        )  # 18 bits take a 32-bit word
        return Storage(kind, size, 2 ** min(bits, max(1, (levels - 1).bit_length())) - 1)
    if (kind, bits) in (("F", 32), ("D", 64)):
        return Storage(kind, bits // 8)
    if kind == "A" and (stated == "*" or 1 <= bits <= 64):
        return Storage(kind, bits)  # characters; 0 where values are separated instead
    raise CytoruleError(
        f"channel {n} has data type '{kind}' and $P{n}B '{stated}', which FCS does not define."
    )


def channel_from_keywords(keywords: Mapping[str, str], n: int, kind: str, repairs: list[str]) -> Channel:
    label = keywords.get(f"$P{n}S", "")
    name = keywords.get(f"$P{n}N") or label or f"P{n}"
    top = _positive(keywords.get(f"$P{n}R"))
    integer = kind in "IA"
    decades_text, _, offset_text = keywords.get(f"$P{n}E", "").partition(",")
    decades, offset = _positive(decades_text) or 0.0, _positive(offset_text) or 0.0
    gain = _positive(keywords.get(f"$P{n}G"))
    if is_time(name):
        step = _positive(keywords.get("$TIMESTEP"))
        if step is None:
            repairs.append("$TIMESTEP is missing or not a number, and was read as 1.")
        decades, gain = 0.0, 1 / (step or 1)
    elif decades and not integer:
        repairs.append("Floating-point data are already linear, so their log $PnE was ignored.")
        decades = 0.0
    elif decades:
        if top is None or decades > 20:
            raise CytoruleError(f"the log amplifier of {name} is not described by its $PnE and $PnR.")
        if not offset:
            repairs.append("A log $PnE with an offset of 0 was read with an offset of 1.")
        gain = 1.0
    elif gain is None and keywords.get(f"$P{n}G"):
        repairs.append("A $PnG that is not a positive number was read as 1.")
    offset = (offset or 1.0) if decades else 0.0
    return Channel(
        name, label, top, integer, decades, offset, gain or 1.0, _positive(keywords.get(f"$P{n}V"))
    )


def _byte_order(stated: str) -> str:
    digits = re.sub(r"\D", "", stated)
    if digits and "12345678".startswith(digits):
        return "<"
    if digits and "87654321".endswith(digits):
        return ">"
    if digits == "3412":
        return "PDP"
    raise CytoruleError(f"its byte order ($BYTEORD) is '{stated}', which FCS does not define.")


def _events(
    path: Path,
    size: int,
    header: Header,
    storage: list[Storage],
    channels: tuple[Channel, ...],
    repairs: list[str],
) -> tuple[int, Callable[[int, int], Values]]:
    """Return the number of events and the function that reads a range of them."""
    if not all(item.size for item in storage):
        values = _separated_ascii(path, size, header, channels)
        return len(values), lambda start, stop: values[start:stop]
    start, events = _locate(header, size, sum(item.size for item in storage), repairs)
    order = (
        "<" if all(item.kind == "A" for item in storage) else _byte_order(header.keywords.get("$BYTEORD", ""))
    )
    if order == "PDP" and any(item.size not in (1, 2, 4) for item in storage):
        raise CytoruleError("byte order 3,4,1,2 is defined only for values of 8, 16 or 32 bits.")
    # Single precision serves where it holds each value as exactly as the file does.
    single = all(
        item.fits_single and (item.kind == "F" or is_time(c.name) or (c.gain == 1 and not c.decades))
        for item, c in zip(storage, channels, strict=True)
    )
    return events, Segment(
        path, header.base + start, order, storage, channels, np.float32 if single else np.float64
    )


def _offsets(header: Header) -> dict[str, tuple[int, int]]:
    """Return the stated places of DATA that could be true, the more trustworthy first."""
    in_text = whole(header.keywords.get("$BEGINDATA")), whole(header.keywords.get("$ENDDATA"))
    return {
        source: (start, end)
        for source, (start, end) in (("HEADER", header.data), ("TEXT", in_text))
        if start >= HEADER_BYTES
        and start not in _UNKNOWN_OFFSETS
        and not header.text[0] <= start < header.text[1]
    }


def _locate(header: Header, size: int, width: int, repairs: list[str]) -> tuple[int, int]:
    """Return where DATA starts and how many events it holds."""
    places = _offsets(header)
    events = whole(header.keywords.get("$TOT"))
    if not events:
        lengths = [end - start + 1 for start, end in places.values() if end not in _UNKNOWN_OFFSETS]
        events = next((length // width for length in lengths if length > 2), 0)
        if not events:
            return 0, 0
        repairs.append("$TOT is missing or 0, so events were counted from the length of the data.")
    if not places:
        raise CytoruleError("neither its header nor its keywords say where the data are.")
    needed = events * width
    spare = {source: end - start + 1 - needed for source, (start, end) in places.items()}
    for source in [source for source in places if abs(spare[source]) <= 1] or places:
        start, end = places[source]
        if start + needed <= size and (spare[source] >= -1 or end in _UNKNOWN_OFFSETS):
            if 100 <= events <= spare[source] and spare[source] % events <= 1 and end not in _UNKNOWN_OFFSETS:
                raise CytoruleError(
                    f"its keywords describe events of {width} bytes, and its data hold {events:,} events of "
                    f"{width + spare[source] // events}. Export it again."
                )
            if len(set(places.values())) > 1 or source == "TEXT":
                repairs.append(
                    f"HEADER and TEXT do not agree on where the data are; {source} fits and was used."
                )
            if spare[source] and end not in _UNKNOWN_OFFSETS:
                repairs.append(
                    f"The stated end of the data is {spare[source]:+,} bytes off; $TOT was trusted."
                )
            return start, events
        if abs(spare[source]) <= 1 and start + needed > size:
            break  # reading from the other place would shift every value of a truncated file
    found = max(0, min(size, size if end in _UNKNOWN_OFFSETS else end + 1) - start)
    bits = sum(whole(header.keywords.get(f"$P{n + 1}B")) for n in range(whole(header.keywords["$PAR"])))
    if width < bits < 8 * width and abs(found - events * bits / 8) <= 1:
        raise CytoruleError(
            "its values are packed across bytes, which is not supported. Export it as FCS 3.1."
        )
    raise CytoruleError(
        f"it is truncated or damaged: {events:,} events need {needed:,} bytes of data and {found:,} were found. "
        "Copy or export it again."
    )


def _separated_ascii(path: Path, size: int, header: Header, channels: tuple[Channel, ...]) -> Values:
    start, end = next(iter(_offsets(header).values()), (0, -1))
    with path.open("rb") as file:
        file.seek(header.base + min(start, size))
        words = file.read(max(0, min(end + 1, size) - start)).replace(b",", b" ").split()
    needed = len(channels) * whole(header.keywords.get("$TOT")) or len(words)
    if len(words) != needed or needed % len(channels) or any(len(word) > 64 for word in words):
        raise CytoruleError(f"it is truncated or damaged: {needed:,} values expected, {len(words):,} found.")
    stored = ascii_numbers(np.array(words, dtype=bytes), "it").reshape(-1, len(channels))
    with np.errstate(all="ignore"):
        return np.column_stack([channel.scale_values(stored[:, j]) for j, channel in enumerate(channels)])
