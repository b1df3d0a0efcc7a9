"""`cytorule cells apply`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options as shared
from cytorule.result import Result


def register(commands: shared.Commands) -> None:
    example = "cells apply rule/model.json patient1.fcs patient2.fcs --out sorted"
    parser = shared.command(commands, "apply", _apply, "score new files with a saved rule", example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from `cells fit`")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="FCS files or tables of events")
    parser.add_argument("--kept-only", action="store_true", help="copy only the kept events")
    parser.add_argument(
        "--dataset", type=shared.count, metavar="N", help="data set to read (default: the model's)"
    )
    shared.add_out(parser)
    shared.add_scheduler(parser)


def _apply(options: Namespace) -> Result:
    with shared.cluster(options) as client:
        return cytorule.cells.apply(
            options.model,
            options.files,
            out=options.out,
            report=not options.no_report,
            kept_only=options.kept_only,
            dataset=options.dataset,
            client=client,
        )
