"""Looking at a file, and drawing a hierarchy of gates on it."""

import asyncio
from pathlib import PurePosixPath
from typing import Any

from nicegui import ui

from cytorule.app.gates.gating import Gating
from cytorule.app.gates.plot import Plot
from cytorule.app.pages import layout
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError
from cytorule.wording import percent

HISTOGRAM = "(histogram)"
TOOLS = {"select": "Select", "box": "Rectangle", "polygon": "Polygon"}
HINTS = {
    "select": "Click a gate and drag it or its corners. Double-click it to see the cells inside.",
    "box": "Drag from one corner to the opposite one.",
    "polygon": "Click each corner, and double-click the last.",
}


class Canvas(ui.element, component="plot.js"):
    """The plot in the browser, which tells of gates that are drawn, chosen, entered and moved."""


def register(bench: Workbench) -> None:
    @ui.page("/gates", response_timeout=layout.SECONDS_TO_BUILD)
    async def gates_page(file: str = "", gates: str = "") -> None:
        with layout.page(bench, "Plots and gates"):
            files = await layout.in_background(bench, bench.folder.files)
            events = [name for name, kind in files.items() if kind in ("fcs", "table")]
            gate_files = [name for name, kind in files.items() if kind == "gates"]

            def reopen() -> None:
                ui.navigate.to(layout.address("/gates", file=tube.value, gates=drawn.value))

            with ui.grid(columns=2).classes("w-full"):
                tube = ui.select(
                    events,
                    label="File",
                    value=file if file in events else None,
                    with_input=True,
                    on_change=reopen,
                )
                drawn = ui.select(
                    gate_files,
                    label="Gates from a FlowJo workspace or Gating-ML file",
                    value=gates if gates in gate_files else None,
                    with_input=True,
                    clearable=True,
                    on_change=reopen,
                )
            tube.props(layout.FIELD)
            drawn.props(layout.FIELD)
            if file:
                gating = await layout.in_background(bench, bench.gating, file, gates)
                await Viewer(bench, gating, file, gates).show()
            else:
                ui.label(
                    "Choose a file to see its cells." if events else "This folder has no file of events yet."
                )


class Viewer:
    """The tree of gates beside the plot of one population."""

    def __init__(self, bench: Workbench, gating: Gating, file: str, gates: str) -> None:
        self.bench, self.gating, self.file, self.gates = bench, gating, file, gates
        self.chosen: int | None = None
        self.busy = asyncio.Lock()  # one change at a time, in the order that they were made

    async def show(self) -> None:
        titles = list(self.gating.axes)
        own_plot = self.gating.plots[0] if self.gating.plots else ()
        first = (
            own_plot[:2]
            or [self.gating.axes[title] for title in titles if "time" not in title.casefold()][:2]
        )
        self.plot = await layout.in_background(
            self.bench, Plot, self.gating, None, first or [*self.gating.axes.values()][:1]
        )
        with ui.row(wrap=False).classes("w-full items-start"):
            with ui.column().classes("panel w-auto gap-1 p-3"):
                with ui.row(wrap=False).classes("w-full gap-2"):
                    self.x = ui.select(titles, label="Across").props(layout.FIELD).classes("w-64")
                    self.y = ui.select([HISTOGRAM, *titles], label="Up").props(layout.FIELD).classes("w-64")
                self.canvas = Canvas()
                with ui.row(wrap=False).classes("items-center gap-3"):
                    self.tool = ui.toggle(TOOLS, value="select", on_change=self._change_tool)
                    self.tool.props("unelevated no-caps")
                    self.hint = ui.label(HINTS["select"]).classes("muted text-xs w-60")
            with ui.column().classes("panel w-auto grow min-w-0 gap-2 p-3"):
                self.tree = (
                    ui.column().classes("w-full gap-0 overflow-auto").style("max-height: calc(100vh - 410px)")
                )
                self.details = ui.column().classes("w-full gap-1")
                self._saving()
                layout.show_findings(self.gating.findings)
        self.canvas.props["tool"] = "select"
        self.canvas.on("draw", self._draw).on("move", self._move)
        self.canvas.on("choose", lambda event: self._choose(event.args)).on(
            "enter", lambda event: self._enter(event.args)
        )
        await self._refresh(picture=True)
        for select in (self.x, self.y):
            select.on("update:model-value", self._change_axes)

    def _saving(self) -> None:
        name = (
            self.gates
            if self.gating.saved and self.gates
            else str(PurePosixPath(self.file).with_name("gates.xml"))
        )
        ui.separator()
        with ui.row(wrap=False).classes("w-full items-start gap-2"):
            self.file_name = (
                ui.input("Save as Gating-ML", value=name)
                .props(f"{layout.FIELD} hide-bottom-space")
                .classes("grow")
            )
            ui.button("Save", on_click=self._save)
        self.next_steps = ui.row().classes("gap-2 items-center")

    async def _refresh(self, *, picture: bool = False) -> None:
        if picture:
            self.canvas.props["picture"] = await layout.in_background(self.bench, self.plot.picture)
            titles = [*map(self.gating.title, self.plot.axes), HISTOGRAM]
            for select, title in zip((self.x, self.y), titles, strict=False):
                select.set_options(list(dict.fromkeys([*select.options, title])), value=title)
        self.canvas.props["shapes"] = await layout.in_background(self.bench, self.plot.shapes, self.chosen)
        self.canvas.update()
        self._draw_tree()
        self._draw_next_steps()

    def _draw_tree(self) -> None:
        frequencies, gates = self.gating.frequencies(), self.gating.gates

        def draw(number: int | None, depth: int) -> None:
            name, count, share = "All events", self.gating.sample.events, None
            if number is not None:
                name, count, share = (
                    gates[number].name,
                    frequencies[number].events,
                    frequencies[number].of_parent,
                )
            row = ui.button(on_click=lambda: self._choose(number)).props("flat dense align=left color=dark")
            with row.classes("population w-full"), ui.row(wrap=False).classes("w-full gap-2 font-normal"):
                label = (
                    ui.label(name).classes("grow truncate text-left").style(f"padding-left: {14 * depth}px")
                )
                ui.label(f"{count:,}").classes("count")
                ui.label("" if share is None else percent(share)).classes("muted w-14 text-right shrink-0")
            if number == self.plot.parent:
                label.classes("font-bold")
            if number == self.chosen and number is not None:
                row.classes("bg-pink-1")
                ui.run_javascript(f"getHtmlElement({row.id})?.scrollIntoView({{block: 'nearest'}})")
            for child, gate in enumerate(gates):
                if gate.parent == number:
                    draw(child, depth + 1)

        with self.tree.clear():
            draw(None, 0)
        with self.details.clear():
            if self.chosen is not None:
                self._draw_details(self.chosen)

    def _draw_details(self, number: int) -> None:
        async def rename() -> None:
            if number >= len(self.gating.gates) or name.value == self.gating.gates[number].name:
                return
            try:
                self.gating.rename(number, name.value)
            except CytoruleError as error:
                layout.set_error(name, str(error))
            else:
                async with self.busy:
                    await self._refresh()

        name = ui.input("Name of the gate", value=self.gating.gates[number].name)
        name.props(f"{layout.FIELD} hide-bottom-space").classes("w-full").on("keydown.enter", rename).on(
            "blur", rename
        )
        with ui.row().classes("gap-2"):
            ui.button("See the cells inside", on_click=lambda: self._enter(number)).props("flat dense")
            ui.button("Delete", on_click=lambda: self._remove(number)).props("flat dense color=negative")

    def _change_tool(self) -> None:
        if self.tool.value == "polygon" and len(self.plot.axes) == 1:
            self.tool.set_value("box")  # a histogram has only ranges
        self.canvas.props["tool"] = self.tool.value
        self.hint.set_text(HINTS[self.tool.value])

    async def _look_at(self, parent: int | None, axes: Any, chosen: int | None) -> None:
        async with self.busy:
            self.plot = await layout.in_background(self.bench, Plot, self.gating, parent, axes)
            self.chosen = chosen
            await self._refresh(picture=True)

    async def _change_axes(self) -> None:
        known = self.gating.axes | {self.gating.title(axis): axis for axis in self.plot.axes}
        titles = dict.fromkeys([self.x.value, self.y.value])
        await self._look_at(self.plot.parent, [known[title] for title in titles if title in known], None)

    async def _choose(self, number: int | None) -> None:
        """Show a gate on the plot that it was drawn on. A Boolean gate has none, so its cells are shown."""
        if number is None or not self.gating.plots[number]:
            await self._look_at(number, self.plot.axes, number)
        else:
            await self._look_at(self.gating.gates[number].parent, self.gating.plots[number][:2], number)

    async def _enter(self, number: int) -> None:
        """Show a gate's cells, on the plot of its first child if it has one."""
        plots = [
            plot
            for gate, plot in zip(self.gating.gates, self.gating.plots, strict=True)
            if gate.parent == number and plot
        ]
        await self._look_at(number, plots[0][:2] if plots else self.plot.axes, None)

    async def _draw(self, event: Any) -> None:
        async with self.busy:
            region = self.plot.region(event.args["kind"], event.args["points"])
            self.chosen = self.gating.add(region, self.plot.axes, self.plot.parent)
            self.tool.set_value("select")
            await self._refresh()

    async def _move(self, event: Any) -> None:
        async with self.busy:
            number = event.args["number"]
            old = self.gating.gates[number].region
            self.gating.reshape(number, self.plot.region(event.args["kind"], event.args["points"], old))
            await self._refresh()

    async def _remove(self, number: int) -> None:
        parent = self.gating.gates[number].parent  # it comes earlier, so it keeps its number
        self.gating.remove(number)
        await self._look_at(parent, self.plot.axes, None)

    async def _save(self) -> None:
        name = self.file_name.value.strip()
        name = name if name.lower().endswith(".xml") else f"{name}.xml"
        try:
            await layout.in_background(self.bench, self.gating.save, self.bench.folder.path(name))
        except (CytoruleError, OSError) as error:
            layout.set_error(self.file_name, str(error))
            return
        # The saved file is opened, so that the counts on the page are those that a form will get from it.
        self.bench.discard(self.gating)
        ui.navigate.to(layout.address("/gates", file=self.file, gates=name))

    def _discard(self) -> None:
        self.bench.discard(self.gating)
        ui.navigate.reload()

    def _draw_next_steps(self) -> None:
        """Offer the forms only while the gate file holds the gates that are shown."""
        with self.next_steps.clear():
            if self.gating.is_edited:
                ui.label("Save your changes to use them in a form.").classes("muted text-sm")
                ui.button("Discard changes", on_click=self._discard).props("flat dense")
            elif self.gates and self.gating.gates:
                ui.label("Saved. Use them to:" if self.gating.saved else "Use them to:").classes("text-sm")
                for command, text in (("cells fit", "Learn a rule"), ("populations fit", "Learn a gating")):
                    layout.link_button(
                        text, layout.form_address(command, way="gates", gates=self.gates, data=self.file)
                    )
