"""`cytorule patients fit`."""

from argparse import Namespace

import cytorule
from cytorule.cli import options, values
from cytorule.cli.patients.cohort import add_cohort, cohort
from cytorule.cli.values import by_name, named
from cytorule.result import Result

EXAMPLE = "patients fit samples.csv --positive aml --out classifier"


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "fit", _fit, "learn a classifier, with held-out figures", EXAMPLE)
    add_cohort(parser)
    parser.add_argument(
        "--positive", metavar="NAME", help="the label to detect (optional with three or more)"
    )
    parser.add_argument("--tubes", type=values.names, metavar="A,B,...", help="use only these tubes")
    add = parser.add_argument_group("method").add_argument
    add("--method", choices=["auto", "lasso"], help="auto (default), or the lasso of Hassan et al. (2015)")
    criteria = ["bee", "bee-general", "cv", "loo", "bic", "ebic"]
    add("--select", choices=criteria, help="how the lasso's penalty is chosen (default bee)")
    add("--alpha", type=values.number, help="the L1 share of an elastic net's penalty (default 1, the lasso)")
    add("--cv-folds", type=values.count, default=10, metavar="K", help="for --select cv (default 10)")
    add("--cv-repeats", type=values.count, default=1, metavar="N", help="for --select cv (default 1)")
    add(
        "--permutations",
        type=values.count,
        metavar="N",
        help="shuffles in the test for signal (default 19-199)",
    )
    add = parser.add_argument_group("calls (default: fewest errors in the training mix)").add_argument
    add("--prevalence", type=values.share, metavar="P", help="share of the positive class in use")
    add(
        "--cost",
        type=named(values.number),
        metavar="NAME=COST",
        help="of missing a class (default 1)",
        **options.REPEATED,
    )
    add("--min-sensitivity", type=values.share, metavar="SHARE", help="of the positives to catch, on average")
    options.add_seed(parser)
    options.add_scheduler(parser)
    options.add_out(parser)


def _fit(arguments: Namespace) -> Result:
    from cytorule.patients.commands.fit.result import PatientFit

    PatientFit.check_folder(arguments.out, report=not arguments.no_report)
    costs = by_name(arguments.cost, "costs")
    with options.cluster(arguments) as client:
        result = cytorule.patients.fit(
            **cohort(arguments),
            positive=arguments.positive,
            tubes=arguments.tubes,
            method=arguments.method,
            select=arguments.select,
            alpha=arguments.alpha,
            cv_folds=arguments.cv_folds,
            cv_repeats=arguments.cv_repeats,
            permutations=arguments.permutations,
            seed=arguments.seed,
            prevalence=arguments.prevalence,
            min_sensitivity=arguments.min_sensitivity,
            costs=costs,
            client=client,
        )
    result.write(arguments.out, report=not arguments.no_report)
    return result
