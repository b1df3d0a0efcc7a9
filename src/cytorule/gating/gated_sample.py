"""All of one sample's gates, matched to its channels and ready to run on its events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cytorule.arrays import Mask, Values
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.findings import Finding
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.population import Gate, Gated, Population
from cytorule.gating.sample_gates import SampleGates
from cytorule.gating.tree import PopulationTree
from cytorule.preprocessing.compensation import matrix_for
from cytorule.wording import counted


@dataclass(frozen=True)
class GatedSample:
    """The populations of a sample that can be evaluated. A sample without gates has an empty tree.

    Attributes
    ----------
    apply
        Gives the mask of each population of `tree` for a block of raw events.
    plots
        The axes on which the user drew each gate, x and then y. A Boolean gate has none.
    booleans
        The populations that combine others, by number. Their operands are numbers in `tree` too.
    flowjo_counts
        The count that FlowJo stored for each population, or None.
    matrix
        The compensation under which the gate file shows the sample, or else the file's own.
    findings
        The populations that were left out, and what was assumed.
    """

    tree: PopulationTree
    apply: Callable[[Values], Gated]
    plots: Sequence[tuple[Axis, ...]]
    booleans: Mapping[int, Boolean]
    flowjo_counts: Sequence[int | None]
    matrix: Spillover | None
    findings: Sequence[Finding]

    def masks(self, block: Values) -> list[Mask]:
        """Return which events of a raw block belong to each population."""
        return self.apply(block).masks


def bind(gates: SampleGates, sample: Sample, name: str) -> GatedSample:
    """Return the gates matched to a sample, which messages call `name`, or refuse if it lacks a channel."""
    usable = gates.usable()
    findings = gates.warnings(name, usable) + _left_out(gates, name)
    numbers = {old: new for new, old in enumerate(usable)}
    tree = PopulationTree(
        names=tuple(gates.tree.names[old] for old in usable),
        parents=tuple(None if (up := gates.tree.parents[old]) is None else numbers[up] for old in usable),
        paths=tuple(gates.tree.paths[old] for old in usable),
    )
    matrix = matrix_for(sample, "auto")
    selection = gates.select_all(sample)
    if selection is None:
        return GatedSample(tree, lambda block: Gated([], 0), [], {}, [], matrix, findings)

    population, places = selection
    apply_in_place_order = population.bind_all(sample)

    def apply(block: Values) -> Gated:
        masks, non_finite_events = apply_in_place_order(block)
        return Gated([masks[places[old]] for old in usable], non_finite_events)

    return GatedSample(
        tree,
        apply,
        plots=[_plot(gates, old, population, places[old]) for old in usable],
        booleans=_booleans(gates, numbers),
        flowjo_counts=[gates.flowjo_counts[old] for old in usable],
        matrix=population.matrices[0] if len(population.matrices) == 1 else matrix,
        findings=findings,
    )


def _booleans(gates: SampleGates, numbers: Mapping[int, int]) -> dict[int, Boolean]:
    """Return the Boolean gates under their new `numbers`. No reader makes one that keeps its outside."""
    return {
        new: Boolean(gate.region.operation, tuple((numbers[old], no) for old, no in gate.region.operands))
        for gate, new in ((gates.gates[old], new) for old, new in numbers.items())
        if isinstance(gate, Gate) and isinstance(gate.region, Boolean)
    }


def _plot(gates: SampleGates, number: int, population: Population, place: int) -> tuple[Axis, ...]:
    """Return a gate's axes as they were shown. A rectangle itself keeps no scales, since it needs none."""
    axes = population.gates[place].axes
    shown = gates.shown.get(number, axes)
    return tuple(
        axis if plot.signals[0].flowjo_time else Axis(axis.source, plot.scale, plot.low, plot.high)
        for axis, plot in zip(axes, shown, strict=True)
    )


def _left_out(gates: SampleGates, name: str) -> list[Finding]:
    if not gates.gates:
        message = f"{gates.source} has no gates for {name}."
        return [Finding("ungated_sample", "warning", message, sample=name)]
    findings = []
    for number, (reason, dependents) in gates.unusable().items():
        others = f", with {counted(len(dependents), 'population')} built on it" if dependents else ""
        message = f"In {name}, '{gates.tree.paths[number]}' is left out{others}: {reason}."
        findings.append(Finding("unusable_gate", "warning", message, sample=name))
    return findings
