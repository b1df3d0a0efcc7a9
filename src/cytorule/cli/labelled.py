"""The options that say where labelled cells come from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cytorule.cli import options as shared
from cytorule.cli.options import named


def add_labelled(parser: ArgumentParser) -> None:
    """Add the options that `labelled` hands to `cells.labels.load`."""
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = parser.add_argument_group("labelled cells").add_argument
    add(
        "--class",
        dest="classes",
        type=named(Path),
        metavar="NAME=FILE",
        help="a pure tube; repeat it",
        **many,
    )
    add("--data", type=Path, metavar="FILE", help="files labelled by --label or --gates", **many)
    add("--label", metavar="COLUMN", help="a column, or a file, with a label per event")
    add("--gates", type=Path, metavar="GATEFILE", help="FlowJo workspace or Gating-ML file")
    add("--keep", required=True, metavar="NAME", help="the wanted classes or gates", **many)
    add("--purge", default=[], metavar="NAME", help="unwanted gates to tell apart from 'other'", **many)
    add("--parent", metavar="NAME", help="use and keep only events in this gate")
    donors = "each event's donor, or a sheet with file and subject (default: a donor per file; 'none' pools)"
    add("--group", metavar="COLUMN|SHEET", help=donors)
    shared.add_preprocessing(parser)


def labelled(options: Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the options of `add_labelled`."""
    classes: dict[str, list[Path]] = {}
    for name, file in options.classes or ():
        classes.setdefault(name, []).append(file)
    plain = {
        key: getattr(options, key) for key in ("data", "label", "gates", "keep", "purge", "parent", "group")
    }
    return {"classes": classes or None, **plain, **shared.preprocessing(options)}
