"""`cytorule cells export`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "cells export rule/model.json --to flowjo --sample marrow.fcs --out sort.wsp"
    parser = options.command(
        commands, "export", _export, "write a rule as gates, a printable sheet or a look-up table", example
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from `cells fit`")
    parser.add_argument(
        "--to",
        required=True,
        choices=["gatingml", "flowjo", "sheet", "lut"],
        help="the format; a sheet is a printable HTML page",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--sample",
        type=Path,
        metavar="FCS",
        help="a file from the sort, for its channels and spillover matrix and to check on; "
        "a sheet needs it, and so do flowjo and lut if the rule is compensated",
    )


def _export(arguments: Namespace) -> Result:
    from cytorule.cells.commands.export.result import Export

    Export.check_file(arguments.out, inputs=[arguments.model])
    result = cytorule.cells.export(arguments.model, to=arguments.to, sample=arguments.sample)
    result.write(arguments.out)
    return result
