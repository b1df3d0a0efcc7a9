"""A FlowJo workspace or Gating-ML file, and the populations that it defines for a sample."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating.adjusted import AdjustedGate, most_typical
from cytorule.gating.flowjo.clock import Clock
from cytorule.gating.flowjo.counts import Comparison, count_warnings
from cytorule.gating.gated_sample import GatedSample, bind
from cytorule.gating.geometry.axes import Signal
from cytorule.gating.population import Population
from cytorule.gating.sample_gates import DAMAGE, MOST_CLOCK_DRIFT, SampleGates, fingerprint
from cytorule.gating.signals import column_of
from cytorule.io.paths import existing_file
from cytorule.wording import listing

DIFFERS = "gate_differs_between_samples"
LEAST_REPORTED_DRIFT = 1e-3  # the warning gives the drift to 0.1%, so a smaller one has nothing to show


def read_gates(path: str | os.PathLike[str]) -> "GateFile":
    """Return the gates of a FlowJo 10 workspace or a Gating-ML 2.0 file.

    Parameters
    ----------
    path
        The file. Its kind is told from its content, whatever its name.
    """
    from cytorule.gating.markup import elements

    return GateFile(elements.load(existing_file(path)), Path(path).name)


class GateFile:
    """The gates in a file. Each is known by its name, or where that is ambiguous by a path such as `Live/CD3+`.

    Parameters
    ----------
    document
        The bytes of the file.
    name
        What to call it in messages.
    """

    def __init__(self, document: bytes, name: str):
        # Imported here so that a model with a parent gate can be applied without loading lxml.
        from cytorule.gating.flowjo.reader import Workspace
        from cytorule.gating.gatingml.reader import GatingML
        from cytorule.gating.markup import elements

        self.name = name
        root = elements.parse(document, name)
        self._reader: Workspace | GatingML
        with self._refusing_damage():
            if root.tag == elements.GATING + "Gating-ML":
                self._reader = GatingML(root, name)
            elif root.tag == "Workspace" and root.find("SampleList/Sample/SampleNode") is not None:
                self._reader = Workspace(root, name)
            else:
                raise ValueError("it is neither a FlowJo 10 workspace with samples nor Gating-ML 2.0")

    def gates_for(self, sample: Sample) -> SampleGates:
        """Return all of a sample's gates, or refuse if it could have several different sets."""
        candidates = self._candidates(sample)
        if len(candidates) > 1:
            selections = [each.select_all(sample) for each in candidates]
            if not _all_same([each.population if each else None for each in selections]):
                raise self._ambiguous(sample, "gates")
        return candidates[0]

    def bind(self, sample: Sample, name: str | None = None) -> GatedSample:
        """Return all of a sample's gates that can be evaluated, ready to run on its events.

        Parameters
        ----------
        sample
            From `cytorule.read`. It is refused if it lacks a channel that the gates need.
        name
            What to call it in messages, if not by its own name.
        """
        return bind(self.gates_for(sample), sample, name or sample.name)

    def paths(self, sample: Sample) -> list[str]:
        """Return the path of each of a sample's gates."""
        return list(self.gates_for(sample).tree.paths)

    def population(self, name: str, sample: Sample) -> Population:
        """Return a population as it is defined for one sample.

        Parameters
        ----------
        name
            The gate's name or, if that is repeated, the end of its path, such as "CD4/IFNg+".
        sample
            From `cytorule.read`. A file that a workspace does not list gets the gate on which the workspace's
            samples agree.
        """
        return self.shared(name, [sample])

    def shared(self, name: str, samples: Sequence[Sample]) -> Population:
        """Return the one definition of a population that holds for all `samples`, or refuse."""
        forms_by_sample = [self._forms(name, sample) for sample in samples]
        for populations in zip(*forms_by_sample, strict=True):
            first = populations[0]
            differing = [
                sample.name
                for sample, population in zip(samples, populations, strict=True)
                if not _all_same([first, population])
            ]
            if not differing:
                return _with_markers(first, samples)
        raise CytoruleError(
            f"In {self.name}, '{name}' is not the same for {samples[0].name} as for "
            f"{listing(differing, 4)}, and a model carries one gate. Give the samples the same gate, matrix "
            "and scales, or export the population as FCS files and use those.",
            code=DIFFERS,
            sample=differing[0],
        )

    def adjusted(self, name: str, samples: Sequence[Sample]) -> AdjustedGate:
        """Return each sample's own form of a population, and the one that a model should carry.

        Parameters
        ----------
        name
            The gate's name, or the end of its path.
        samples
            The training files. If their gates differ, the model carries the one that is most like the others.
        """
        try:
            shared = self.shared(name, samples)
        except CytoruleError as error:
            if error.code != DIFFERS:
                raise
            own = [self.population(name, sample) for sample in samples]
            typical = most_typical(name, own, samples)
            carried = _with_markers(typical.carried.with_signals(_without_marker), samples)
            return AdjustedGate(own, carried, typical.findings)
        return AdjustedGate([shared] * len(samples), shared, [])

    def warnings(self, names: Sequence[str], sample: Sample) -> list[Finding]:
        """Return warnings if the named gates may not suit the sample, or if they miss FlowJo's counts."""
        candidates = self._candidates(sample)
        complete = [each for each in candidates if all(each.tree.matches(name) for name in names)]
        gates = (complete or candidates)[0]
        numbers = [gates.find(name) for name in names]
        comparisons = []
        for name, number in zip(names, numbers, strict=True):
            if (flowjo_count := gates.flowjo_counts[number]) is not None:
                our_count = int(self.population(name, sample).members(sample).sum())
                comparisons.append(Comparison(gates.tree.paths[number], our_count, flowjo_count))
        selection = gates.select(numbers)
        warnings = gates.warnings(sample.name, selection.places) + count_warnings(sample.name, comparisons)

        # A shared time gate may run on the file's own clock, which shifts its limits. If the clocks differ by
        # more than MOST_CLOCK_DRIFT it keeps FlowJo's, so no warning is needed.
        if gates.clock is not None and selection.population.uses_flowjo_time:
            drift = gates.clock.drift(Clock.of(sample))
            if LEAST_REPORTED_DRIFT < drift <= MOST_CLOCK_DRIFT:
                message = (
                    f"The $BTIM and $ETIM of {sample.name} do not give the time axis in {self.name}, so the "
                    f"limits of a time gate that it shares with other files lie {drift:.1%} from FlowJo's."
                )
                warnings.append(Finding("time_gate_drift", "warning", message, sample=sample.name))
        return warnings

    def _forms(self, name: str, sample: Sample) -> list[Population]:
        """Return four ways to write one sample's population, the best for other files first.

        Samples with the same gate may have the same matrix, or each their own, and likewise for the clock. So
        the compensation is first left to each file and then written out; and both come first on exactly
        FlowJo's clock, and then on each file's own if that is close to it.
        """
        candidates = self._candidates(sample)
        candidates = [each for each in candidates if each.tree.matches(name)] or candidates
        written = [each.select([each.find(name)]).population for each in candidates]
        own = [each.with_own_matrix(one, sample) for each, one in zip(candidates, written, strict=True)]
        if not _all_same([each.with_clock(one, sample) for each, one in zip(candidates, own, strict=True)]):
            raise self._ambiguous(sample, f"'{name}' gate")

        gates, with_own_matrix = candidates[0], own[0]
        # A matrix that merely came with another file must never be applied to this one.
        with_fixed_matrix = with_own_matrix if gates.borrowed_matrix_is_acquired else written[0]
        return [
            gates.with_clock(population, sample, allow_drift=allow_drift)
            for allow_drift in (False, True)
            for population in (with_own_matrix, with_fixed_matrix)
        ]

    def _candidates(self, sample: Sample) -> list[SampleGates]:
        """Return each set of gates that may be the sample's."""
        with self._refusing_damage():
            return self._reader.candidates(sample)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):  # numbers that overflow are refused where they are used
                yield
        except DAMAGE as error:
            raise CytoruleError(f"{self.name} cannot be read: {error}.", code="invalid_gate_file") from None

    def _ambiguous(self, sample: Sample, what: str) -> CytoruleError:
        return CytoruleError(
            f"{sample.name} is not exactly one of the samples in {self.name}, and those it could be "
            f"differ in their {what}. Add it to the workspace once, gate it and save.",
            code="sample_not_in_workspace",
            sample=sample.name,
        )


def _all_same(populations: Sequence[Population | None]) -> bool:
    return len(populations) == 1 or len({fingerprint(population) for population in populations}) == 1


def _without_marker(signal: Signal) -> Signal:
    return replace(signal, marker="")


def _with_markers(population: Population, samples: Sequence[Sample]) -> Population:
    """Record the marker that all samples have on each detector, so that another panel is refused later."""
    for sample in samples:
        population.signals_in(sample)  # refuses a file that lacks a channel

    def with_marker(signal: Signal) -> Signal:
        detector = signal.name
        if isinstance(signal.compensation, int):
            matrix = population.matrices[signal.compensation]
            detector = matrix.channel_of(signal.name)
            if detector not in matrix.channels:  # a spectral dye has no detector of its own
                return signal
        markers = {sample.channels[column_of(sample, Signal(detector))].label for sample in samples}
        return replace(signal, marker=markers.pop()) if len(markers) == 1 else signal

    return population.with_signals(with_marker)
