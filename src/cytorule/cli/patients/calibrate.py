"""`cytorule patients calibrate`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options
from cytorule.cli.patients.cohort import add_column, named_columns
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "patients calibrate classifier/model.json local_controls.csv --out calibrated"
    parser = options.command(commands, "calibrate", _calibrate, "adapt a classifier to another site", example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from 'patients fit'")
    parser.add_argument(
        "source",
        type=Path,
        metavar="SHEET|TABLE",
        help="about ten local samples with labels; controls will do",
    )
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="SHEET|TABLE",
        help="the same samples as run at the training site; they then need no labels",
    )
    parser.add_argument(
        "--gates", type=Path, metavar="GATEFILE", help="the model's parent gate, as drawn on the local files"
    )
    add_column(parser)
    options.add_scheduler(parser)
    options.add_out(parser)


def _calibrate(arguments: Namespace) -> Result:
    from cytorule.patients.commands.calibrate.result import PatientCalibration

    PatientCalibration.check_folder(arguments.out, report=not arguments.no_report)
    with options.cluster(arguments) as client:
        result = cytorule.patients.calibrate(
            arguments.model,
            arguments.source,
            reference=arguments.reference,
            gates=arguments.gates,
            columns=named_columns(arguments),
            client=client,
        )
    result.write(arguments.out, report=not arguments.no_report)
    return result
