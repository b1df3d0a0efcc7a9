"""`cytorule patients features`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "patients features samples.csv --out features.csv"
    parser = options.command(commands, "features", _features, "write a row of features per sample", example)
    add_cohort(parser, "SHEET", "mean, sd, quantiles, correlations (default: mean,sd)")
    parser.add_argument(
        "--scales-from", type=Path, metavar="SHEET", help="use this sheet's channels and scales"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the table to write")
    options.add_scheduler(parser)


def _features(arguments: Namespace) -> Result:
    from cytorule.patients.commands.features import Features

    Features.check_file(arguments.out, inputs=[arguments.source])
    with options.cluster(arguments) as client:
        result = cytorule.patients.features(
            **cohort(arguments), scales_from=arguments.scales_from, client=client
        )
    result.write(arguments.out)
    return result
