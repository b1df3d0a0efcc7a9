"""Compile a model to integer look-up tables that keep only events which the model keeps.

Every rounding counts against keeping the event: an entry is the least that its curve can be anywhere in its slot.
"""

import math

import numpy as np
from msgspec import structs

from cytorule.arrays import Floats, Ints, Values
from cytorule.cells.commands.export.lut.conditions import ColumnWeights, Inequality, cannot_hold, inequalities
from cytorule.cells.commands.export.lut.kernels import PRECISION
from cytorule.cells.commands.export.lut.table import (
    CODE_BITS,
    MATRIX_BITS,
    MOST_EXPONENT,
    Condition,
    Header,
    Input,
    LookupTable,
    Term,
)
from cytorule.cells.commands.export.probes import stand_in
from cytorule.cells.model import CellModel
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import already_compensated
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.preprocessing.scales import Linear
from cytorule.version import __version__
from cytorule.wording import listing

DIRECT_BITS = 16  # whole numbers up to this size each get an entry of their own
SUM_BITS = 30  # a condition's entries are scaled to add up to at most this size, which fits 32-bit arithmetic

# A table rejects an event that is out of its range, and a wider range means coarser codes. So the range reaches
# between these multiples of a channel's bright values, as near to the instrument's stated range as they allow.
LEAST_HEADROOM, MOST_HEADROOM = 64, 4096
BRIGHT_QUANTILE = 0.995  # what counts as a channel's bright values, leaving out outliers


def compile_lut(model: CellModel, sample: Sample | None = None) -> LookupTable:
    """Return the table for the instrument that measured `sample`, or else the training files."""
    sample = sample or _like_training(model)
    parts = inequalities(model, sample)

    # The table's inputs are the file's columns that any of the compensated channels draws on.
    compensated = list(dict.fromkeys(weights for part in parts for weights, _ in part.terms))
    columns = np.flatnonzero(np.any(compensated, axis=0)).tolist()
    matrix = np.array(compensated)[:, columns]
    only_picks_columns = np.isin(matrix, (0, 1)).all() and len(compensated) == np.count_nonzero(matrix)
    mixed = not only_picks_columns
    weights = dict(zip(compensated, matrix, strict=True))

    events = sample.preview()
    bright = _bright_values(model, sample, events)[columns]
    channels = [structs.replace(sample.channels[column], voltage=None) for column in columns]
    inputs = tuple(_input(channel, size, mixed) for channel, size in zip(channels, bright, strict=True))
    table = _compiled(parts, weights, inputs, mixed)

    # Slots normally widen as values grow, which is too coarse for values that are already logarithms. Floats
    # that the model takes as they are may be such values, so try even slots too, and take the higher yield.
    unscaled = all(isinstance(scale, Linear) for scale in model.preprocessing.scales)
    if unscaled and not mixed and not any(channel.integer for channel in channels):
        even_inputs = tuple(_even_input(channel, bright.max()) for channel in channels)
        even_table = _compiled(parts, weights, even_inputs, mixed)
        if even_table.bind(sample)(events).sum() > table.bind(sample)(events).sum():
            return even_table
    return table


def _compiled(
    parts: list[Inequality], weights: dict[ColumnWeights, Floats], inputs: tuple[Input, ...], mixed: bool
) -> LookupTable:
    """`weights` gives each compensated channel as a weight on each input. If `mixed`, that takes a matrix."""
    axes = [_Axis(row, inputs, mixed) for row in weights.values()]
    header = Header(
        written_by=f"cytorule {__version__}",
        inputs=inputs,
        matrix=tuple(tuple(axis.coefficients.tolist()) for axis in axes) if mixed else (),
        compressed=any(item.bits > DIRECT_BITS for item in inputs),
        conditions=(),
    )
    # With a matrix, each of its rows is an axis. Without one, each input is its own axis.
    numbers = range(len(axes)) if mixed else [int(row.argmax()) for row in weights.values()]
    axis_numbers = dict(zip(weights, numbers, strict=True))
    ends = {n: axis.ends(header.slots(n), header.compressed) for n, axis in zip(numbers, axes, strict=True)}

    tables: list[Ints] = []
    conditions = []
    for part in parts:
        own = [axis_numbers[channel] for channel, _ in part.terms]
        threshold, entries = _quantised(part, [ends[number] for number in own])
        terms = []
        for number, table in zip(own, entries, strict=True):
            first_entry = sum(map(len, tables))
            terms.append(Term(number, zero=first_entry - header.slots(number).start))
            tables.append(table)
        conditions.append(Condition(part.name, threshold, tuple(terms)))
    header = structs.replace(header, conditions=tuple(conditions))
    return LookupTable(header, np.concatenate(tables).astype(np.int32))


def _like_training(model: CellModel) -> Sample:
    """Return a stand-in for the training files, or refuse if the table depends on more than the model records."""
    preprocessing = model.preprocessing
    compensated = preprocessing.compensated or preprocessing.from_tables
    if model.parent is not None:
        cause = "has a parent gate"
    elif compensated and not already_compensated([channel.name for channel in preprocessing.channels]):
        cause = "compensates its files"
    else:
        return stand_in(model)
    raise CytoruleError(
        f"The model {cause}, so its look-up table needs the channels and spillover matrix of the instrument. "
        f"Give {option('sample')} an FCS file from the sort.",
        code="sample_needed",
        parameter="sample",
    )


def _bright_values(model: CellModel, sample: Sample, events: Values) -> Floats:
    """Return the size of each column's bright values, in the sample or in training, whichever is greater."""
    sizes = np.nan_to_num(np.abs(events.astype(np.float64)), posinf=0)
    bright = np.quantile(sizes, BRIGHT_QUANTILE, axis=0) if len(sizes) else np.zeros(len(sample.channels))
    binding = model.preprocessing.bind(sample)
    for column, scale, marks in zip(binding.columns, binding.scales, model.reference.landmarks, strict=False):
        bright[column] = max(bright[column], np.abs(scale.inverse(marks)).max())
    return bright


def _input(channel: Channel, bright: float, mixed: bool) -> Input:
    """Choose a channel's range and code."""
    stated_range = channel.range or 0
    stored_bright = bright * channel.gain
    if stored_bright == 0:
        stored_bright = stated_range or 1
    whole = channel.integer and stated_range > 0
    if whole:
        top = max(2, min(stated_range, max(2**CODE_BITS, MOST_HEADROOM * stored_bright)))
    else:  # floats may exceed the stated range, and it may also be far too large
        top = max(LEAST_HEADROOM * stored_bright, min(2 * stated_range, MOST_HEADROOM * stored_bright))
    range_bits = math.ceil(math.log2(top))
    # A whole number can be its own code. An input to a matrix uses every bit, so that the products stay precise.
    bits = min(range_bits, CODE_BITS) if whole and not mixed else CODE_BITS
    return Input(channel, whole, _allowed_exponent(bits - range_bits), bits)


def _even_input(channel: Channel, bright: float) -> Input:
    """Return a code with a slot for each value, which reaches at least twice as far as the bright values."""
    top = 2 * bright * channel.gain
    range_bits = math.ceil(math.log2(top)) if top else 0
    return Input(channel, whole=False, exponent=_allowed_exponent(DIRECT_BITS - range_bits), bits=DIRECT_BITS)


def _allowed_exponent(exponent: int) -> int:
    return min(max(exponent, -MOST_EXPONENT), MOST_EXPONENT)


class _Axis:
    """A compensated channel as a whole number, and how far from that number its true value may lie.

    Attributes
    ----------
    coefficients
        Its row of the table's matrix.
    unit
        The stored value that 1 on the axis stands for, which `channel` and `weight` turn into a compensated one.
    slack
        How far the true value may lie on either side, in units of the axis.
    truncated
        Whether a fraction was dropped, so that the true value may also lie up to 1 further from zero.
    """

    def __init__(self, weights: Floats, inputs: tuple[Input, ...], mixed: bool) -> None:
        used = [item for item, weight in zip(inputs, weights, strict=True) if weight]
        steps = np.array([2.0**-item.exponent for item in inputs])  # of stored values, for one code
        if len(used) == 1:
            self.channel, self.weight = used[0].channel, weights.sum()
            shares = np.where(weights != 0, steps, 0)
        elif amplified := [item.channel.name for item in used if item.channel.decades]:
            raise cannot_hold(
                f"Compensation mixes the log-amplified {listing(amplified)}, which a look-up table cannot do. "
                f"Compensate on the instrument and fit with {option('compensation', 'none')}, or use "
                f"{option('to', 'gatingml')}"
            )
        else:
            self.channel, self.weight = Channel("compensated"), 1.0
            shares = weights * steps / [item.channel.gain for item in inputs]
        # The unit is a little generous, so that the sum of a row stays under 2**MATRIX_BITS once it is rounded.
        self.unit = np.abs(shares).sum() * (1 + 1e-6 if mixed else 1)
        self.coefficients = np.round(shares / self.unit * 2**MATRIX_BITS).astype(np.int64)

        self.truncated = not mixed and (not used[0].whole or used[0].exponent < 0)
        # With a matrix, truncating the codes costs up to 1, and so does truncating their sum. Each rounded
        # coefficient adds up to a quarter, and 1 is to spare.
        self.slack = 3 + len(used) / 4 if mixed else 0.0
        if any(item.channel.gain != 1 for item in used):  # the model may divide in single precision
            self.slack += 2.0 ** (used[0].bits - 23)

    def ends(self, slots: range, compressed: bool) -> Floats:
        """Return the compensated scale values at the two ends of each slot, as 2 x slots."""
        # The least size of a value in each slot (row 0) and in the next slot outwards (row 1).
        sizes = np.abs(np.array(slots)) + np.array([[0], [1]])
        if compressed:  # undo `kernels.to_slots`
            dropped_bits = np.maximum((sizes >> PRECISION) - 1, 0)
            sizes = (sizes - (dropped_bits << PRECISION)) << dropped_bits
        least, greatest = sizes[0], sizes[1] - 1
        inner, outer = least - self.slack, greatest + self.slack
        if self.truncated:
            outer += 1
            inner[least == 0] -= 1  # values of either sign are truncated to 0
        codes = np.array([inner, outer]) * np.where(np.array(slots) < 0, -1, 1)
        return self.weight * self.channel.scale_values(codes * self.unit)


def _quantised(part: Inequality, ends: list[Floats]) -> tuple[int, list[Ints]]:
    """Return a threshold, and entries whose sum exceeds it only where the inequality holds.

    Such a sum is at least one unit clear of the boundary, far more than the model's own rounding.
    """
    with np.errstate(all="ignore"):
        least = [curve(own) for (_, curve), own in zip(part.terms, ends, strict=True)]
        size = abs(part.constant) + sum(np.abs(values).max() for values in least)
    if not 0 < size < np.inf:
        raise cannot_hold(
            f"'{part.name}' has no finite table over the instrument's range. Try another format"
        )
    scale = 2**SUM_BITS / size
    return math.ceil(-part.constant * scale), [np.floor(values * scale).astype(np.int64) for values in least]
