"""Where the events lie in an FCS file.

A file states this twice, in its HEADER and in its TEXT, and gives the number of events as $TOT. Instruments
get each of the three wrong at times, so the place that is used is one that agrees with $TOT.
"""

from typing import NamedTuple

from cytorule.errors import CytoruleError
from cytorule.io.fcs.damage import damaged, unsupported
from cytorule.io.fcs.text_segment import HEADER_BYTES, Header, whole

_NOT_STATED = (0, 99_999_999)  # what writers put for an offset that does not fit the HEADER's eight digits
# Spare bytes that divide evenly among at least this many events are no padding: each event is wider than stated.
_EVENTS_TO_SHOW_WIDTH = 100


class Place(NamedTuple):
    """The first and last byte of DATA, as one part of the file states them."""

    source: str  # HEADER or TEXT
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start + 1

    @property
    def has_end(self) -> bool:
        return self.end not in _NOT_STATED

    def fits(self, needed: int) -> bool:
        """Return whether it has the length needed. Many writers put the end one byte out."""
        return abs(self.length - needed) <= 1


def stated_places(header: Header) -> list[Place]:
    """Return the stated places that could be true, the more trustworthy first."""
    keywords = header.keywords
    in_text = Place("TEXT", whole(keywords.get("$BEGINDATA")), whole(keywords.get("$ENDDATA")))
    text_start, text_end = header.text
    return [
        place
        for place in (Place("HEADER", *header.data), in_text)
        if place.start >= HEADER_BYTES
        and place.start not in _NOT_STATED
        and not text_start <= place.start < text_end
    ]


def locate(header: Header, size: int, width: int, repairs: list[str]) -> tuple[int, int]:
    """Return where DATA starts and how many events it holds, for events of `width` bytes in `size` bytes of file."""
    places = stated_places(header)
    events = whole(header.keywords.get("$TOT"))
    if not events:
        # Writers give an empty DATA segment a length of up to two bytes.
        lengths = [place.length for place in places if place.has_end and place.length > 2]
        events = lengths[0] // width if lengths else 0
        if not events:
            return 0, 0
        repairs.append("$TOT is missing or 0, so events were counted from the length of the data.")
    if not places:
        raise damaged("neither its header nor its keywords say where the data are.")

    needed = events * width
    for place in [place for place in places if place.fits(needed)] or places:
        is_in_file = place.start + needed <= size
        if is_in_file and (place.length >= needed - 1 or not place.has_end):
            if place.source == "TEXT" or len({(other.start, other.end) for other in places}) > 1:
                repairs.append(
                    f"HEADER and TEXT do not agree on where the data are; {place.source} fits and was used."
                )
            if place.has_end and place.length != needed:
                _refuse_wider_events(place.length - needed, events, width)
                repairs.append(
                    f"The stated end of the data is {place.length - needed:+,} bytes off; $TOT was trusted."
                )
            return place.start, events
        if place.fits(needed):
            break  # the file is truncated, and reading from the other place would shift every value
    raise _too_short(header, place, size, events, width)


def _refuse_wider_events(spare: int, events: int, width: int) -> None:
    if _EVENTS_TO_SHOW_WIDTH <= events <= spare and spare % events <= 1:
        raise damaged(
            f"its keywords describe events of {width} bytes, and its data hold {events:,} events of "
            f"{width + spare // events}. Export it again."
        )


def _too_short(header: Header, place: Place, size: int, events: int, width: int) -> CytoruleError:
    """Return the refusal of data that have fewer bytes than their events need."""
    stop = min(size, place.end + 1) if place.has_end else size
    found = max(0, stop - place.start)
    channels = whole(header.keywords["$PAR"])
    bits = sum(whole(header.keywords.get(f"$P{n}B")) for n in range(1, channels + 1))
    if width < bits < 8 * width and abs(found - events * bits / 8) <= 1:
        return unsupported(
            "its values are packed across bytes, which is not supported. Export it as FCS 3.1."
        )
    return damaged(
        f"it is truncated or damaged: {events:,} events need {events * width:,} bytes of data and {found:,} were "
        "found. Copy or export it again."
    )
