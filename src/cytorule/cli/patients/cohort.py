"""The options that say how a cohort is measured."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cytorule.cli import options, values


def add_column(parser: ArgumentParser) -> None:
    """Add the option that `named_columns` reads."""
    parser.add_argument(
        "--column",
        type=values.named(str),
        metavar="KIND=HEADING",
        help="the column of file, sample, label, tube, subject or batch; subject=none says there are no repeats",
        **options.REPEATED,
    )


def named_columns(arguments: Namespace) -> dict[str, str] | None:
    return values.by_name([(kind.lower(), heading) for kind, heading in arguments.column or ()], "columns")


def add_cohort(
    parser: ArgumentParser,
    metavar: str = "SHEET|TABLE",
    kinds: str = "mean, sd, quantiles, correlations, rare, gates, clusters (default: all, or mean,sd for the lasso)",
) -> None:
    """Add the options that `cohort` turns into keyword arguments."""
    parser.add_argument("source", type=Path, metavar=metavar, help="the samples, with their labels")
    add_column(parser)
    names: dict[str, Any] = {"type": values.names, "action": "extend", "metavar": "HEADING,..."}
    parser.add_argument("--covariates", **names, help="columns to allow for, beside age and sex; or none")
    if "TABLE" in metavar:
        parser.add_argument("--keep-columns", **names, help="learn from these, though they look clinical")
        parser.add_argument("--ignore-columns", **names, help="pass over these columns")
    parser.add_argument("--features", type=values.names, metavar="KIND,...", help=f"any of {kinds}")
    parser.add_argument("--gates", type=Path, metavar="GATEFILE", help="FlowJo workspace or Gating-ML file")
    parser.add_argument("--parent", metavar="NAME", help="use only the events in this gate")
    options.add_preprocessing(parser)


def cohort(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_cohort`."""
    keys = ("source", "covariates", "keep_columns", "ignore_columns", "features", "gates", "parent")
    plain = {key: value for key, value in vars(arguments).items() if key in keys}
    return {**plain, "columns": named_columns(arguments), **options.preprocessing(arguments)}
