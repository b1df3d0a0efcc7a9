"""A saved way of gating, with all that it takes to apply it to a new file."""

from msgspec import Struct

from cytorule.arrays import Floats, check_shape, require
from cytorule.gating import Population
from cytorule.gating.tree import PopulationTree
from cytorule.populations.gated.panels import Panel
from cytorule.populations.methods.gater import Gater
from cytorule.populations.shares import Confusion
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import Limits

# People who gate the same file agree at about this F1 on ordinary populations. Below it, a population's cells
# are too often not the ones that the person meant.
TRUSTED_F1 = 0.8


class PopulationModel(Struct, frozen=True, tag="populations"):
    """Populations, and how to find them in a sample from another day, site or instrument.

    Attributes
    ----------
    method
        The kind of classifier: "lda", "qda" or "flexible".
    gates_follow
        Whether the manual gates followed the cells from sample to sample, or stayed put.
    held_out_f1
        Each population's agreement with the manual gates, or 0 if that could not be measured.
    preprocessing
        Turns a file's events into the compensated, scaled values that `gater` reads.
    panels
        The layouts of the training files, if they differed. A new file may have any of them.
    limits
        What a healthy channel looks like.
    confusion
        For plain classes, what held-out cells were named. It corrects their shares.
    parent
        A drawn gate outside which no event is named, or None.
    """

    method: str
    gates_follow: bool
    held_out_f1: Floats
    preprocessing: Preprocessing
    gater: Gater
    panels: tuple[Panel, ...] = ()
    limits: Limits | None = None
    confusion: Confusion | None = None
    parent: Population | None = None

    def __post_init__(self) -> None:
        channels, size = len(self.preprocessing.channels), self.gater.hierarchy.size
        check_shape("held_out_f1", self.held_out_f1, size)
        require(self.gater.adaptation.description.channels == channels, "the parts differ in their channels")
        require(self.limits is None or len(self.limits.floor) == channels, "each channel needs its limits")
        require(self.confusion is None or self.confusion.classes == size, "the confusion has other classes")

    @property
    def tree(self) -> PopulationTree:
        """The populations' names, parents and paths."""
        return self.gater.hierarchy.tree

    @property
    def untrusted(self) -> list[int]:
        """The populations that agreed poorly with the manual gates, the worst first."""
        scored = self.gater.hierarchy.scored
        worst_first = self.held_out_f1.argsort(kind="stable").tolist()
        return [each for each in worst_first if scored[each] and self.held_out_f1[each] < TRUSTED_F1]
