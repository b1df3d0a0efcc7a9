"""`cytorule cells apply`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options, values
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "cells apply rule/model.json patient1.fcs patient2.fcs --out sorted"
    parser = options.command(commands, "apply", _apply, "score new files with a saved rule", example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from `cells fit`")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="FCS files or tables of events")
    parser.add_argument("--kept-only", action="store_true", help="copy only the kept events")
    parser.add_argument(
        "--sensitivity",
        type=values.share,
        default=1e-4,
        metavar="SHARE",
        help="say how many events it takes to detect this share of rare cells (default: 0.01%%)",
    )
    parser.add_argument(
        "--dataset", type=values.count, metavar="N", help="data set to read (default: the model's)"
    )
    options.add_out(parser)
    options.add_scheduler(parser)


def _apply(arguments: Namespace) -> Result:
    with options.cluster(arguments) as client:
        return cytorule.cells.apply(
            arguments.model,
            values.expanded(arguments.files),
            out=arguments.out,
            report=not arguments.no_report,
            kept_only=arguments.kept_only,
            sensitivity=arguments.sensitivity,
            dataset=arguments.dataset,
            client=client,
        )
