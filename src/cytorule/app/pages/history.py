"""The list of earlier runs."""

from nicegui import ui

from cytorule.app.pages import layout
from cytorule.app.tasks import TASKS
from cytorule.app.workbench import Workbench

STATES = {"running": "Running", "refused": "Refused", "cancelled": "Cancelled", "failed": "Stopped early"}
MOST_RUNS = 200


def register(bench: Workbench) -> None:
    @ui.page("/runs", response_timeout=layout.SECONDS_TO_BUILD)
    async def history() -> None:
        with layout.page(
            bench, "Earlier runs", "Each is an ordinary folder of results, under cytorule-runs."
        ):
            runs = await layout.in_background(bench, bench.history)
            if not runs:
                ui.label("Nothing has been run in this folder yet.")
            for run, record in runs[:MOST_RUNS]:
                with ui.column().classes("panel gap-1 py-3"):
                    with ui.row().classes("items-center"):
                        ui.link(TASKS[record.task].title, layout.address(f"/run/{run.folder.name}")).classes(
                            "font-medium"
                        )
                        if record.state != "done":
                            ui.badge(
                                STATES[record.state],
                                color="primary" if record.state == "running" else "grey-8",
                            )
                    refusal = record.findings[0].message if record.state == "refused" else ""
                    ui.label(record.headline or refusal).classes("text-sm line-clamp-2")
                    ui.label(layout.origin(record)).classes("muted text-xs")
            if len(runs) > MOST_RUNS:
                ui.label(f"The {len(runs) - MOST_RUNS:,} older runs are in that folder too.").classes("muted")
