"""Integer look-up tables: their file, and the runtime that decides events."""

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
from cytorule.cells.commands.export.lut.kernels import CHUNK, MANTISSA_BITS, PRECISION, Entries
from cytorule.data.channels import match_all
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import already_compensated
from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.io.paths import existing_file
from cytorule.wording import listing

MAGIC, VERSION = b"CYTO-LUT", 1
PREFIX = struct.Struct("<8sII")  # magic, version, bytes of header
CODE_BITS = 30  # the most that a code may have, which leaves room for its sign in 32 bits
MATRIX_BITS = 31  # the matrix holds fractions, multiplied by 2 to this power
MOST_EXPONENT = 100  # keeps every value that is in range within single precision
# These are read without a copy.
NATIVE_TYPES = frozenset(map(np.dtype, ["u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"]))
MOST_DIRECT_INPUTS = 16  # for the faster route of `_make_direct_tables`, which takes up to 2 MB an input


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
    """One look-up in a condition: `entries[zero + slot of the axis]`."""

    axis: int
    zero: int


class Condition(Struct, frozen=True):
    """Met when its terms' entries add up to more than `threshold`."""

    name: str
    threshold: int
    terms: Annotated[tuple[Term, ...], Meta(min_length=1)]


class Header(Struct, frozen=True):
    """All of a table but its entries."""

    written_by: str
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    matrix: tuple[tuple[int, ...], ...]  # axes by inputs; with none, the axes are the inputs
    compressed: bool  # whether large values share slots
    conditions: tuple[Condition, ...]

    def slots(self, axis: int) -> range:
        """Return every slot that an axis can give."""
        if not 0 <= axis < len(self.matrix or self.inputs):
            raise ValueError(f"it has no axis {axis}")
        bits = CODE_BITS if self.matrix else self.inputs[axis].bits
        count = 2**bits
        if self.compressed and bits > PRECISION:
            # Values under 2**PRECISION have a slot each, and every further bit adds as many slots again.
            count = (bits - PRECISION + 1) * 2**PRECISION
        never_negative = not self.matrix and self.inputs[axis].whole
        return range(0 if never_negative else 1 - count, count)


class LookupTable:
    """Decides events from their values as the instrument stores them, before compensation and any scale.

    Values come in the order of `channels`. An event with a value out of range, or NaN, is not kept.
    One table can serve several threads.
    """

    def __init__(self, header: Header, entries: Entries) -> None:
        _check(header, entries)
        self.header, self.entries = header, entries
        self.channels = tuple(item.channel.name for item in header.inputs)
        # The kernel takes its settings as two plain arrays, which `kernels.decide` describes. Passing more
        # arguments would cost more time than deciding one event does.
        self._limits = np.ascontiguousarray(
            np.tile(np.array([item.limits for item in header.inputs]).T, CHUNK)
        )
        plan = [header.compressed, len(header.inputs), len(header.matrix), *np.ravel(header.matrix)]
        for condition in header.conditions:
            for number, term in enumerate(condition.terms, 1):
                is_last = number == len(condition.terms)
                plan += [term.axis, term.zero, is_last, condition.threshold]
        self._plan = np.array(plan, dtype=np.int64)
        self._spare_mask = np.empty(1, bool)  # `keeps` never reads it, so threads can share it
        self._direct_tables: dict[np.dtype[Any], tuple[int, tuple[Entries, ...]] | None] = {}

    def keeps(self, event: ArrayLike) -> bool:
        """Return whether to keep one event: a value for each of `channels`."""
        if not (type(event) is np.ndarray and event.ndim == 1 and event.dtype in NATIVE_TYPES):
            event = self._array(event, 1)
        kept = kernels.decide(event, self._limits, self._plan, self.entries, self._spare_mask)
        if kept < 0:
            raise self._refusal(kept, event.shape)
        return kept == 1

    def decide(self, events: ArrayLike) -> Mask:
        """Return which to keep of a block of events by `channels`. For a stream: `map(table.decide, blocks)`."""
        block = self._array(events, 2)
        if block.shape[1] != len(self.channels):
            raise self._refusal(kernels.WRONG_LENGTH, block.shape)
        values, keep = block.reshape(-1), np.empty(len(block), bool)
        if values.dtype not in self._direct_tables:
            self._direct_tables[values.dtype] = self._make_direct_tables(values.dtype)
        if direct := self._direct_tables[values.dtype]:
            shift, tables = direct
            words = values.view(f"u{values.itemsize}")
            kernels.decide_directly(words, shift, tables, self.header.conditions[0].threshold, keep)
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
                f"compensated and the other is not. Export it again with that file as {option('sample')}.",
                code="compensation_mismatch",
                sample=sample.name,
            )

        def decide(block: Values) -> Mask:
            stored = np.empty((len(block), len(inputs)))
            for values, item, column in zip(stored.T, inputs, columns, strict=True):
                values[:] = stored_values(item.channel, block[:, column])
                if item.whole:  # undoing an amplifier leaves whole numbers slightly off
                    nearest = values.round()
                    np.copyto(values, nearest, where=np.isclose(values, nearest, rtol=1e-12, atol=1e-6))
            return self.decide(stored)

        return decide

    def dumps(self) -> bytes:
        """Return the bytes of a table file."""
        header = msgspec.json.encode(self.header)
        header = header.ljust(4 * math.ceil(len(header) / 4))  # so that the entries are aligned
        body = PREFIX.pack(MAGIC, VERSION, len(header)) + header + self.entries.astype("<i4").tobytes()
        return body + zlib.crc32(body).to_bytes(4, "little")

    def _array(self, events: Any, dimensions: int) -> NDArray[Any]:
        """Return events as an array that the kernels take. A data frame's names or a mask would be ignored."""
        if hasattr(events, "to_numpy") or hasattr(events, "mask"):
            raise CytoruleError(
                f"The table takes plain values in the order {listing(self.channels, 60)}. "
                "To match columns by name, use `table.bind(cytorule.read(...))`.",
                code="invalid_events",
            )
        native = isinstance(events, np.ndarray) and events.dtype in NATIVE_TYPES
        try:
            array = np.asarray(events, None if native else np.float64, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise CytoruleError(f"The table decides numbers: {error}.", code="invalid_events") from None
        if array.ndim != dimensions:
            raise self._refusal(kernels.WRONG_LENGTH, array.shape)
        return array

    def _refusal(self, reason: int, shape: tuple[int, ...]) -> CytoruleError:
        if reason == kernels.WRONG_LENGTH:
            return CytoruleError(
                f"The table needs {len(self.channels)} values for an event ({listing(self.channels, 60)}): one "
                f"event for `keeps`, rows of them for `decide`. It was given an array of shape {shape}.",
                code="invalid_events",
            )
        whole = listing(item.channel.name for item in self.header.inputs if item.whole)
        return CytoruleError(
            f"The table needs whole numbers for {whole}, as the instrument stores them, and was given fractions. "
            "For the scale values of a file, use `table.bind(sample)`; for a file that is stored in another "
            f"way, export the table again with it as {option('sample')}.",
            code="invalid_events",
        )

    def _make_direct_tables(self, dtype: np.dtype[Any]) -> tuple[int, tuple[Entries, ...]] | None:
        """Return a shift, and for each input a table that is indexed by a value's bits shifted right by it.

        That skips the range check, the code and the slot. It works for one condition with no matrix, on 8- or
        16-bit integers, or on floats whose leading bits settle their slot. Otherwise this returns None.
        """
        header = self.header
        if header.matrix or len(header.conditions) > 1 or len(header.inputs) > MOST_DIRECT_INPUTS:
            return None
        if dtype == np.float32 and header.compressed and not any(item.whole for item in header.inputs):
            shift = MANTISSA_BITS - PRECISION
        elif dtype.itemsize <= 2:
            shift = 0
        else:
            return None
        words = np.arange(0, 256**dtype.itemsize, 1 << shift).astype(f"u{dtype.itemsize}")
        with np.errstate(invalid="ignore"):  # some of the words are signalling NaNs
            values = words.view(dtype).astype(np.float64)
        # So low as to reject a value out of range.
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
        raise ValueError("it has no conditions")
    if any(len(row) != len(header.inputs) or sum(map(abs, row)) >= 2**MATRIX_BITS for row in header.matrix):
        raise ValueError("its matrix has the wrong shape or size")
    for condition in header.conditions:
        greatest = abs(condition.threshold)
        for term in condition.terms:
            slots = header.slots(term.axis)
            if term.zero + slots.start < 0 or term.zero + slots.stop > len(entries):
                raise ValueError("a term lies outside its entries")
            own = entries[term.zero + slots.start : term.zero + slots.stop]
            greatest += max(int(own.max()), -int(own.min()))
        if greatest >= 2**31:
            raise ValueError("its sums do not fit 32 bits")


def loads(document: bytes, name: str) -> LookupTable:
    """Return the table in the bytes of a table file called `name`."""
    try:
        if not document.startswith(MAGIC):
            raise ValueError("it does not begin as one")
        body, checksum = document[:-4], int.from_bytes(document[-4:], "little")
        if zlib.crc32(body) != checksum:
            raise ValueError("it is damaged or cut short, since its checksum is wrong")
        _, version, length = PREFIX.unpack_from(body)
        if version != VERSION:
            raise ValueError(f"it has format {version}, and this version of cytorule reads format {VERSION}")
        start = PREFIX.size + length
        header = msgspec.json.decode(body[PREFIX.size : start], type=Header)
        return LookupTable(header, np.frombuffer(body, "<i4", offset=start).astype(np.int32))
    except (msgspec.MsgspecError, struct.error, ValueError, RecursionError) as error:
        raise CytoruleError(
            f"{name} is not a usable look-up table: {error}. Make one with {command('cells export')} and "
            f"{option('to', 'lut')}.",
            code="invalid_lookup_table",
        ) from None


def load_lut(path: str | os.PathLike[str]) -> LookupTable:
    """Return the look-up table in a file.

    Parameters
    ----------
    path
        A file that was written by `cells.export` with `to="lut"`.
    """
    file = existing_file(path)
    with file.open("rb") as stream:
        start = stream.read(len(MAGIC))  # a large file of another kind is not read
        return loads(start + stream.read() if start == MAGIC else start, str(file))
