"""`cytorule patients features`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options as shared
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.result import Result


def register(commands: shared.Commands) -> None:
    example = "patients features samples.csv --out features.csv"
    parser = shared.command(commands, "features", _features, "write a row of features per sample", example)
    add_cohort(parser, "SHEET", "mean, sd, quantiles, correlations (default: mean,sd)")
    parser.add_argument(
        "--scales-from", type=Path, metavar="SHEET", help="use this sheet's channels and scales"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the table to write")
    shared.add_scheduler(parser)


def _features(options: Namespace) -> Result:
    from cytorule.patients.commands.features import Features

    Features.check_file(options.out, inputs=[options.source])
    with shared.cluster(options) as client:
        result = cytorule.patients.features(**cohort(options), scales_from=options.scales_from, client=client)
    result.write(options.out)
    return result
