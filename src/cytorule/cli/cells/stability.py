"""`cytorule cells stability`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options as shared
from cytorule.cli.labelled import add_labelled, labelled
from cytorule.cli.options import by_name, named
from cytorule.result import Result


def register(commands: shared.Commands) -> None:
    example = "cells stability --class marrow=marrow.fcs --class tumour=tumour.fcs --keep marrow --out study"
    purpose = "refit a rule to many in-silico mixtures and show how much it varies"
    parser = shared.command(commands, "stability", _stability, purpose, example)
    add_labelled(parser)
    add = parser.add_argument_group("mixtures").add_argument
    sizes = "cells to draw of a class (default 5,000 common and 1,000 rare ones)"
    add("--cells", type=named(shared.count), nargs="+", action="extend", metavar="NAME=N", help=sizes)
    rare = "other numbers of rare cells to try (default %(default)s)"
    add("--rare-cells", type=counts, default="10,50,200,1000", metavar="N,N,...", help=rare)
    add("--replicates", type=shared.count, default=50, metavar="N", help="draws of each mixture (default 50)")
    add(
        "--cost",
        type=shared.number,
        default=10.0,
        help="of getting a rare cell wrong, in one scenario (default 10)",
    )
    shared.add_seed(parser)
    shared.add_out(parser, required=False)
    shared.add_scheduler(parser)


def counts(text: str) -> list[int]:
    return [shared.count(word) for word in shared.names(text)]


def _stability(options: Namespace) -> Result:
    from cytorule.cells.commands.stability.result import Stability

    if options.out:
        Stability.check_folder(options.out, report=not options.no_report)
    with shared.cluster(options) as client:
        result = cytorule.cells.stability(
            **labelled(options),
            **{key: getattr(options, key) for key in ("rare_cells", "replicates", "cost", "seed")},
            cells=by_name(options.cells, "--cells"),
            client=client,
        )
    if options.out:
        result.write(options.out, report=not options.no_report)
    return result
