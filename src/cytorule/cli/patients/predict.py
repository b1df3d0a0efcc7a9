"""`cytorule patients predict`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options
from cytorule.cli.patients.cohort import add_column, named_columns
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "patients predict classifier/model.json new_samples.csv --out calls"
    parser = options.command(
        commands, "predict", _predict, "call new samples, with reasons and flags", example
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from 'patients fit'")
    parser.add_argument("source", type=Path, metavar="SHEET|TABLE", help="the samples; labels are optional")
    add_column(parser)
    options.add_scheduler(parser)
    options.add_out(parser)


def _predict(arguments: Namespace) -> Result:
    from cytorule.patients.commands.predict.result import Prediction

    Prediction.check_folder(arguments.out, report=not arguments.no_report)
    with options.cluster(arguments) as client:
        result = cytorule.patients.predict(
            arguments.model, arguments.source, columns=named_columns(arguments), client=client
        )
    result.write(arguments.out, report=not arguments.no_report)
    return result
