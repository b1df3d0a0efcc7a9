"""A workspace that opens files whose events carry the number of their population in a channel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cytorule.data.sample import Channel, Sample
from cytorule.gating.flowjo.writer import Entry, workspace
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Box
from cytorule.gating.markup.elements import SIGNATURE
from cytorule.gating.population import Gate, Population
from cytorule.gating.tree import PopulationTree
from cytorule.io.outputs import marked
from cytorule.preprocessing.compensation import matrix_for
from cytorule.preprocessing.scales import Linear

is_ours = marked(f"<!--{SIGNATURE}")


def numbered_workspace(
    tree: PopulationTree, numbers: Sequence[tuple[str, int, int]], copies: Mapping[str, Sample]
) -> bytes:
    """Return the document.

    Parameters
    ----------
    tree
        Each population must come after its parent.
    numbers
        For each population, its channel and the lowest and highest whole number there that belong to it.
    copies
        The original of each file, by the name of its copy in the workspace's folder. A copy has the original's
        channels and then the numbered ones.
    """
    gates, tops = [], dict[str, int]()
    for name, parent, (channel, lowest, highest) in zip(tree.names, tree.parents, numbers, strict=True):
        gates.append(Gate(name, Box((Axis(Signal(channel)),), (lowest - 0.5,), (highest + 0.5,)), parent))
        tops[channel] = max(tops.get(channel, 0), highest)
    # The plots reach beyond every range, since one that touched an edge would take in whatever lay beyond.
    plots = [Axis(Signal(channel), Linear(), -2.0, top + 2.0) for channel, top in tops.items()]
    entries = []
    for file, sample in copies.items():
        channels = [channel for channel in sample.channels if channel.name not in tops]
        copy = replace(sample, name=file, channels=(*channels, *map(Channel, tops)))
        entries.append(Entry(copy, Population(tuple(gates)), plots, matrix_for(sample, "auto")))
    return workspace(entries)
