"""`cytorule populations apply`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options, values
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "populations apply gating/model.json study/*.fcs --out gated"
    parser = options.command(
        commands, "apply", _apply, "gate new files, and write their frequencies", example
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="model.json from `populations fit`")
    add("files", type=Path, nargs="+", metavar="FILE", help="FCS files or tables of events")
    add(
        "--group",
        metavar="COLUMN",
        help="each event's sample, in a file of several (default: a column called sample)",
    )
    add("--no-adapt", action="store_true", help="leave the populations where they were in training")
    add("--dataset", type=values.count, metavar="N", help="data set to read (default: the model's)")
    options.add_out(parser)
    options.add_scheduler(parser)


def _apply(arguments: Namespace) -> Result:
    with options.cluster(arguments) as client:
        return cytorule.populations.apply(
            arguments.model,
            values.expanded(arguments.files),
            out=arguments.out,
            report=not arguments.no_report,
            group=arguments.group,
            adapt=not arguments.no_adapt,
            dataset=arguments.dataset,
            client=client,
        )
