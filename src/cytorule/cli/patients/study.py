"""`cytorule patients study`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options, values
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.result import Result


def register(commands: options.Commands) -> None:
    purpose = "see how accuracy grows with the subjects, and how many it would take"
    example = "patients study samples.csv --positive aml --out study"
    parser = options.command(commands, "study", _study, purpose, example)
    add_cohort(parser)
    parser.add_argument("--positive", required=True, metavar="NAME", help="the label to detect")
    add = parser.add_argument_group("study").add_argument
    add(
        "--accuracy",
        type=values.share,
        metavar="SHARE",
        help="say how many training subjects this would take",
    )
    add(
        "--margin",
        type=values.share,
        metavar="SHARE",
        help="say how many test subjects give an interval of ± this",
    )
    add(
        "--criteria",
        type=values.names,
        metavar="NAME,...",
        help="any of bee, bee-general, cv, loo, bic, ebic, and default for the default method "
        "(default: all, but loo only for up to 40 subjects)",
    )
    add("--shares", type=shares, metavar="SHARE,...", help="to train on (default 10%%, 15%%, ..., 95%%)")
    add("--draws", type=values.count, default=200, metavar="N", help="at each share (default 200)")
    add("--alpha", type=values.number, default=1.0, help="the L1 share of the penalty (default 1, the lasso)")
    add("--cv-folds", type=values.count, default=10, metavar="K", help="for cv (default 10)")
    add("--cv-repeats", type=values.count, default=1, metavar="N", help="for cv (default 1)")
    options.add_seed(parser)
    options.add_scheduler(parser)
    options.add_out(parser)


def shares(text: str) -> list[float]:
    return [values.share(word) for word in values.names(text)]


def _study(arguments: Namespace) -> Result:
    from cytorule.patients.commands.study.result import StudyResult

    StudyResult.check_folder(arguments.out, report=not arguments.no_report)
    keys = (
        "positive",
        "accuracy",
        "margin",
        "criteria",
        "shares",
        "draws",
        "alpha",
        "cv_folds",
        "cv_repeats",
        "seed",
    )
    given = {key: getattr(arguments, key) for key in keys if getattr(arguments, key) is not None}
    with options.cluster(arguments) as client:
        result = cytorule.patients.study(**cohort(arguments), **given, client=client)
    result.write(arguments.out, report=not arguments.no_report)
    return result
