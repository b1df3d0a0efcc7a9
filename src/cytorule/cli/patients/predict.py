"""`cytorule patients predict`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options as shared
from cytorule.result import Result


def register(commands: shared.Commands) -> None:
    example = "patients predict classifier/model.json new_samples.csv --out calls"
    parser = shared.command(
        commands, "predict", _predict, "call new samples, with reasons and flags", example
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from 'patients fit'")
    parser.add_argument("source", type=Path, metavar="SHEET|TABLE", help="the samples; labels are optional")
    shared.add_scheduler(parser)
    shared.add_out(parser)


def _predict(options: Namespace) -> Result:
    from cytorule.patients.commands.predict.result import Prediction

    Prediction.check_folder(options.out, report=not options.no_report)
    with shared.cluster(options) as client:
        result = cytorule.patients.predict(options.model, options.source, client=client)
    result.write(options.out, report=not options.no_report)
    return result
