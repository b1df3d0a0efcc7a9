"""`cytorule cells fit`."""

from argparse import Namespace
from typing import Any

import cytorule
from cytorule.cli import options as shared
from cytorule.cli.labelled import add_labelled, labelled
from cytorule.cli.options import by_name, named
from cytorule.result import Result

EXAMPLE = (
    "cells fit --class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --max-leak 0.1% --out rule"
)


def register(commands: shared.Commands) -> None:
    parser = shared.command(commands, "fit", _fit, "learn a rule from labelled cells", EXAMPLE)
    add_labelled(parser)
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = parser.add_argument_group("target (one kind; default: equal priors and no guarantee)").add_argument
    add("--max-leak", type=_leak, metavar="[NAME=]SHARE", help="most of each unwanted class to keep", **many)
    add("--min-yield", type=shared.share, metavar="SHARE", help="least of each wanted class to keep")
    add("--min-purity", type=shared.share, metavar="SHARE", help="least share of kept cells that are wanted")
    add("--prevalence", type=shared.share, metavar="P", help="share of UNWANTED cells before the sort")
    add("--confidence", type=shared.share, default=0.95, help="that the target holds (default 0.95)")
    add("--allow-small", action="store_true", help="samples with too few cells go without the guarantee")
    add("--prior", type=named(shared.share), metavar="NAME=P", help="a class's share of the cells", **many)
    costs = "of getting a class wrong (default 1); TRUE:CALLED=COST is one entry of the cost matrix"
    add("--cost", type=named(shared.number), metavar="NAME=COST", help=costs, **many)
    add = parser.add_argument_group("rule").add_argument
    methods = ["auto", "lda", "qda", "logistic", "flexible", "gates"]
    add("--method", choices=methods, default="auto", help="auto (default) tries all but gates")
    add("--max-gates", type=shared.count, default=5, metavar="N", help="for --method gates (default 5)")
    add("--panel", action="store_true", help="drop channels with the rule's own method, however slow")
    shared.add_seed(parser)
    shared.add_out(parser)


def _leak(text: str) -> tuple[str, float]:
    name, _, limit = text.rpartition("=")
    return name.strip() or "*", shared.share(limit)


def _fit(options: Namespace) -> Result:
    from cytorule.cells.commands.fit.result import CellFit

    CellFit.check_folder(options.out, report=not options.no_report)
    plain = ("method", "min_yield", "min_purity", "prevalence", "confidence", "max_gates", "panel", "seed")
    result = cytorule.cells.fit(
        **labelled(options),
        **{key: getattr(options, key) for key in plain},
        allow_small=options.allow_small,
        max_leak=by_name(options.max_leak, "--max-leak"),
        priors=by_name(options.prior, "--prior"),
        costs=by_name(options.cost, "--cost"),
    )
    result.write(options.out, report=not options.no_report)
    return result
