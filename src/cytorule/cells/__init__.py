"""Rules that decide, cell by cell, what to keep. Each function mirrors the command of its name."""

from typing import TYPE_CHECKING

from cytorule.lazy import on_first_use

if TYPE_CHECKING:
    from cytorule.cells.commands.apply.run import apply as apply
    from cytorule.cells.commands.calibrate.run import calibrate as calibrate
    from cytorule.cells.commands.export.lut.table import load_lut as load_lut
    from cytorule.cells.commands.export.run import export as export
    from cytorule.cells.commands.fit.result import CellFit as CellFit
    from cytorule.cells.commands.fit.run import fit as fit
    from cytorule.cells.commands.stability.run import stability as stability
    from cytorule.cells.model import CellModel as CellModel

_HOMES = {
    "CellFit": "commands.fit.result",
    "CellModel": "model",
    "apply": "commands.apply.run",
    "calibrate": "commands.calibrate.run",
    "export": "commands.export.run",
    "fit": "commands.fit.run",
    "load_lut": "commands.export.lut.table",
    "stability": "commands.stability.run",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
