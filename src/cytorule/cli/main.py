"""The parser, and the one place where a result is printed or a refusal becomes exit status 2."""

import errno
import logging
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from cytorule import __version__, face, watching
from cytorule.cli import app, cells, demo, gates, inspect, patients, populations, process
from cytorule.cli.face import CommandLine, ProgressBars
from cytorule.cli.memory_limit import address_space_limit, run_watched
from cytorule.cli.options import result_of
from cytorule.errors import CytoruleError
from cytorule.result import Result

DONE, REFUSED, NOT_PRINTED, INTERRUPTED = 0, 2, 74, 130  # exit statuses
OUT_OF_MEMORY = "cytorule: memory ran out, and nothing was written. Allow it more, or set CYTORULE_THREADS=1."


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="cytorule",
        description="Learn objective decision rules from labelled flow cytometry data.",
        epilog="example: cytorule demo --out demo",
    )
    top.add_argument("--version", action="version", version=f"cytorule {__version__}")
    top.set_defaults(parser=top)  # for the demo, which parses and runs other commands
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, inspect, gates, cells, populations, patients, app):
        module.register(commands)
    return top


def run(words: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    return _run_parsed(parser().parse_args(words))


def _run_parsed(arguments: Namespace) -> int:
    with face.using(CommandLine()), watching(ProgressBars() if sys.stderr.isatty() else None):
        return _run_and_print(arguments)


def _run_and_print(arguments: Namespace) -> int:
    try:
        result = result_of(arguments)
    except CytoruleError as error:
        print(f"cytorule: {error}", file=sys.stderr)
        return REFUSED
    except OSError as error:
        if error.errno in (None, errno.ENOMEM) and address_space_limit():
            raise  # a library could not be loaded or mapped, which is no fault of the user's files
        where = f"{error.filename}: " if error.filename else ""
        print(f"cytorule: {where}{error.strerror or error}. Nothing was written.", file=sys.stderr)
        return REFUSED
    except MemoryError:
        print(OUT_OF_MEMORY, file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("cytorule: interrupted. Earlier results are unchanged.", file=sys.stderr)
        return INTERRUPTED
    try:
        print(_as_json(result) if arguments.json else result, flush=True)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as from `| head`
            print(f"cytorule: the result could not be printed: {error.strerror}.", file=sys.stderr)
        # Python flushes standard output on exit, which would fail again with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NOT_PRINTED
    return DONE


def _as_json(result: Result) -> str:
    import msgspec

    return msgspec.json.encode(result.summary(), enc_hook=lambda array: array.tolist()).decode()


def main() -> None:
    """The `cytorule` program."""
    limit = address_space_limit()
    if limit is None:
        run_in_this_process()
    else:
        _end_tidily_when_killed()
        program = [sys.executable, "-P", "-c", f"import {__name__} as main; main.run_in_this_process()"]
        sys.exit(run_watched([*program, *sys.argv[1:]], limit, (DONE, REFUSED, NOT_PRINTED, INTERRUPTED)))


def _end_tidily_when_killed() -> None:
    """Treat a request to end like Ctrl-C, which deletes unfinished files."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP, and that must stay so
            signal.signal(number, signal.default_int_handler)


def run_in_this_process() -> None:
    """Set this process up for one command, run it and exit."""
    _end_tidily_when_killed()
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    log = logging.getLogger("cytorule")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    arguments = parser().parse_args()  # --help ends here
    process.prepare()
    process.leave(_run_parsed(arguments))
