"""The process that carries out one run of the app: it runs the command, and keeps the run's record up to date."""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from cytorule import face
from cytorule.app.runs import CANCEL, HEARTBEAT, Record, Run
from cytorule.app.tasks import AppFace
from cytorule.cli import process
from cytorule.cli.main import parser
from cytorule.cli.options import result_of
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.paths import confined_to
from cytorule.progress import Cancelled, Progress, watching

BEAT_SECONDS = 0.25  # short enough that progress looks smooth and cancelling feels prompt


def carry_out(run: Run, record: Record) -> None:
    """Run the recorded command in the working folder, to which it is confined."""
    cancel, finished = threading.Event(), threading.Event()

    def note(progress: Progress) -> None:
        unfinished = progress.done < progress.total
        record.step = progress.step if unfinished else "Working"
        record.share = progress.done / progress.total if unfinished and progress.total > 1 else None

    def beat() -> None:
        while not finished.wait(BEAT_SECONDS):
            (run.folder / HEARTBEAT).touch()
            if (run.folder / CANCEL).exists():
                cancel.set()
            with suppress(PermissionError):  # Windows does not replace a file while the server reads it
                run.save(record)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        with face.using(AppFace(record.task)), watching(note, cancel=cancel), confined_to(Path.cwd()):
            result = result_of(parser().parse_args(record.words))
            record.headline, record.findings = result.headline(), result.findings()
        record.state = "done"
    except Cancelled:
        record.state = "cancelled"
    except CytoruleError as error:
        record.findings, record.state = [error.finding()], "refused"
    except OSError as error:
        record.findings, record.state = [Finding("system_error", "error", str(error))], "refused"
    finally:
        finished.set()
        heart.join()
    _save_at_last(run, record)
    (run.folder / HEARTBEAT).unlink()


def _save_at_last(run: Run, record: Record) -> None:
    """Unlike progress, the outcome must not be skipped because the server was reading the record just then."""
    try:
        run.save(record)
    except PermissionError:
        time.sleep(BEAT_SECONDS)
        run.save(record)


def main() -> None:
    process.prepare()
    run = Run(Path(sys.argv[1]))
    record = run.record()
    if record is not None:
        record.state = "running"  # it reads as failed if this process was very slow to start
        carry_out(run, record)
    process.leave(0)


if __name__ == "__main__":
    main()
