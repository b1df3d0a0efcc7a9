"""cytorule gates count."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli.options import Commands, add_out, command, group
from cytorule.cli.values import count, expanded
from cytorule.result import Result

EXAMPLE = "gates count analysis.wsp tube1.fcs tube2.fcs"


def register(commands: Commands) -> None:
    gates = group(commands, "gates", "use gates drawn in FlowJo or saved as Gating-ML", EXAMPLE)
    parser = command(gates, "count", _count, "count the events in each gate, beside FlowJo's counts", EXAMPLE)
    parser.add_argument("gates", type=Path, metavar="GATEFILE", help="FlowJo 10 workspace or Gating-ML 2.0")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="FCS files or event tables")
    parser.add_argument("--dataset", type=count, metavar="N", help="data set in files that hold several")
    add_out(parser, required=False)


def _count(arguments: Namespace) -> Result:
    from cytorule.gating.counting import CountResult

    report = not arguments.no_report
    if arguments.out is not None:
        CountResult.check_folder(arguments.out, report=report)
    result = cytorule.gating.count(arguments.gates, expanded(arguments.files), dataset=arguments.dataset)
    if arguments.out is not None:
        result.write(arguments.out, report=report)
    return result
