"""Name every cell of a sample, as a person gated a few others. Each function mirrors the command of its name."""

from typing import TYPE_CHECKING

from cytorule.lazy import on_first_use

if TYPE_CHECKING:
    from cytorule.populations.commands.apply.run import apply as apply
    from cytorule.populations.commands.fit.result import PopulationFit as PopulationFit
    from cytorule.populations.commands.fit.run import fit as fit
    from cytorule.populations.model import PopulationModel as PopulationModel

_HOMES = {
    "PopulationFit": "commands.fit.result",
    "PopulationModel": "model",
    "apply": "commands.apply.run",
    "fit": "commands.fit.run",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
