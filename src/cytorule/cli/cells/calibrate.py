"""`cytorule cells calibrate`."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli import options, values
from cytorule.cli.values import leak_limit
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    example = "cells calibrate rule/model.json --sample today.fcs --class tumour=control.fcs --out today"
    purpose = "move a rule to today's sample, or set its cutoff again"
    parser = options.command(commands, "calibrate", _calibrate, purpose, example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="model.json from `cells fit`")
    add = parser.add_argument_group("today's files (one kind or both)").add_argument
    add("--sample", type=Path, metavar="FILE", help="an unlabelled file, to which the rule and its gate move")
    add(
        "--class",
        dest="classes",
        type=values.named(Path),
        metavar="NAME=FILE",
        help="a control tube, which renews the guarantee",
        **options.REPEATED,
    )
    add = parser.add_argument_group(
        "target for --class, as in `cells fit` (default: the model's own)"
    ).add_argument
    add("--max-leak", type=leak_limit, metavar="[NAME=]SHARE", **options.REPEATED)
    for name in ("--min-yield", "--min-purity", "--prevalence", "--confidence"):
        add(name, type=values.share, metavar="SHARE")
    options.add_seed(parser)
    options.add_out(parser)


def _calibrate(arguments: Namespace) -> Result:
    from cytorule.cells.commands.calibrate.result import CellCalibration

    CellCalibration.check_folder(arguments.out, report=not arguments.no_report)
    classes: dict[str, list[Path]] = {}
    for name, file in arguments.classes or ():
        classes.setdefault(name, []).extend(values.expanded([file]))
    result = cytorule.cells.calibrate(
        arguments.model,
        sample=arguments.sample,
        classes=classes,
        max_leak=values.by_name(arguments.max_leak, "max_leak"),
        min_yield=arguments.min_yield,
        min_purity=arguments.min_purity,
        prevalence=arguments.prevalence,
        confidence=arguments.confidence,
        seed=arguments.seed,
    )
    result.write(arguments.out, report=not arguments.no_report)
    return result
