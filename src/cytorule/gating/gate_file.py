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
from cytorule.gating.axes import Signal
from cytorule.gating.clock import Clock
from cytorule.gating.population import Population
from cytorule.gating.signals import column_of
from cytorule.gating.tree import FAULTS, MOST_DRIFT, Tree, fingerprint
from cytorule.io.paths import existing_file
from cytorule.wording import listing

STRAY_SHARE, STRAY_EVENTS = 0.03, 10  # FlowJo evaluates polygons on bins, which explains less than this


def read_gates(path: str | os.PathLike[str]) -> "GateFile":
    """Return the gates of a FlowJo 10 workspace (.wsp) or a Gating-ML 2.0 file, told apart by content."""
    from cytorule.gating import markup

    return GateFile(markup.load(existing_file(path)), Path(path).name)


class GateFile:
    """Gates are named by their own name, or where that is ambiguous by a path such as `Live/CD3+`."""

    def __init__(self, document: bytes, name: str):
        from cytorule.gating import markup
        from cytorule.gating.flowjo import reader as flowjo
        from cytorule.gating.gatingml import reader as gatingml

        self.name = name
        root = markup.parse(document, name)
        self._reader: flowjo.Workspace | gatingml.GatingML
        with self._reading():
            if root.tag == markup.GATING + "Gating-ML":
                self._reader = gatingml.GatingML(root, name)
            elif root.tag == "Workspace" and root.find("SampleList/Sample/SampleNode") is not None:
                self._reader = flowjo.Workspace(root, name)
            else:
                raise ValueError("it is neither a FlowJo 10 workspace with samples nor Gating-ML 2.0")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):  # numbers that overflow are refused where they are used
                yield
        except FAULTS as error:
            raise CytoruleError(f"{self.name} cannot be read: {error}.") from None

    def _trees(self, sample: Sample) -> list[Tree]:
        with self._reading():
            return self._reader.trees(sample)

    def tree(self, sample: Sample) -> Tree:
        """Return all of a sample's gates."""
        trees = self._trees(sample)
        if len(trees) > 1 and not _same(*(tree.everything(sample)[0] for tree in trees)):
            raise self._unplaced(sample, "gates")
        return trees[0]

    def paths(self, sample: Sample) -> list[str]:
        """Return the path of each of a sample's gates."""
        return [node.path for node in self.tree(sample).nodes]

    def population(self, name: str, sample: Sample) -> Population:
        """Return a population as it is defined for `sample`.

        A file that a workspace does not list gets the gates on which the workspace's samples agree.
        """
        return self.shared(name, [sample])

    def shared(self, name: str, samples: Sequence[Sample]) -> Population:
        """Return the one definition of a population that holds for all `samples`, or refuse."""
        versions = [self._versions(name, sample) for sample in samples]
        for choice in zip(*versions, strict=True):
            differing = [
                s.name for s, other in zip(samples, choice, strict=True) if not _same(choice[0], other)
            ]
            if not differing:
                return _with_markers(choice[0], samples)
        raise CytoruleError(
            f"In {self.name}, '{name}' is not the same for {samples[0].name} as for "
            f"{listing(differing, 4)}, and a model carries one gate. Give the samples the same gate, matrix "
            "and scales, or export the population as FCS files and use those."
        )

    def _versions(self, name: str, sample: Sample) -> list[Population]:
        """Return a population with the sample's own matrix left to the file, and with it written out.

        Both come first on exactly FlowJo's clock, and then on the file's own if that is close to it.
        """
        trees = self._trees(sample)
        trees = [tree for tree in trees if tree.matches(name)] or trees
        written = [tree.select([tree.find(name)])[0] for tree in trees]
        own = [tree.for_sample(each, sample) for tree, each in zip(trees, written, strict=True)]
        if not _same(*(tree.timed(each, sample) for tree, each in zip(trees, own, strict=True))):
            raise self._unplaced(sample, f"'{name}' gate")
        return [
            trees[0].timed(population, sample, roughly=roughly)
            for roughly in (False, True)
            for population in (own[0], own[0] if trees[0].acquired else written[0])
        ]

    def _unplaced(self, sample: Sample, what: str) -> CytoruleError:
        return CytoruleError(
            f"{sample.name} is not exactly one of the samples in {self.name}, and those it could be "
            f"differ in their {what}. Add it to the workspace once, gate it and save."
        )

    def warnings(self, names: Sequence[str], sample: Sample) -> list[Finding]:
        """Return a warning if these gates may not suit the sample, or stray from FlowJo's counts."""
        return [
            Finding("gate_warning", "warning", text, sample=sample.name)
            for text in self.doubts(names, sample)
        ]

    def doubts(self, names: Sequence[str], sample: Sample) -> list[str]:
        """Return a warning if these gates may not suit the sample, or stray from FlowJo's counts."""
        tree = max(self._trees(sample), key=lambda tree: all(map(tree.matches, names)))
        nodes = [tree.nodes[tree.find(name)] for name in names]
        counts = [
            (node.path, int(self.population(name, sample).members(sample).sum()), node.stored)
            for name, node in zip(names, nodes, strict=True)
            if node.stored is not None
        ]
        notes = tree.caveats(sample.name) + strays(sample.name, counts)
        if tree.clock and tree.select(map(tree.find, names))[0].clocked:
            drift = tree.clock.drift(Clock.of(sample))
            if 1e-3 < drift <= MOST_DRIFT:
                notes.append(
                    f"The $BTIM and $ETIM of {sample.name} do not give the time axis in {self.name}, so the "
                    f"limits of a time gate that it shares with other files lie {drift:.1%} from FlowJo's."
                )
        return notes


def strays(file: str, counts: Sequence[tuple[str, int, int | None]]) -> list[str]:
    """Return a warning about the gates (path, our count, FlowJo's) whose counts are far apart."""
    far = [
        f"{path} has {ours:,} events, not {stored:,}"
        for path, ours, stored in counts
        if stored is not None and abs(ours - stored) > max(STRAY_EVENTS, STRAY_SHARE * stored)
    ]
    advice = "Let FlowJo recount and save; if they still differ, export the populations as FCS files."
    return (
        [f"In {file} our counts differ from those FlowJo stored: {listing(far, 3)}. {advice}"] if far else []
    )


def _same(*populations: Population) -> bool:
    return len(populations) == 1 or len(set(map(fingerprint, populations))) == 1


def _with_markers(population: Population, samples: Sequence[Sample]) -> Population:
    """Record the marker that all samples have on each detector, so that another tube is refused later."""
    for sample in samples:
        population.signals_in(sample)  # refuses a file that lacks one

    def marked(signal: Signal) -> Signal:
        name = signal.name
        if isinstance(signal.compensation, int):
            matrix = population.matrices[signal.compensation]
            if (name := matrix.detector(name)) not in matrix.detectors:
                return signal
        labels = {sample.channels[column_of(sample, Signal(name))].label for sample in samples}
        return replace(signal, marker=labels.pop()) if len(labels) == 1 else signal

    return population.with_signals(marked)
