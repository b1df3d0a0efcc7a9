"""Compile a model to integer look-up tables that keep only events which the model keeps.

Every rounding is against the event: an entry is the least that its curve can be anywhere in its slot.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from cytorule.arrays import Floats, Ints, Values
from cytorule.cells.commands.export.lut.conditions import OTHERWISE, Inequality, Recipe, inequalities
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
    stored_values,
)
from cytorule.cells.commands.export.probes import stand_in
from cytorule.cells.model import CellModel
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import already_compensated
from cytorule.errors import CytoruleError
from cytorule.preprocessing.scales import Linear
from cytorule.version import __version__
from cytorule.wording import listing

DIRECT_BITS = 16  # whole numbers up to this size each get an entry of their own
HEADROOM, MOST_HEADROOM = 64, 4096  # the top of a range, as a multiple of the brightest usual values
SUM_BITS = 30


def compile_lut(model: CellModel, sample: Sample | None = None) -> LookupTable:
    """Return the table for the instrument that measured `sample`, or else the training files."""
    sample = sample or _like_training(model)
    parts = inequalities(model, sample)
    recipes = list(dict.fromkeys(recipe for part in parts for recipe, _ in part.terms))
    columns = np.flatnonzero(np.any(recipes, axis=0)).tolist()
    weights = np.array(recipes)[:, columns]
    mixed = not np.isin(weights, (0, 1)).all() or len(recipes) != np.count_nonzero(weights)
    events = sample.preview()
    usual = _usual(model, sample, events)[columns]
    channels = [structs.replace(sample.channels[column], voltage=None) for column in columns]
    codings = [tuple(_input(channel, size, mixed) for channel, size in zip(channels, usual, strict=True))]
    linear = all(isinstance(scale, Linear) for scale in model.preprocessing.scales)
    if linear and not mixed and not any(channel.integer for channel in channels):
        # Steps that grow with the value are too coarse for values that are already logarithms.
        codings.append(tuple(_even_input(channel, usual.max()) for channel in channels))
    tables = [_compiled(parts, dict(zip(recipes, weights, strict=True)), each, mixed) for each in codings]
    return max(tables, key=lambda table: table.bind(sample)(events).sum()) if tables[1:] else tables[0]


def _compiled(
    parts: list[Inequality], weights: dict[Recipe, Floats], inputs: tuple[Input, ...], mixed: bool
) -> LookupTable:
    """`weights` gives each compensated channel as a weight on each input."""
    axes = [_Axis(row, inputs, mixed) for row in weights.values()]
    header = Header(
        written_by=f"cytorule {__version__}",
        inputs=inputs,
        matrix=tuple(tuple(axis.coefficients.tolist()) for axis in axes) if mixed else (),
        compressed=any(item.bits > DIRECT_BITS for item in inputs),
        conditions=(),
    )
    numbers = range(len(axes)) if mixed else [int(row.argmax()) for row in weights.values()]
    places = dict(zip(weights, numbers, strict=True))
    ends = {n: axis.ends(header.slots(n), header.compressed) for n, axis in zip(numbers, axes, strict=True)}

    tables: list[Ints] = []
    conditions = []
    for part in parts:
        own = [places[recipe] for recipe, _ in part.terms]
        threshold, entries = _quantised(part, [ends[number] for number in own])
        terms = []
        for number, table in zip(own, entries, strict=True):
            terms.append(Term(number, sum(map(len, tables)) - header.slots(number).start))
            tables.append(table)
        conditions.append(Condition(part.name, threshold, tuple(terms)))
    header = structs.replace(header, conditions=tuple(conditions))
    return LookupTable(header, np.concatenate(tables).astype(np.int32))


def measurable(sample: Sample) -> Sample:
    """Return made-up events moved to the nearest values that the instrument can store."""

    def rows(start: int, stop: int) -> Values:
        values = sample.rows(start, stop).astype(np.float64)
        for column, channel in zip(values.T, sample.channels, strict=True):
            if channel.integer and channel.range:
                stored = np.nan_to_num(stored_values(channel, column)).round()
                column[:] = channel.scale_values(stored.clip(0, channel.range - 1))
        return values

    return replace(sample, rows=rows)


def _like_training(model: CellModel) -> Sample:
    pre = model.preprocessing
    compensated = pre.compensated or pre.from_tables
    if model.parent or (compensated and not already_compensated([c.name for c in pre.channels])):
        raise CytoruleError(
            f"The model {'has a parent gate' if model.parent else 'compensates its files'}, so its look-up table "
            "needs the channels and spillover matrix of the instrument. Add --sample FILE, an FCS file from the sort."
        )
    return stand_in(model)


def _usual(model: CellModel, sample: Sample, events: Values) -> Floats:
    """Return the size of each column's brightest scale values, in the sample or in training, outliers aside."""
    sizes = np.nan_to_num(np.abs(events.astype(np.float64)), posinf=0)
    usual = np.quantile(sizes, 0.995, axis=0) if len(sizes) else np.zeros(len(sample.channels))
    binding = model.preprocessing.bind(sample)
    for column, scale, marks in zip(binding.columns, binding.scales, model.reference.landmarks, strict=False):
        usual[column] = max(usual[column], np.abs(scale.inverse(marks)).max())
    return usual


def _input(channel: Channel, usual: float, mixed: bool) -> Input:
    """Choose a channel's range and code. Inputs to a matrix all fill their codes, whatever their ranges."""
    stated, usual = channel.range or 0, usual * channel.gain or channel.range or 1
    whole = channel.integer and stated > 0
    if whole:
        top = min(stated, max(2**CODE_BITS, MOST_HEADROOM * usual))
    else:  # floats exceed the stated range, which may also be far too large
        top = max(HEADROOM * usual, min(2 * stated, MOST_HEADROOM * usual))
    span = math.ceil(math.log2(max(top, 2) if whole else top))
    bits = min(span, CODE_BITS) if whole and not mixed else CODE_BITS
    exponent = min(max(bits - span, -MOST_EXPONENT), MOST_EXPONENT)
    return Input(channel, whole, exponent, bits)


def _even_input(channel: Channel, usual: float) -> Input:
    """Return a code with equal steps, which reaches at least twice as far as the usual values."""
    span = math.ceil(math.log2(2 * usual * channel.gain or 1))
    return Input(channel, False, min(max(DIRECT_BITS - span, -MOST_EXPONENT), MOST_EXPONENT), DIRECT_BITS)


class _Axis:
    """A compensated channel as a code. Its true value is within `slack` codes, and one further out if `cut`."""

    def __init__(self, weights: Floats, inputs: tuple[Input, ...], mixed: bool) -> None:
        used = [item for item, weight in zip(inputs, weights, strict=True) if weight]
        steps = np.array([2.0**-item.exponent for item in inputs])  # of stored values, for one code
        if len(used) == 1:
            self.channel, self.weight, shares = used[0].channel, weights.sum(), steps * (weights != 0)
        elif amplified := [item.channel.name for item in used if item.channel.decades]:
            raise CytoruleError(
                f"Compensation mixes the log-amplified {listing(amplified)}, which a look-up table cannot do. "
                "Compensate on the instrument and fit with --compensation none, or use --to gatingml; "
                f"or {OTHERWISE}."
            )
        else:
            self.channel, self.weight = Channel("compensated"), 1.0
            shares = weights * steps / [item.channel.gain for item in inputs]
        self.unit = np.abs(shares).sum() * (1 + 1e-6 if mixed else 1)
        self.coefficients = np.round(shares / self.unit * 2**MATRIX_BITS).astype(np.int64)

        # A code is cut towards zero. A matrix's sum is cut too, and each rounded coefficient adds a quarter.
        self.cut = not mixed and (not used[0].whole or used[0].exponent < 0)
        self.slack = 3 + len(used) / 4 if mixed else 0.0
        if any(item.channel.gain != 1 for item in used):  # the model may divide in single precision
            self.slack += 2.0 ** (used[0].bits - 23)

    def ends(self, slots: range, compressed: bool) -> Floats:
        """Return the compensated scale values at the two ends of each slot, as 2 x slots."""
        sizes = np.abs(np.array(slots)) + np.array([[0], [1]])
        if compressed:
            dropped = np.maximum((sizes >> PRECISION) - 1, 0)
            sizes = (sizes - (dropped << PRECISION)) << dropped
        inner, outer = (
            sizes[0] - self.slack - self.cut * (sizes[0] == 0),
            sizes[1] - 1 + self.slack + self.cut,
        )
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
        raise CytoruleError(f"'{part.name}' has no finite table over the instrument's range; {OTHERWISE}.")
    scale = 2**SUM_BITS / size
    return math.ceil(-part.constant * scale), [np.floor(values * scale).astype(np.int64) for values in least]
