"""`cytorule cells stability`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options, values
from cytorule.cli.labelled import add_labelled, labelled
from cytorule.cli.values import by_name, named
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "cells stability --class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --out study"
    purpose = "refit a rule to many in-silico mixtures and show how much it varies"
    parser = options.command(commands, "stability", _stability, purpose, example)
    add_labelled(parser)
    add = parser.add_argument_group("mixtures").add_argument
    sizes = "cells to draw of a class (default 5,000 common and 1,000 rare ones)"
    add("--cells", type=named(values.count), **options.REPEATED, metavar="NAME=N", help=sizes)
    rare = "other numbers of rare cells to try (default %(default)s)"
    add("--rare-cells", type=counts, default="10,50,200,1000", metavar="N,N,...", help=rare)
    add("--replicates", type=values.count, default=50, metavar="N", help="draws of each mixture (default 50)")
    add(
        "--cost",
        type=values.number,
        default=10.0,
        help="of getting a rare cell wrong, in one scenario (default 10)",
    )
    options.add_seed(parser)
    options.add_out(parser, required=False)
    options.add_scheduler(parser)


def counts(text: str) -> list[int]:
    return [values.count(word) for word in values.names(text)]


def _stability(arguments: Namespace) -> Result:
    from cytorule.cells.commands.stability.result import Stability

    if arguments.out:
        Stability.check_folder(arguments.out, report=not arguments.no_report)
    with options.cluster(arguments) as client:
        result = cytorule.cells.stability(
            **labelled(arguments),
            rare_cells=arguments.rare_cells,
            replicates=arguments.replicates,
            cost=arguments.cost,
            seed=arguments.seed,
            cells=by_name(arguments.cells, "cells"),
            client=client,
        )
    if arguments.out:
        result.write(arguments.out, report=not arguments.no_report)
    return result
