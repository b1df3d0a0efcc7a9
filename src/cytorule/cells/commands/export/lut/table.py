"""Integer look-up tables: their file, and the runtime that decides events. docs/lut.md defines both."""

import math
import os
import struct
import zlib
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike, NDArray

from cytorule.arrays import Floats, Mask, Values
from cytorule.cells.commands.export.lut import kernels
from cytorule.cells.commands.export.lut.kernels import CHUNK, PRECISION, Entries
from cytorule.data.channels import match_all
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import already_compensated
from cytorule.errors import CytoruleError
from cytorule.io.paths import existing_file
from cytorule.wording import listing

MAGIC, VERSION = b"CYTO-LUT", 1
PREFIX = struct.Struct("<8sII")  # magic, version, bytes of header
CODE_BITS, MATRIX_BITS, MOST_EXPONENT = 30, 31, 100
NATIVE = frozenset(map(np.dtype, ["u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"]))  # read without a copy
MOST_BY_BITS = 16  # inputs; each needs up to 2 MB for that faster route


class Input(Struct, frozen=True):
    """A channel's stored value times 2**exponent, cut to a whole number, is its code, of at most `bits` bits."""

    channel: Channel
    whole: bool  # the values are whole numbers from 0 up; otherwise any number of either sign
    exponent: Annotated[int, Meta(ge=-MOST_EXPONENT, le=MOST_EXPONENT)]
    bits: Annotated[int, Meta(ge=1, le=CODE_BITS)]

    @property
    def limits(self) -> tuple[float, float, float]:
        """The factor, and the least and greatest value in range."""
        greatest = math.nextafter(2.0 ** (self.bits - self.exponent), 0)
        return 2.0**self.exponent, 0 if self.whole else -greatest, greatest


class Term(Struct, frozen=True):
    axis: int
    zero: int  # where the entry for slot 0 is


class Condition(Struct, frozen=True):
    """Met when its terms' entries add up to more than `threshold`."""

    name: str
    threshold: int
    terms: Annotated[tuple[Term, ...], Meta(min_length=1)]


class Header(Struct, frozen=True):
    written_by: str
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    matrix: tuple[tuple[int, ...], ...]  # axes by inputs; with none, the axes are the inputs
    compressed: bool
    conditions: tuple[Condition, ...]

    def slots(self, axis: int) -> range:
        """Return every slot that an axis can give."""
        if not 0 <= axis < len(self.matrix or self.inputs):
            raise CytoruleError(f"it has no axis {axis}")
        bits = CODE_BITS if self.matrix else self.inputs[axis].bits
        count = (bits - PRECISION + 1) << PRECISION if self.compressed and bits > PRECISION else 1 << bits
        return range(0 if not self.matrix and self.inputs[axis].whole else 1 - count, count)


class LookupTable:
    """Decides events from their values as the instrument stores them, before compensation and any scale.

    Values come in the order of `channels`. An event with a value out of range, or NaN, is not kept.
    One table can serve several threads.
    """

    def __init__(self, header: Header, entries: Entries) -> None:
        _check(header, entries)
        self.header, self.entries = header, entries
        self.channels = tuple(item.channel.name for item in header.inputs)
        self._limits = np.ascontiguousarray(np.tile(np.array([i.limits for i in header.inputs]).T, CHUNK))
        plan = [header.compressed, len(header.inputs), len(header.matrix), *np.ravel(header.matrix)]
        for condition in header.conditions:
            for number, term in enumerate(condition.terms, 1):
                plan += [term.axis, term.zero, number == len(condition.terms), condition.threshold]
        self._plan = np.array(plan, dtype=np.int64)
        self._unread = np.empty(1, bool)
        self._by_bits: dict[np.dtype[Any], tuple[int, tuple[Entries, ...]] | None] = {}

    def keeps(self, event: ArrayLike) -> bool:
        """Return whether to keep one event: a value for each of `channels`."""
        if not (type(event) is np.ndarray and event.ndim == 1 and event.dtype in NATIVE):
            event = self._array(event, 1)
        kept = kernels.decide(event, self._limits, self._plan, self.entries, self._unread)
        if kept < 0:
            raise self._refusal(kept, event.shape)
        return kept == 1

    def decide(self, events: ArrayLike) -> Mask:
        """Return which to keep of a block of events by `channels`. For a stream: `map(table.decide, blocks)`."""
        block = self._array(events, 2)
        if block.shape[1] != len(self.channels):
            raise self._refusal(kernels.WRONG_LENGTH, block.shape)
        values, keep = block.reshape(-1), np.empty(len(block), bool)
        if values.dtype not in self._by_bits:
            self._by_bits[values.dtype] = self._tables_by_bits(values.dtype)
        if route := self._by_bits[values.dtype]:
            words = values.view(f"u{values.itemsize}")
            kernels.decide_by_bits(words, *route, self.header.conditions[0].threshold, keep)
        elif kernels.decide(values, self._limits, self._plan, self.entries, keep) < 0:
            raise self._refusal(kernels.NOT_WHOLE, block.shape)
        return keep

    def bind(self, sample: Sample) -> Callable[[Values], Mask]:
        """Return the function that decides blocks of a file as `cytorule.read` gives them, matching by name."""
        inputs = self.header.inputs
        columns = match_all(sample, [item.channel for item in inputs])
        names = [sample.channels[column].name for column in columns]
        if already_compensated(names) != already_compensated(self.channels):
            raise CytoruleError(
                f"The table reads {listing(self.channels)}, and {sample.name} has {listing(names)}: one is "
                "compensated and the other is not. Export the table again with that file as --sample."
            )

        def decide(block: Values) -> Mask:
            stored = np.empty((len(block), len(inputs)))
            for values, item, column in zip(stored.T, inputs, columns, strict=True):
                values[:] = stored_values(item.channel, block[:, column])
                if item.whole:  # undoing an amplifier leaves a little rounding
                    np.copyto(values, values.round(), where=np.isclose(values, values.round(), 1e-12, 1e-6))
            return self.decide(stored)

        return decide

    def dumps(self) -> bytes:
        """Return the bytes of a table file."""
        header = msgspec.json.encode(self.header)
        header += b" " * (-len(header) % 4)
        body = PREFIX.pack(MAGIC, VERSION, len(header)) + header + self.entries.astype("<i4").tobytes()
        return body + zlib.crc32(body).to_bytes(4, "little")

    def _array(self, events: Any, dimensions: int) -> NDArray[Any]:
        if hasattr(events, "to_numpy") or hasattr(events, "mask"):
            raise CytoruleError(
                f"The table takes plain values in the order {listing(self.channels, 60)}. "
                "To match columns by name, use `table.bind(cytorule.read(...))`."
            )
        native = isinstance(events, np.ndarray) and events.dtype in NATIVE
        try:
            array = np.asarray(events, None if native else np.float64, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise CytoruleError(f"The table decides numbers: {error}.") from None
        if array.ndim != dimensions:
            raise self._refusal(kernels.WRONG_LENGTH, array.shape)
        return array

    def _refusal(self, reason: int, shape: tuple[int, ...]) -> CytoruleError:
        if reason == kernels.WRONG_LENGTH:
            return CytoruleError(
                f"The table needs {len(self.channels)} values for an event ({listing(self.channels, 60)}): one "
                f"event for `keeps`, rows of them for `decide`. It was given an array of shape {shape}."
            )
        whole = listing(item.channel.name for item in self.header.inputs if item.whole)
        return CytoruleError(
            f"The table needs whole numbers for {whole}, as the instrument stores them, and was given fractions. "
            "For the scale values of a file, use `table.bind(sample)`; for a file that is stored in another "
            "way, export the table again with it as --sample."
        )

    def _tables_by_bits(self, dtype: np.dtype[Any]) -> tuple[int, tuple[Entries, ...]] | None:
        """Fold range, code and slot into one table an input, where a value's leading bits settle all three."""
        header = self.header
        if header.matrix or len(header.conditions) > 1 or len(header.inputs) > MOST_BY_BITS:
            return None
        if dtype == np.float32 and header.compressed and not any(item.whole for item in header.inputs):
            shift = 23 - PRECISION
        elif dtype.itemsize <= 2:
            shift = 0
        else:
            return None
        words = np.arange(0, 256**dtype.itemsize, 1 << shift).astype(f"u{dtype.itemsize}")
        with np.errstate(invalid="ignore"):  # some of the words are signalling NaNs
            values = words.view(dtype).astype(np.float64)
        tables = np.full((len(header.inputs), len(values)), -(2**31), np.int32)
        for axis, item in enumerate(header.inputs):
            factor, least, greatest = item.limits
            valid = (values >= least) & (values <= greatest)
            slots = (values[valid] * factor).astype(np.int32)
            if header.compressed:
                kernels.to_slots(slots)
            terms = [term for term in header.conditions[0].terms if term.axis == axis]
            tables[axis, valid] = sum(self.entries[term.zero + slots] for term in terms)
        return shift, tuple(tables)


def stored_values(channel: Channel, values: Values) -> Floats:
    """Undo `Channel.scale_values`."""
    exact = values.astype(np.float64)
    with np.errstate(all="ignore"):  # what no amplifier gives becomes NaN or infinite, which is out of range
        if channel.decades and channel.range:
            return np.log10(exact / channel.offset) * (channel.range / channel.decades)
        return exact * channel.gain


def _check(header: Header, entries: Entries) -> None:
    """Refuse whatever would make a kernel read out of bounds or overflow."""
    if not header.conditions:
        raise CytoruleError("it has no conditions")
    if any(len(row) != len(header.inputs) or sum(map(abs, row)) >= 2**MATRIX_BITS for row in header.matrix):
        raise CytoruleError("its matrix has the wrong shape or size")
    for condition in header.conditions:
        greatest = abs(condition.threshold)
        for term in condition.terms:
            slots = header.slots(term.axis)
            if term.zero + slots.start < 0 or term.zero + slots.stop > len(entries):
                raise CytoruleError("a term lies outside its entries")
            own = entries[term.zero + slots.start : term.zero + slots.stop]
            greatest += max(int(own.max()), -int(own.min()))
        if greatest >= 2**31:
            raise CytoruleError("its sums do not fit 32 bits")


def loads(document: bytes, name: str) -> LookupTable:
    """Return the table in the bytes of a table file called `name`."""
    try:
        if not document.startswith(MAGIC):
            raise CytoruleError("it does not begin as one")
        body, checksum = document[:-4], int.from_bytes(document[-4:], "little")
        if zlib.crc32(body) != checksum:
            raise CytoruleError("it is damaged or cut short, since its checksum is wrong")
        _, version, length = PREFIX.unpack_from(body)
        if version != VERSION:
            raise CytoruleError(
                f"it has format {version}, and this version of cytorule reads format {VERSION}"
            )
        start = PREFIX.size + length
        header = msgspec.json.decode(body[PREFIX.size : start], type=Header)
        return LookupTable(header, np.frombuffer(body, "<i4", offset=start).astype(np.int32))
    except (msgspec.MsgspecError, struct.error, ValueError, RecursionError) as error:
        raise CytoruleError(
            f"{name} is not a usable look-up table: {error}. Make one with `cytorule cells export --to lut`."
        ) from None


def load_lut(path: str | os.PathLike[str]) -> LookupTable:
    """Return the look-up table in a file written by `cells export --to lut`."""
    file = existing_file(path)
    with file.open("rb") as stream:
        start = stream.read(len(MAGIC))  # a large file of another kind is not read
        return loads(start + stream.read() if start == MAGIC else start, str(file))
