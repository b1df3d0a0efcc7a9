"""One run: its progress, and then its result or the form with what was wrong."""

from pathlib import PurePosixPath

from nicegui import ui

from cytorule.app.folder import RUNS
from cytorule.app.pages import layout
from cytorule.app.pages.form import Form
from cytorule.app.runs import LOG, Record, Run
from cytorule.app.tasks import TASKS
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError
from cytorule.io.models.document import MODEL_FILE

POLL_SECONDS = 0.1
MOST_DOWNLOADS = 40  # the others are in the run's folder
# The form that can answer a flag on each command's result.
WAYS_FORWARD = {
    "cells apply": "cells calibrate",
    "cells export": "cells calibrate",
    "patients predict": "patients calibrate",
}


def register(bench: Workbench) -> None:
    @ui.page("/run/{name}", response_timeout=layout.SECONDS_TO_BUILD)
    async def run_page(name: str) -> None:
        run = bench.run(name) if name in [run.folder.name for run, _ in bench.history()] else None
        record = run.record() if run else None
        with layout.page(
            bench,
            TASKS[record.task].title if record else "Not found",
            layout.origin(record) if record else "",
        ):
            if run is None or record is None:
                raise CytoruleError("There is no such run in this folder.", code="missing_file")
            if record.state == "running":
                _progress(bench, run, record)
            else:
                await _outcome(bench, run, record)


def _progress(bench: Workbench, run: Run, record: Record) -> None:
    async def follow() -> None:
        now = run.record()
        if now is None:
            return
        if now.state != "running":
            timer.deactivate()
            panel.delete()
            with layout.showing_problems():
                await _outcome(bench, run, now)
            return
        step.set_text(now.step if cancel.enabled else "Cancelling")
        bar.set_value(now.share or 0)
        bar.props["indeterminate"] = now.share is None

    def stop() -> None:
        run.cancel()
        cancel.disable()

    with ui.column().classes("panel max-w-3xl") as panel:
        step = ui.label(record.step).classes("text-lg").props("role=status")
        bar = ui.linear_progress(show_value=False, size="8px").props("indeterminate rounded")
        ui.label(
            "You can leave this page or close it. The work goes on, and “Earlier runs” will have it."
        ).classes("muted")
        cancel = ui.button("Cancel", on_click=stop).props("outline")
    timer = ui.timer(POLL_SECONDS, follow)


async def _outcome(bench: Workbench, run: Run, record: Record) -> None:
    if record.state == "done":
        _result(run, record)
    else:
        await _unfinished(bench, run, record)


async def _unfinished(bench: Workbench, run: Run, record: Record) -> None:
    """Show the form again as it was filled in."""
    if record.state == "cancelled":
        ui.label("This run was cancelled, and nothing was written.")
    elif record.state == "failed":
        layout.problem("This run stopped before it had finished. Earlier results are unchanged.")
        ui.link("Download its log", layout.address(f"/file/{RUNS}/{run.folder.name}/{LOG}"))
    else:
        ui.label("Nothing was written. The reason is shown in red below.")
    refusal = record.findings[0] if record.state == "refused" else None
    await Form(bench, TASKS[record.task], record.values).show(refusal)


def _result(run: Run, record: Record) -> None:
    names = [path.relative_to(run.folder).as_posix() for path in run.results()]
    within = f"{RUNS}/{run.folder.name}"
    page = next((name for name in names if name.endswith(".html")), None)
    with ui.column().classes("panel gap-2"):
        if record.task == "demo":
            _demo_is_loaded()
        else:
            ui.label(record.headline).classes("headline")
        layout.show_findings(record.findings)
        with ui.row():
            _next_steps(record, f"{within}/{MODEL_FILE}")
    if names:
        with ui.row().classes("panel items-center gap-y-1"):
            layout.heading("Download")
            for name in sorted(names, key=lambda name: name.lower().endswith((".fcs", ".lmd")))[
                :MOST_DOWNLOADS
            ]:
                ui.link(name, layout.address(f"/file/{within}/{name}"))
            ui.label(f"The results are in the folder {within}.").classes("muted text-sm w-full")
    with (
        ui.expansion("The command that repeats this run")
        .classes("panel")
        .style("padding: 4px")
        .props("dense switch-toggle-side")
    ):
        ui.label(record.command_line()).classes("command")
    if page:
        frame = ui.element("iframe").classes("panel p-0").style("height: calc(100vh - 40px)")
        frame.props["src"] = layout.address(f"/file/{within}/{page}", show="true")
        frame.props["title"] = "Report"


def _demo_is_loaded() -> None:
    ui.label(
        "The demo is loaded. Its files and models are in the subfolder demo, and every form offers them."
    ).classes("headline")
    with ui.row():
        layout.link_button("See the files", "/")
        layout.link_button("Look at a tube", layout.address("/gates", file="demo/cells/mixed.fcs"))


def _file_called(sample: str | None, chosen: list[str]) -> str | None:
    """Return a sample's file, unless several of the chosen files and patterns could be it."""
    folders = {
        path.parent
        for path in map(PurePosixPath, chosen)
        if sample and path.name in (sample, f"*{PurePosixPath(sample).suffix}")
    }
    return f"{folders.pop() / sample}" if sample and len(folders) == 1 else None


def _next_steps(record: Record, model: str) -> None:
    for command in TASKS[record.task].follow_ups:
        layout.link_button(TASKS[command].title, layout.form_address(command, model=model))
    flagged = [finding for finding in record.findings if finding.severity in ("flag", "error")]
    if flagged and record.task in WAYS_FORWARD:
        command = WAYS_FORWARD[record.task]
        sample = _file_called(flagged[0].sample, record.values.get("files") or []) or record.values.get(
            "sample"
        )
        layout.link_button(
            TASKS[command].title, layout.form_address(command, model=record.values["model"], sample=sample)
        )
