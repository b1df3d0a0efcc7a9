"""A model's channels as axes, and shapes on those axes as gates under its parent."""

from collections.abc import Sequence

from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.data.spillover import COMPENSATED, Spillover, already_compensated
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Shape
from cytorule.gating.population import Gate, Population
from cytorule.io.outputs import distinct_names
from cytorule.preprocessing.compensation import detector_columns
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.preprocessing.scales import Log, plain


def model_axes(preprocessing: Preprocessing, parent: Population | None, sample: Sample) -> list[Axis]:
    """Return a model's channels as axes, under the sample's names."""
    binding = preprocessing.bind(sample)
    names = [sample.channels[column].name for column in binding.columns]
    matrix = binding.spillover
    if isinstance(preprocessing.compensation, Spillover) and matrix is not None:
        # The model has a matrix of its own, which `chained` puts after those of the parent.
        number = 0 if parent is None else len(parent.matrices)
        column_of = dict(zip(matrix.channels, detector_columns(sample, matrix), strict=True))
        dye_in = {column_of[matrix.channel_of(dye)]: dye for dye in matrix.dyes}
        signals = [
            Signal(dye_in[column], number) if column in dye_in else Signal(name)
            for column, name in zip(binding.columns, names, strict=True)
        ]
    else:
        # Even if this sample has no matrix, a rule for compensated values must ask other files for theirs.
        learnt_compensated = preprocessing.from_tables or (
            preprocessing.compensation == "auto" and preprocessing.compensated
        )
        needs_matrix = matrix is not None or (learnt_compensated and not already_compensated(names))
        signals = [Signal(name, "file" if needs_matrix else "none") for name in names]
    return [
        Axis(signal, scale, low=base.floor if isinstance(base := plain(scale), Log) else None)
        for signal, scale in zip(signals, preprocessing.scales, strict=True)
    ]


def chained(
    preprocessing: Preprocessing,
    parent: Population | None,
    shapes: Sequence[tuple[str, Shape]],
    *,
    outside: bool = False,
) -> Population:
    """Return the parent's gates and then named shapes on `model_axes`, each within the one before.

    With `outside`, each shape keeps the events that lie outside it.
    """
    gates = [] if parent is None else list(parent.gates)
    matrices = () if parent is None else parent.matrices
    if isinstance(preprocessing.compensation, Spillover):
        matrices += (preprocessing.compensation,)
    for name, shape in shapes:
        gates.append(Gate(name, shape, len(gates) - 1 if gates else None, outside))

    # Repeated names are numbered from the last gate back, so that the last keeps its own.
    names = distinct_names([gate.name for gate in reversed(gates)])[::-1]
    gates = [replace(gate, name=name) for gate, name in zip(gates, names, strict=True)]
    return Population(tuple(gates), matrices)


def named_as_in(
    sample: Sample | None, population: Population, axes: Sequence[Axis]
) -> tuple[Population, list[Axis | None]]:
    """Return gates and axes under a sample's own channel names, since other programs match them exactly.

    An axis that no gate is drawn on becomes None, and a matrix that none uses is dropped.
    """
    before = list(population.signals())
    renamed = {signal: signal for signal in before}
    if sample is not None:
        renamed = population.signals_in(sample).in_file
        if sample.kind != "fcs":
            # A table is taken as compensated and has no matrix, but the instrument's files will need theirs applied.
            for old, new in renamed.items():
                if old.compensation == "file" and not COMPENSATED.match(new.name):
                    renamed[old] = replace(new, compensation="file")
    population = population.with_signals(renamed.__getitem__)
    renamed = dict(zip(before, population.signals(), strict=True))  # with the matrices numbered again
    return population, [axis.with_signals(renamed) if axis.source in renamed else None for axis in axes]
