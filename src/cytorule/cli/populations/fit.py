"""`cytorule populations fit`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options
from cytorule.cli.labelled import add_source, source
from cytorule.result import Result

EXAMPLE = "populations fit --data donor1.fcs donor2.fcs donor3.fcs --gates gating.wsp --out gating"


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "fit", _fit, "learn populations from gated or labelled cells", EXAMPLE)
    add_source(parser)
    methods = ["auto", "lda", "qda", "flexible"]
    parser.add_argument(
        "--method", choices=methods, default="auto", help="auto (default) tries lda and flexible"
    )
    options.add_seed(parser)
    options.add_out(parser)
    options.add_scheduler(parser)


def _fit(arguments: Namespace) -> Result:
    cytorule.populations.PopulationFit.check_folder(arguments.out, report=not arguments.no_report)
    with options.cluster(arguments) as client:
        result = cytorule.populations.fit(
            **source(arguments), method=arguments.method, seed=arguments.seed, client=client
        )
    result.write(arguments.out, report=not arguments.no_report)
    return result
