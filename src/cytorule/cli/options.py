"""Options and steps that several commands share. Nothing here loads a numerical library until it runs."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from cytorule.errors import CytoruleError
from cytorule.result import Result

Commands = Any  # argparse does not export the type of add_subparsers()


def _add(commands: Commands, name: str, purpose: str, example: str) -> ArgumentParser:
    return commands.add_parser(
        name,
        help=purpose,
        description=purpose,
        epilog=f"example:\n  cytorule {example}",
        formatter_class=RawDescriptionHelpFormatter,
    )


def group(commands: Commands, name: str, purpose: str, example: str) -> Commands:
    """Add a command that only holds other commands."""
    parser = _add(commands, name, purpose, example)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def command(
    commands: Commands, name: str, run: Callable[[Namespace], Result], purpose: str, example: str
) -> ArgumentParser:
    """Add a command that prints the result of `run`."""
    parser = _add(commands, name, purpose, example)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=run)
    return parser


def names(text: str) -> list[str]:
    """Parse A,B,C."""
    if found := [name.strip() for name in text.split(",") if name.strip()]:
        return found
    raise ArgumentTypeError(f"'{text}' names nothing; put commas between the names")


def _decimal(text: str) -> float:
    """Return a number with a decimal point or comma, or NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def number(text: str) -> float:
    """Parse a finite number, typed as 2.5 or 2,5."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text.strip()):
        raise ArgumentTypeError(
            f"{text} could be {text.replace(',', '')} or {text.replace(',', '.')}; write one of those"
        )
    if not math.isfinite(value := _decimal(text)):
        raise ArgumentTypeError(f"'{text}' is not a number such as 10 or 0.5")
    return value


def share(text: str) -> float:
    """Parse a share strictly between 0 and 1, typed as 0.01 or 1%, with a decimal point or comma."""
    value = _decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < value < 1:
        raise ArgumentTypeError(
            f"'{text}' is not a share between 0 and 1; write one in a hundred as 0.01 or 1%"
        )
    return value


def count(text: str) -> int:
    """Parse a whole number that is not negative."""
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"'{text}' is not a whole number of 0 or more; write it in digits alone")
    return int(text)


def add_out(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar="DIR", help="folder for the results")
    parser.add_argument("--no-report", action="store_true", help="do not write report.html")


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=count, default=0, help="seed of the random draws (default 0)")


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask scheduler at this address")


def add_preprocessing(parser: ArgumentParser) -> None:
    """Add the options that `preprocessing` hands to the library."""
    section = parser.add_argument_group("reading the events")
    section.add_argument(
        "--channels",
        type=names,
        metavar="A,B,...",
        help="markers or detectors; for patients also TUBE:MARKER (default: every measurement)",
    )
    section.add_argument(
        "--compensation",
        default="auto",
        metavar="auto|none|FILE",
        help="each file's own spillover matrix (default), none, or a matrix in a CSV file",
    )
    section.add_argument(
        "--transform",
        default="auto",
        metavar="SCALE",
        help="auto (default), arcsinh, arcsinh:COFACTOR, logicle, log, linear or none",
    )
    section.add_argument(
        "--dataset", type=count, metavar="N", help="data set in files that hold several (default 1)"
    )


def preprocessing(options: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_preprocessing`."""
    return {key: getattr(options, key) for key in ("channels", "compensation", "transform", "dataset")}


@contextmanager
def cluster(options: Namespace) -> Iterator[Any]:
    """Yield the Dask client that --scheduler asks for, or None."""
    if options.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise CytoruleError("--scheduler needs Dask. Install cytorule with its 'dask' extra.") from None
    with Client(options.scheduler, set_as_default=False) as client:
        yield client


Value = TypeVar("Value")


def named(convert: Callable[[str], Value]) -> Callable[[str], tuple[str, Value]]:
    """Return a parser of NAME=VALUE."""

    def name_and_value(text: str) -> tuple[str, Value]:
        name, _, value = text.partition("=")
        if not (name.strip() and value):
            raise ArgumentTypeError(f"'{text}' needs a class before '=' and a value after it")
        return name.strip(), convert(value)

    return name_and_value


def by_name(pairs: Sequence[tuple[str, Value]] | None, option: str) -> dict[str, Value] | None:
    """Return the values of a repeated NAME=VALUE option, refusing a name that is given twice."""
    if pairs and len(dict(pairs)) < len(pairs):
        raise CytoruleError(f"{option} is given twice for the same class. Give it once.")
    return dict(pairs) if pairs else None
