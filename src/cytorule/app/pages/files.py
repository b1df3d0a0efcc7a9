"""The first page: the folder's files, panels and problems at a glance."""

from collections import Counter

from nicegui import ui

from cytorule.app.folder import MOST_FILES, Entry
from cytorule.app.pages import layout
from cytorule.app.workbench import Workbench
from cytorule.wording import counted, listing

KIND_NAMES = {"fcs": "FCS", "table": "Table", "gates": "Gates", "model": "Model"}
MOST_PANELS = 12
JOBS = {
    "cells fit": ("Cells", "Keep the good ones, purge the bad ones, and hand the rule to a sorter."),
    "populations fit": ("Populations", "Gate a few samples by hand, and have the rest gated for you."),
    "patients fit": ("Patients", "Tell cases from controls, with a true figure for the accuracy."),
}


def register(bench: Workbench) -> None:
    @ui.page("/", response_timeout=layout.SECONDS_TO_BUILD)
    async def files() -> None:
        with layout.page(bench, "Files"):
            entries = await layout.in_background(bench, bench.folder.overview)
            _jobs()
            if entries:
                _overview(bench, entries)
            with ui.row().classes("panel items-center justify-between"):
                if entries:
                    ui.label(
                        "New to cytorule? The demo adds simulated files for every job, in a subfolder called demo."
                    )
                else:
                    ui.label(
                        f"{bench.folder.root} holds no FCS file or table yet. Copy yours there, or try the demo."
                    )
                ui.button("Load the demo", on_click=lambda: _load_demo(bench)).props(
                    "outline" if entries else ""
                )


def _load_demo(bench: Workbench) -> None:
    ui.navigate.to(layout.address(f"/run/{bench.start('demo', {}).folder.name}"))


def _jobs() -> None:
    with ui.grid(columns=3).classes("w-full"):
        for command, (title, purpose) in JOBS.items():
            with ui.link(target=layout.form_address(command)).classes("panel no-underline"):
                ui.label(title).classes("text-lg font-medium text-primary")
                ui.label(purpose).classes("muted text-sm")


def _overview(bench: Workbench, entries: list[Entry]) -> None:
    panels = Counter(entry.panel for entry in entries if entry.panel)
    numbers = {panel: number for number, (panel, _) in enumerate(panels.most_common(), 1)}
    problems = sum(bool(entry.problem) for entry in entries)
    with ui.column().classes("panel gap-1"):
        with ui.row().classes("w-full items-center justify-between"):
            found = (
                f"{counted(problems, 'file')} with a problem, listed first"
                if problems
                else "no problems found"
            )
            layout.heading(f"{counted(len(entries), 'file')}, {counted(len(panels), 'panel')}, {found}")
            search = ui.input("Search").props(f"{layout.FIELD} clearable")
        if len(entries) >= MOST_FILES:
            layout.problem(f"Only the first {MOST_FILES:,} files are listed. Open a smaller folder.")
        rows = [
            {
                "name": entry.name,
                "kind": KIND_NAMES[entry.kind],
                "events": entry.events,
                "panel": numbers.get(entry.panel),
                "instrument": entry.instrument,
                "problem": entry.problem,
                **_links(entry),
            }
            for entry in sorted(entries, key=lambda entry: not entry.problem)
        ]
        headings = {
            "name": "File",
            "kind": "Kind",
            "events": "Events",
            "panel": "Panel",
            "instrument": "Instrument",
            "problem": "Problem",
        }
        columns = [
            {"name": key, "field": key, "label": label, "align": "left", "sortable": True}
            for key, label in headings.items()
        ]
        columns[2] |= {"align": "right", ":format": "count => count?.toLocaleString('en') ?? ''"}
        columns[-1] |= {"classes": "problem"}
        table = (
            ui.table(rows=rows, columns=columns, row_key="name", pagination=10)
            .props("flat dense")
            .classes("w-full")
        )
        table.bind_filter_from(search, "value")
        table.add_slot(
            "body-cell-name",
            '<q-td :props="props"><a v-if="props.row.link" :href="props.row.link" class="text-primary">'
            "{{ props.value }}</a><span v-else>{{ props.value }}</span>"
            '<a v-for="[text, link] in props.row.uses" :href="link" class="text-primary q-ml-md">{{ text }}</a></q-td>',
        )
    if panels:
        with ui.column().classes("panel gap-1"):
            layout.heading("Panels")
            for panel, files in panels.most_common(MOST_PANELS):
                ui.label(f"{numbers[panel]}. {listing(panel, 60)} ({counted(files, 'file')})").classes(
                    "text-sm"
                )


def _links(entry: Entry) -> dict[str, object]:
    """Return where a file's name leads or, for a table that may hold events or samples, a link for each use."""
    plot = layout.address("/gates", file=entry.name)
    if entry.kind == "fcs" or entry.name.lower().endswith((".parquet", ".h5ad")):
        return {"link": plot}
    if entry.kind == "table":
        return {
            "uses": [("Edit as a sheet", layout.address("/sheet", name=entry.name)), ("Plot as events", plot)]
        }
    return {"link": layout.address("/gates", gates=entry.name)} if entry.kind == "gates" else {}
