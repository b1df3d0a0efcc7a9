"""The options that say how a cohort is measured."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cytorule.cli import options, values


def add_cohort(
    parser: ArgumentParser,
    metavar: str = "SHEET|TABLE",
    kinds: str = "mean, sd, quantiles, correlations, rare, gates, clusters (default: all, or mean,sd for the lasso)",
) -> None:
    """Add the options that `cohort` turns into keyword arguments."""
    parser.add_argument("source", type=Path, metavar=metavar, help="the samples, with their labels")
    parser.add_argument("--features", type=values.names, metavar="KIND,...", help=f"any of {kinds}")
    parser.add_argument("--gates", type=Path, metavar="GATEFILE", help="FlowJo workspace or Gating-ML file")
    parser.add_argument("--parent", metavar="NAME", help="use only the events in this gate")
    options.add_preprocessing(parser)


def cohort(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_cohort`."""
    plain = {key: getattr(arguments, key) for key in ("source", "features", "gates", "parent")}
    return {**plain, **options.preprocessing(arguments)}
