"""`cytorule patients study`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options as shared
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.result import Result


def register(commands: shared.Commands) -> None:
    purpose = "compare ways of choosing a model as the training set grows"
    example = "patients study samples.csv --positive aml --out study"
    parser = shared.command(commands, "study", _study, purpose, example)
    add_cohort(parser)
    parser.add_argument("--positive", required=True, metavar="NAME", help="the label to detect")
    add = parser.add_argument_group("study").add_argument
    add(
        "--criteria",
        type=shared.names,
        metavar="NAME,...",
        help="any of bee, bee-general, cv, loo, bic, ebic, and default for the default method "
        "(default: all, but loo only for up to 40 subjects)",
    )
    add("--shares", type=shares, metavar="SHARE,...", help="to train on (default 10%%, 15%%, ..., 95%%)")
    add("--draws", type=shared.count, default=200, metavar="N", help="at each share (default 200)")
    add("--alpha", type=shared.number, default=1.0, help="the L1 share of the penalty (default 1, the lasso)")
    add("--cv-folds", type=shared.count, default=10, metavar="K", help="for cv (default 10)")
    add("--cv-repeats", type=shared.count, default=1, metavar="N", help="for cv (default 1)")
    shared.add_seed(parser)
    shared.add_scheduler(parser)
    shared.add_out(parser)


def shares(text: str) -> list[float]:
    return [shared.share(word) for word in shared.names(text)]


def _study(options: Namespace) -> Result:
    from cytorule.patients.commands.study.result import StudyResult

    StudyResult.check_folder(options.out, report=not options.no_report)
    keys = ("positive", "criteria", "shares", "draws", "alpha", "cv_folds", "cv_repeats", "seed")
    given = {key: getattr(options, key) for key in keys if getattr(options, key) is not None}
    with shared.cluster(options) as client:
        result = cytorule.patients.study(**cohort(options), **given, client=client)
    result.write(options.out, report=not options.no_report)
    return result
