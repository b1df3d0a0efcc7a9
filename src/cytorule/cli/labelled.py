"""The options that say where labelled cells come from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cytorule.cli import options, values
from cytorule.cli.values import named


def add_labelled(parser: ArgumentParser) -> None:
    """Add the options that `labelled` turns into keyword arguments: the source, and the classes to keep."""
    add_source(parser)
    cleaning = "auto (default) leaves out debris, doublets and unstable flow; none uses every event"
    parser.add_argument_group("clean-up").add_argument(
        "--clean", choices=["auto", "none"], default="auto", help=cleaning
    )
    add = parser.add_argument_group("wanted cells").add_argument
    add("--keep", required=True, metavar="NAME", help="the wanted classes or gates", **options.REPEATED)
    add(
        "--purge",
        default=[],
        metavar="NAME",
        help="unwanted gates to tell apart from 'other'",
        **options.REPEATED,
    )


def labelled(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_labelled`."""
    return {**source(arguments), "keep": arguments.keep, "purge": arguments.purge, "clean": arguments.clean}


def add_source(parser: ArgumentParser) -> None:
    """Add the options that `source` turns into keyword arguments."""
    add = parser.add_argument_group("labelled cells").add_argument
    add(
        "--class",
        dest="classes",
        type=named(Path),
        metavar="NAME=FILE",
        help="a pure tube; repeat it",
        **options.REPEATED,
    )
    add("--data", type=Path, metavar="FILE", help="files labelled by --label or --gates", **options.REPEATED)
    add("--label", metavar="COLUMN", help="a column, or a file, with a label per event")
    add("--gates", type=Path, metavar="GATEFILE", help="FlowJo workspace or Gating-ML file")
    add("--parent", metavar="NAME", help="use only events in this gate")
    donors = "each event's donor, or a sheet with file and subject (default: a donor per file; 'none' pools)"
    add("--group", metavar="COLUMN|SHEET", help=donors)
    options.add_preprocessing(parser)


def source(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_source`."""
    classes: dict[str, list[Path]] = {}
    for name, file in arguments.classes or ():
        classes.setdefault(name, []).extend(values.expanded([file]))
    return {
        "classes": classes or None,
        "data": values.expanded(arguments.data) if arguments.data else None,
        "label": arguments.label,
        "gates": arguments.gates,
        "parent": arguments.parent,
        "group": arguments.group,
        **options.preprocessing(arguments),
    }
