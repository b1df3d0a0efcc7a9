"""Populations of cells, and the gates from FlowJo 10 workspaces and Gating-ML 2.0 that define them.

PopulationTree  Names, parents and paths, and the masks and frequencies that follow from them. It knows nothing
                of regions, so it suits populations that are learnt as well as those that are drawn.
Gate            One step of gating by hand: a region on some axes, within a parent.
Population      One drawn population, as the gates and matrices that it takes to find it in any file. A model
                saves one as its parent gate.
SampleGates     All that a gate file holds for one sample: a tree, with a gate for each of its populations.
GateFile        A workspace or Gating-ML file. It finds each sample's gates, and gives a population by name.
"""

from cytorule.gating.counting import count
from cytorule.gating.gate_file import GateFile, read_gates
from cytorule.gating.population import Population

__all__ = ["GateFile", "Population", "count", "read_gates"]
