"""`cytorule patients fit`."""

from argparse import Namespace
from typing import Any

import cytorule
from cytorule.cli import options as shared
from cytorule.cli.options import by_name, named
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.result import Result

EXAMPLE = "patients fit samples.csv --positive aml --out classifier"


def register(commands: shared.Commands) -> None:
    parser = shared.command(commands, "fit", _fit, "learn a classifier, with held-out figures", EXAMPLE)
    add_cohort(parser)
    parser.add_argument(
        "--positive", metavar="NAME", help="the label to detect (optional with three or more)"
    )
    parser.add_argument("--tubes", type=shared.names, metavar="A,B,...", help="use only these tubes")
    add = parser.add_argument_group("method").add_argument
    add("--method", choices=["auto", "lasso"], help="auto (default), or the lasso of Hassan et al. (2015)")
    criteria = ["bee", "bee-general", "cv", "loo", "bic", "ebic"]
    add("--select", choices=criteria, help="how the lasso's penalty is chosen (default bee)")
    add("--alpha", type=shared.number, help="the L1 share of an elastic net's penalty (default 1, the lasso)")
    add("--cv-folds", type=shared.count, default=10, metavar="K", help="for --select cv (default 10)")
    add("--cv-repeats", type=shared.count, default=1, metavar="N", help="for --select cv (default 1)")
    add(
        "--permutations",
        type=shared.count,
        metavar="N",
        help="shuffles in the test for signal (default 19-199)",
    )
    add = parser.add_argument_group("calls (default: fewest errors in the training mix)").add_argument
    add("--prevalence", type=shared.share, metavar="P", help="share of the positive class in use")
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add(
        "--cost",
        type=named(shared.number),
        metavar="NAME=COST",
        help="of missing a class (default 1)",
        **many,
    )
    add("--min-sensitivity", type=shared.share, metavar="SHARE", help="of the positives to catch, on average")
    shared.add_seed(parser)
    shared.add_scheduler(parser)
    shared.add_out(parser)


def _fit(options: Namespace) -> Result:
    from cytorule.patients.commands.fit.result import PatientFit

    PatientFit.check_folder(options.out, report=not options.no_report)
    method = ("method", "select", "alpha", "cv_folds", "cv_repeats", "permutations", "seed")
    plain = {
        key: getattr(options, key) for key in ("positive", "tubes", *method, "prevalence", "min_sensitivity")
    }
    costs = by_name(options.cost, "--cost")
    with shared.cluster(options) as client:
        result = cytorule.patients.fit(**cohort(options), **plain, costs=costs, client=client)
    result.write(options.out, report=not options.no_report)
    return result
