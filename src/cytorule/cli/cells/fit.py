"""`cytorule cells fit`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options, values
from cytorule.cli.labelled import add_labelled, labelled
from cytorule.cli.values import by_name, leak_limit, named
from cytorule.result import Result

EXAMPLE = (
    "cells fit --class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --max-leak 0.1% --out rule"
)


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "fit", _fit, "learn a rule from labelled cells", EXAMPLE)
    add_labelled(parser)
    add = parser.add_argument_group("target (one kind; default: equal priors and no guarantee)").add_argument
    add(
        "--max-leak",
        type=leak_limit,
        metavar="[NAME=]SHARE",
        help="most of each unwanted class to keep",
        **options.REPEATED,
    )
    add("--min-yield", type=values.share, metavar="SHARE", help="least of each wanted class to keep")
    add("--min-purity", type=values.share, metavar="SHARE", help="least share of kept cells that are wanted")
    add("--prevalence", type=values.share, metavar="P", help="share of UNWANTED cells before the sort")
    add("--confidence", type=values.share, default=0.95, help="that the target holds (default 0.95)")
    add("--allow-small", action="store_true", help="samples with too few cells go without the guarantee")
    add(
        "--prior",
        type=named(values.share),
        metavar="NAME=P",
        help="a class's share of the cells",
        **options.REPEATED,
    )
    costs = "of getting a class wrong (default 1); TRUE:CALLED=COST is one entry of the cost matrix"
    add("--cost", type=named(values.number), metavar="NAME=COST", help=costs, **options.REPEATED)
    add = parser.add_argument_group("rule").add_argument
    methods = ["auto", "lda", "qda", "logistic", "flexible", "gates"]
    add("--method", choices=methods, default="auto", help="auto (default) tries all but gates")
    add("--max-gates", type=values.count, default=5, metavar="N", help="for --method gates (default 5)")
    add("--rectangles", action="store_true", help="for --method gates: only ranges and rectangles")
    add("--panel", action="store_true", help="drop channels with the rule's own method, however slow")
    options.add_seed(parser)
    options.add_out(parser)


def _fit(arguments: Namespace) -> Result:
    from cytorule.cells.commands.fit.result import CellFit

    CellFit.check_folder(arguments.out, report=not arguments.no_report)
    result = cytorule.cells.fit(
        **labelled(arguments),
        method=arguments.method,
        min_yield=arguments.min_yield,
        min_purity=arguments.min_purity,
        prevalence=arguments.prevalence,
        confidence=arguments.confidence,
        max_gates=arguments.max_gates,
        rectangles=arguments.rectangles,
        panel=arguments.panel,
        seed=arguments.seed,
        allow_small=arguments.allow_small,
        max_leak=by_name(arguments.max_leak, "max_leak"),
        priors=by_name(arguments.prior, "priors"),
        costs=by_name(arguments.cost, "costs"),
    )
    result.write(arguments.out, report=not arguments.no_report)
    return result
