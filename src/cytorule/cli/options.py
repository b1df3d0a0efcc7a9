"""Options and steps that several commands share. Nothing here loads a numerical library until it runs."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from cytorule import parallel
from cytorule.cli.values import count, names
from cytorule.errors import CytoruleError
from cytorule.io import checksums
from cytorule.result import Result

Commands = Any  # argparse does not export the type of add_subparsers()
REPEATED: dict[str, Any] = {"nargs": "+", "action": "extend"}  # several values, or the option several times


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


def result_of(arguments: Namespace) -> Result:
    """Run a parsed command."""
    writes_report = getattr(arguments, "out", None) and not getattr(arguments, "no_report", True)
    with checksums.taken_ahead() if writes_report and parallel.threads() > 1 else nullcontext():
        return arguments.run(arguments)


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


def preprocessing(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_preprocessing`."""
    return {key: getattr(arguments, key) for key in ("channels", "compensation", "transform", "dataset")}


@contextmanager
def cluster(arguments: Namespace) -> Iterator[Any]:
    """Yield the Dask client that --scheduler asks for, or None."""
    if arguments.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise CytoruleError(
            "--scheduler needs Dask. Install cytorule with its 'dask' extra.",
            code="missing_extra",
            parameter="client",
        ) from None
    with Client(arguments.scheduler, set_as_default=False) as client:
        yield client
