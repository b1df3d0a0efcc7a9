"""The DATA segment of an FCS file: stored bytes to scale values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Values
from cytorule.data.sample import BLOCK_VALUES, Channel
from cytorule.errors import CytoruleError
from cytorule.io.paths import Version


class Storage(NamedTuple):
    """How one channel is stored."""

    kind: str  # $DATATYPE: I (integer), F (float), D (double) or A (ASCII text)
    size: int  # bytes
    mask: int = 0  # for integers, the bits that count


@dataclass(frozen=True)
class Segment:
    """Events of equal width at a place in a file. Call it for the scale values of a range of them."""

    file: Version
    start: int
    order: str  # "<", ">", or "PDP" for byte order 3,4,1,2
    storage: Sequence[Storage]
    channels: Sequence[Channel]
    dtype: type[np.floating[Any]]

    def __call__(self, start: int, stop: int) -> Values:
        self.file.require_current()
        values = np.empty((stop - start, len(self.channels)), self.dtype)
        step = max(1, BLOCK_VALUES // len(self.channels))
        if len(values) <= step:
            self._fill(values, start)
        else:
            parallel.run(
                lambda at: self._fill(values[at : at + step], start + at), range(0, len(values), step)
            )
        return values

    def _fill(self, values: Values, first: int) -> None:
        """Read one block of events into `values`, which is small enough to stay in the cache between steps."""
        if not len(values):
            return
        width = sum(item.size for item in self.storage)
        # Where stored values are as wide as the result's, they are read straight into it and converted there.
        in_place = self._alike and width == values[0].nbytes and not any(c.decades for c in self.channels)
        raw = values.view(np.uint8) if in_place else np.empty((len(values), width), np.uint8)
        with self.file.path.open("rb") as file:
            file.seek(self.start + first * width)
            if file.readinto(raw.data) < raw.nbytes:
                raise self.file.changed()
        is_native_float = self.order == "<" and self.storage[0].kind in "FD"
        if self._amplified or not (in_place and is_native_float):
            with np.errstate(all="ignore"):
                self._convert(raw, values)

    @cached_property
    def _alike(self) -> bool:
        """Whether every channel has the same data type and width."""
        return len({(item.kind, item.size) for item in self.storage}) == 1

    @cached_property
    def _amplified(self) -> list[int]:
        """The channels whose scale values differ from their stored numbers."""
        return [j for j, channel in enumerate(self.channels) if channel.decades or channel.gain != 1]

    def _convert(self, raw: NDArray[np.uint8], values: Values) -> None:
        """Turn the bytes of some events into their scale values."""
        columns: dict[int, NDArray[Any]]  # the stored numbers of the channels that are not done yet
        if self._alike:
            stored = self._stored(raw, self.storage)
            values.reshape(-1)[...] = stored.reshape(-1)  # flat arrays convert in place, with no copy
            columns = {j: stored[:, j] if self.channels[j].decades else values[:, j] for j in self._amplified}
        else:
            ends = np.cumsum([item.size for item in self.storage])
            parts = np.split(raw, ends[:-1], axis=1)
            columns = {j: self._stored(parts[j].copy(), [item])[:, 0] for j, item in enumerate(self.storage)}
        for j, column in columns.items():
            channel, item = self.channels[j], self.storage[j]
            if channel.decades and item.kind == "I" and item.size <= 4 and item.mask < 2**16:
                # There are so few possible numbers that looking them up is quicker than taking powers.
                values[:, j] = _log_table(channel, item.mask).take(column)
            else:
                values[:, j] = channel.scale_values(column)

    def _stored(self, raw: NDArray[np.uint8], storage: Sequence[Storage]) -> NDArray[Any]:
        """Return the numbers in the bytes of channels that are all stored in one way. `raw` may be overwritten."""
        kind, size = storage[0].kind, storage[0].size
        if kind == "A":
            return ascii_numbers(raw.view(f"S{size}"), self.file.path.name)
        stored = _numbers(raw.reshape(len(raw), -1, size), self.order, "u" if kind == "I" else "f")
        if kind != "I":
            return stored
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        masks = [item.mask for item in storage]
        stored &= masks[0] if len(set(masks)) == 1 else np.array(masks, stored.dtype)
        # Signed integers convert to floats several times faster.
        return stored.view(np.int32) if stored.itemsize == 4 and max(masks) < 2**31 else stored


def _numbers(raw: NDArray[np.uint8], order: str, letter: str) -> NDArray[Any]:
    """View events by channels by bytes as events by channels."""
    size = raw.shape[2]
    if order == "PDP":  # little-endian 16-bit words, the high word first
        raw, order = (np.ascontiguousarray(raw[:, :, [2, 3, 0, 1]]) if size == 4 else raw), "<"
    spare = 2 ** math.ceil(math.log2(size)) - size
    if spare:  # NumPy has no integer of 3 bytes, say, so zeros are added at the high end
        raw = np.pad(raw, [(0, 0), (0, 0), (0, spare) if order == "<" else (spare, 0)])
    return raw.view(f"{order}{letter}{size + spare}")[:, :, 0]


def ascii_numbers(words: NDArray[np.bytes_], name: str) -> NDArray[np.float64]:
    """Return the numbers that the words of the file called `name` spell."""
    try:
        return words.astype(np.float64)
    except ValueError:
        raise CytoruleError(
            f"{name} cannot be read: its ASCII data are not all numbers.", code="damaged_fcs"
        ) from None


@lru_cache(maxsize=64)
def _log_table(channel: Channel, mask: int) -> NDArray[np.float64]:
    """Return the scale value of every number that a channel can store."""
    return channel.scale_values(np.arange(mask + 1))
