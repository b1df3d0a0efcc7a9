"""Building or correcting a sample sheet in a table."""

from pathlib import PurePosixPath
from typing import Any

from nicegui import ui

from cytorule.app.folder import is_result
from cytorule.app.pages import layout
from cytorule.app.sheet import FIRST_LINE
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError
from cytorule.wording import counted

# The grid's free edition has no clipboard. A paste outside a cell's editor is sent to Python with the cell's place.
PASTE = """
document.addEventListener("paste", (event) => {
  const cell = document.activeElement.closest(".ag-cell");
  if (!cell || !cell.getAttribute("col-id").startsWith("c")) return;
  const text = event.clipboardData.getData("text/plain");
  if (document.activeElement.matches("input") && !/[\\t\\n]/.test(text)) return;
  event.preventDefault();
  const row = Number(cell.closest(".ag-row").getAttribute("row-index"));
  emitEvent("paste_cells", { text, row, column: Number(cell.getAttribute("col-id").slice(1)) });
});
"""


def register(bench: Workbench) -> None:
    @ui.page("/sheet", response_timeout=layout.SECONDS_TO_BUILD)
    async def sheet(name: str = "") -> None:
        with layout.page(
            bench,
            "Sample sheet",
            "A row for each file, saying whose it is. Type in the cells, or paste from Excel.",
        ):
            files = await layout.in_background(bench, bench.folder.files)
            folders = {
                str(PurePosixPath(file).parent)
                for file, kind in files.items()
                if kind == "fcs" and not is_result(file)
            }
            folders |= {str(parent) for folder in folders for parent in PurePosixPath(folder).parents}
            choices = {
                folder: f"A new sheet of the files in {'the whole folder' if folder == '.' else folder}"
                for folder in sorted(folders)
            }
            choices |= {file: file for file, kind in files.items() if kind == "table"}
            ui.select(choices, label="Sheet", value=name if name in choices else None, with_input=True).props(
                layout.FIELD
            ).classes("w-full max-w-3xl").on_value_change(
                lambda event: ui.navigate.to(layout.address("/sheet", name=event.value))
            )
            if name:
                await layout.in_background(bench, bench.open_sheet, name)
                await Editor(bench, name).show()
            else:
                ui.label(
                    "Choose a folder to draft a sheet, or a sheet to correct it."
                    if choices
                    else "This folder has no FCS file or sheet yet."
                )


class Editor:
    """The grid of one sheet, which shows each problem on its row."""

    def __init__(self, bench: Workbench, name: str) -> None:
        self.bench, self.name, self.sheet = bench, name, bench.sheets[name]
        self.last_row: int | None = None  # in which a cell had the focus

    async def show(self) -> None:
        with ui.column().classes("panel gap-2"):
            with ui.row().classes("w-full items-center"):
                ui.button("Add a row", icon="add", on_click=self._add_row).props("flat dense")
                ui.button("Delete this row", icon="delete", on_click=self._delete_row).props("flat dense")
                self.heading = (
                    ui.input("Add a column").props(layout.FIELD).on("keydown.enter", self._add_column)
                )
                self.labelled = ui.checkbox("Every sample needs a label", value=True, on_change=self._check)
                ui.space()
                ui.button("Discard changes", on_click=self._discard).props("flat dense")
            settings = {
                "defaultColDef": {
                    "editable": True,
                    "sortable": False,
                    "cellDataType": False,
                    "suppressMovable": True,
                },
                "rowClassRules": {":has-problem": "(row) => Boolean(row.data.problem)"},
                ":getRowId": "(row) => String(row.data.line)",
                "stopEditingWhenCellsLoseFocus": True,
                "enterNavigatesVerticallyAfterEdit": True,
                "rowHeight": 28,
                "headerHeight": 32,
                "columnDefs": self._columns(),
                "rowData": self._rows(await self._problems()),
            }
            self.grid = ui.aggrid(settings, auto_size_columns=False).style(
                "height: calc(100vh - 380px); min-height: 240px"
            )
            self.grid.on("cellValueChanged", self._edited, ["rowIndex", "colId", "newValue"])
            self.grid.on("cellFocused", self._focused, ["rowIndex"])
            self.status = ui.label().props("role=status")
            self._show_status()
            with ui.row().classes("items-start"):
                self.file_name = (
                    ui.input("Save as", value=self.sheet.name)
                    .props(f"{layout.FIELD} hide-bottom-space")
                    .classes("w-72")
                )
                ui.button("Save", icon="save", on_click=self._save)
                self.next_steps = ui.row()
            layout.show_findings(self.sheet.findings)
        ui.add_body_html(f"<script>{PASTE}</script>")
        ui.on("paste_cells", self._paste)

    def _columns(self) -> list[dict[str, Any]]:
        line = {"field": "line", "headerName": "Line", "width": 70, "editable": False, "pinned": "left"}
        own = [
            {"field": f"c{place}", "headerName": heading, "width": self._width(place)}
            for place, heading in enumerate(self.sheet.headings)
        ]
        problem = {
            "field": "problem",
            "headerName": "Problem",
            "editable": False,
            "flex": 1,
            "minWidth": 320,
            "tooltipField": "problem",
        }
        return [line, *own, problem]

    def _width(self, place: int) -> int:
        """Return a column's width in pixels, at about seven for a character."""
        longest = max(len(row[place]) for row in [self.sheet.headings, *self.sheet.rows])
        return min(max(40 + 7 * longest, 110), 300)

    def _rows(self, problems: dict[int | None, list[str]]) -> list[dict[str, Any]]:
        return [
            {
                "line": row + FIRST_LINE,
                "problem": " ".join(problems.get(row, ())),
                **{f"c{place}": cell for place, cell in enumerate(cells)},
            }
            for row, cells in enumerate(self.sheet.rows)
        ]

    async def _problems(self) -> dict[int | None, list[str]]:
        self.problems = await layout.in_background(
            self.bench, lambda: self.sheet.problems(labelled=self.labelled.value)
        )
        return self.problems

    def _show_status(self) -> None:
        """Spell out the problem of the row that has the focus, or else the first, since cells cut them short."""
        rows = [row for row in self.problems if row is not None]
        sentences = self.problems.get(None, [])
        if rows:
            shown = next((row for row in rows if row == self.last_row), min(rows))
            sentences = [*sentences, f"{counted(len(rows), 'row')} with a problem:", *self.problems[shown]]
        self.status.set_text(" ".join(sentences) or "The sheet has no problems.")
        self.status.classes(replace="problem" if sentences else "muted")

    async def _check(self) -> None:
        """Send the rows again. The grid knows each by its line, so the focus and the scroll stay where they are."""
        if self.sheet.content() != self.sheet.saved:
            self.next_steps.clear()  # they would run on the sheet as it was saved, not as it is shown
        rows = self._rows(await self._problems())
        self.grid.run_grid_method("setGridOption", "rowData", rows)
        self._show_status()

    async def _edited(self, event: Any) -> None:
        self.sheet.rows[event.args["rowIndex"]][int(event.args["colId"][1:])] = (
            event.args.get("newValue") or ""
        )
        await self._check()

    def _focused(self, event: Any) -> None:
        if event.args.get("rowIndex") is not None:
            self.last_row = event.args["rowIndex"]
            self._show_status()

    async def _paste(self, event: Any) -> None:
        self.grid.run_grid_method("stopEditing", True)
        self.sheet.paste(event.args["text"], event.args["row"], event.args["column"])
        self.grid.run_grid_method("setGridOption", "columnDefs", self._columns())
        await self._check()

    async def _add_row(self) -> None:
        self.sheet.add_row()
        await self._check()
        self.grid.run_grid_method("ensureIndexVisible", len(self.sheet.rows) - 1)

    async def _delete_row(self) -> None:
        if self.last_row is None:
            ui.notify("Click a cell of the row first.")
            return
        del self.sheet.rows[self.last_row : self.last_row + 1]
        await self._check()

    async def _add_column(self) -> None:
        if self.heading.value.strip():
            self.sheet.add_column(self.heading.value.strip())
            self.heading.set_value("")
            self.grid.run_grid_method("setGridOption", "columnDefs", self._columns())
            await self._check()

    def _discard(self) -> None:
        self.bench.sheets.pop(self.name, None)
        ui.navigate.reload()

    async def _save(self) -> None:
        try:
            path = await layout.in_background(self.bench, self.sheet.save, self.file_name.value.strip())
        except (CytoruleError, OSError) as error:
            layout.set_error(self.file_name, str(error))
            return
        layout.set_error(self.file_name, None)
        name = path.relative_to(self.bench.folder.root).as_posix()
        with self.next_steps.clear():
            ui.label("Saved.").classes("self-center")
            layout.link_button("Learn a classifier", layout.form_address("patients fit", source=name))
            layout.link_button("Call new samples", layout.form_address("patients predict", source=name))
