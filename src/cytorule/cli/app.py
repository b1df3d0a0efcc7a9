"""`cytorule app`."""

import logging
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cytorule.cli import options, values
from cytorule.cli.face import OPTIONS

if TYPE_CHECKING:
    from cytorule.app.tasks import Option


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "app", _app, "do every job in a web browser", "app study")
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=".",
        metavar="FOLDER",
        help="with your files (default: this one)",
    )
    parser.add_argument("--port", type=values.count, default=0, metavar="N", help="default: any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _app(arguments: Namespace) -> NoReturn:
    from cytorule.app.folder import Folder
    from cytorule.app.server import serve
    from cytorule.app.workbench import Workbench

    # -P keeps Python from importing a file of the opened folder in place of a library.
    bench = Workbench(
        Folder(arguments.folder),
        options_by_command(arguments.parser),
        [sys.executable, "-P", "-m", "cytorule.cli.job"],
    )
    logging.getLogger("cytorule").info("Open this address in a browser. Press Ctrl-C here to stop.")
    with suppress(KeyboardInterrupt):
        serve(bench, port=arguments.port, browser=not arguments.no_browser)
    sys.exit(0)


def options_by_command(top: ArgumentParser) -> dict[str, list["Option"]]:
    """Describe every command's options for the app, whose forms are made from them."""
    return {name: [_option(action) for action in parser._actions] for name, parser in _commands(top)}


def _commands(parser: ArgumentParser) -> Iterator[tuple[str, ArgumentParser]]:
    """Yield each command's name, such as "cells fit", with its parser. argparse has no public way to list them."""
    yield parser.prog.removeprefix("cytorule "), parser
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for child in action.choices.values():
                yield from _commands(child)


def _option(action: Action) -> "Option":
    from cytorule.app.tasks import Option

    flag = action.option_strings[-1] if action.option_strings else ""
    parameters = {option: parameter for parameter, option in OPTIONS.items()}
    hint = (action.help or "") % vars(action)
    form = action.metavar if isinstance(action.metavar, str) else ""
    if "=" in form or "," in form:
        hint += f"{'. ' if hint else ''}Type it as {form}"
    if "=" in form and action.nargs == "+":
        hint += ", with ; between several"
    return Option(
        parameter=parameters.get(flag, action.dest),
        flag=flag,
        help=hint,
        required=action.required,
        several=action.nargs == "+",
        switch=action.nargs == 0,
        choices=list(action.choices or ()),
        check=action.type if callable(action.type) else str,
    )
