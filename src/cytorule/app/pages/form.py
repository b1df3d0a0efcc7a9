"""The form of any task."""

import asyncio
import copy
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from fastapi import Request
from fastapi.responses import RedirectResponse
from nicegui import ui

from cytorule.app.folder import Kind, is_result, whole_subfolders
from cytorule.app.pages import layout
from cytorule.app.runs import Run
from cytorule.app.suggestions import suggestions
from cytorule.app.tasks import TASKS, WAYS, Field, Option, Task, rarer_fields, shown_fields, texts_of
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError, unknown
from cytorule.findings import Finding

NAMING_FIELDS = ("classes", "data", "gates", "label", "source")  # whose answers decide the names to offer
FILE_KINDS: dict[str, tuple[Kind, ...]] = {
    "events": ("fcs", "table"),
    "sheet": ("table",),
    "gates": ("gates",),
}


def register(bench: Workbench) -> None:
    @ui.page("/form/{name}", response_timeout=layout.SECONDS_TO_BUILD)
    async def form(name: str, request: Request) -> RedirectResponse | None:
        task = TASKS.get(name.replace("-", " "))
        if task is not None and request.query_params:
            # Another page has filled in some answers, such as the model that it has just made. Earlier answers
            # were for other files, so they go; and the address is made plain, so that a reload keeps new ones.
            bench.forms[task.command] = _given(request, bench.options.get(task.command, ()))
            return RedirectResponse(layout.form_address(task.command))
        with layout.page(bench, task.title if task else "Not found", task.purpose if task else ""):
            if task is None or task.command not in bench.options:
                raise unknown("form", name, TASKS)
            # A copy, so that two tabs never mix their answers.
            await Form(bench, task, copy.deepcopy(bench.forms.get(task.command, {}))).show()
        return None


def _given(request: Request, options: Sequence[Option]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for option in options:
        if given := request.query_params.getlist(option.parameter):
            values[option.parameter] = given if option.several else given[0]
    if request.query_params.get("way") in WAYS:
        values["way"] = request.query_params["way"]
    return values


class Form:
    """A task's fields, which keep `values` up to date, and the button that starts a run."""

    def __init__(self, bench: Workbench, task: Task, values: dict[str, Any]) -> None:
        self.bench, self.task, self.values = bench, task, values
        self.options = {option.parameter: option for option in bench.options[task.command]}
        self.inputs: dict[str, ui.element] = {}
        self.name_lists: dict[str, ui.select] = {}
        self.suggested: dict[str, list[str]] = {}
        self.files: dict[str, Kind] = {}
        self.models: list[str] = []
        self.leavers: list[Callable[[], None]] = []  # each deals with what was typed in one list
        self.unmatched: dict[str, str] = {}  # what was typed in a list and left, though it fits no one choice

    async def show(self, refusal: Finding | None = None) -> None:
        """Draw the form, with a refusal at the field that caused it."""
        self.files = await layout.in_background(self.bench, self.bench.folder.files)
        if "model" in self.options:
            self.models = await layout.in_background(self.bench, self.bench.folder.models, self.task.job)
        with ui.column().classes("panel max-w-3xl gap-2"):
            if self.task.asks_for_labels:
                self.values.setdefault("way", "tubes" if self.task.job == "cells" else "gates")
                with ui.row().classes("items-center"):
                    ui.label("The cells are labelled by")
                    ui.radio(WAYS, value=self.values["way"], on_change=self._change_way).props("inline")
            self.body = ui.column().classes("w-full gap-2")
            self.general = layout.problem()
            self.start = ui.button("Start", icon="play_arrow", on_click=self._start)
        self._draw_fields()
        await self._suggest()
        if refusal is not None:
            self._show_error(self._concerned(refusal), refusal.message)

    async def _change_way(self, event: Any) -> None:
        self.values |= {"way": event.value, "keep": [], "purge": [], "gates": None, "parent": None}
        self.bench.forms[self.task.command] = self.values
        self._draw_fields()
        await self._suggest()

    def _fields(self) -> tuple[list[Field], list[Field]]:
        return shown_fields(self.task, self.values), rarer_fields(
            self.task, list(self.options.values()), self.values
        )

    def _draw_fields(self) -> None:
        self.inputs, self.name_lists, self.leavers = {}, {}, []
        main, self.rarer = self._fields()
        with self.body.clear():
            for field in main:
                self._draw(field)
            in_use = any(self.values.get(field.parameter) for field in self.rarer)
            self.more = (
                ui.expansion("More options", value=in_use).classes("w-full").props("dense switch-toggle-side")
            )
            self.more.set_visibility(bool(self.rarer))
            with self.more, ui.grid(columns=2).classes("w-full gap-y-2 items-start"):
                for field in self.rarer:
                    self._draw(field)

    def _draw(self, field: Field) -> None:
        parameter, option = field.parameter, self.options[field.parameter]
        if field.control == "tubes":
            self.inputs[parameter] = self._tubes(field)
            return
        if field.control == "switch":
            with ui.column().classes("gap-0"):
                ui.checkbox(field.label, value=bool(self.values.get(parameter))).on_value_change(
                    lambda event: self._set(parameter, event.value)
                ).props("dense")
                ui.label(field.hint).classes("muted text-xs")
            return
        element: ui.input | ui.select
        if field.control == "text":
            element = ui.input(field.label, value=self.values.get(parameter) or "").on(
                "keydown.enter", self._start
            )
        else:
            element = self._list(field, several=option.several)
        element.props(f"{layout.FIELD} hide-bottom-space").classes("w-full")
        if field.hint:
            element.props["hint"] = field.hint
        element.on_value_change(lambda event: self._set(parameter, event.value))
        self.inputs[parameter] = element
        if field.control == "model":
            element.on_value_change(lambda: self._describe_model(element))
            self._describe_model(element)

    def _describe_model(self, select: ui.input | ui.select) -> None:
        """Say under a model what its run found, since its path tells only when it was made."""
        name = select.value or ""
        record = Run(self.bench.folder.path(name).parent).record() if name else None
        none_yet = (
            "" if self.models else "This folder has no model for this job yet. Learn one, or copy one in."
        )
        select.props["hint"] = record.headline if record else none_yet
        select.update()

    def _list(self, field: Field, *, several: bool) -> ui.select:
        """Return a list to choose from, which narrows as the user types."""
        choices = self._choices(field, several=several)
        always_chosen = field.control == "model" or bool(field.titles)
        if always_chosen and not self.values.get(field.parameter):
            self.values[field.parameter] = next(iter(choices), None)
        value = self.values.get(field.parameter) or None
        is_name = field.control == "name"  # which may also be typed, since only the first file is searched
        known = [name for name in _as_list(value) if is_name or name in choices]
        self.values[field.parameter] = value = known if several else next(iter(known), None)
        select = ui.select(
            list(known) if is_name else choices,
            new_value_mode="add-unique" if is_name else None,
            label=field.label,
            value=value,
            multiple=several,
            with_input=field.control != "choice",
            clearable=not always_chosen,
        )
        if several:
            select.props("use-chips")
        if is_name:
            self.name_lists[field.parameter] = select
        if field.control != "choice":
            self._heed_typing(select, field.parameter, any_name=is_name)
        return select

    def _heed_typing(self, select: ui.select, parameter: str, *, any_name: bool = False) -> None:
        """Take what is typed in a list and left there, or object to it. The list itself would quietly drop it."""

        pending = {"text": ""}  # typed since something was last chosen

        def leave() -> None:
            typed = pending.pop("text", "").strip()
            if not typed:
                return
            titles = (
                select.options
                if isinstance(select.options, dict)
                else {name: name for name in select.options}
            )
            fitting = [name for name, title in titles.items() if typed in (name, title)]
            if not fitting:
                fitting = (
                    [typed] if any_name else [name for name in titles if typed.casefold() in name.casefold()]
                )
            if len(fitting) != 1:
                self.unmatched[parameter] = f"Choose from the list. “{typed}” was not taken."
                self._show_error(parameter, self.unmatched[parameter])
                return
            if any_name:
                select.set_options(list(dict.fromkeys([*titles, *fitting])))
            select.set_value(
                list(dict.fromkeys([*_as_list(select.value), *fitting])) if select.multiple else fitting[0]
            )

        def chosen() -> None:
            pending.clear()
            self.unmatched.pop(parameter, None)

        self.leavers.append(leave)
        select.on("input-value", lambda event: pending.update(text=event.args or ""))
        select.on("blur", leave).on_value_change(chosen)

    def _choices(self, field: Field, *, several: bool) -> dict[str, str]:
        """Return what each choice is called, by its value."""
        if field.control == "choice":
            names = self.options[field.parameter].choices
            titled = {name: title for name, title in field.titles.items() if name in names}
            return titled | {name: name for name in names if name not in titled}
        if field.control == "model":
            return {name: name for name in self.models}
        return self._file_choices(FILE_KINDS.get(field.control, ()), several=several)

    def _file_choices(self, kinds: tuple[Kind, ...], *, several: bool) -> dict[str, str]:
        names = [name for name, kind in self.files.items() if kind in kinds]
        patterns = whole_subfolders([name for name in names if not is_result(name)]) if several else {}
        wholes = {pattern: f"{pattern} (all {count:,} files)" for pattern, count in patterns.items()}
        return wholes | {name: name for name in names}

    def _tubes(self, field: Field) -> ui.label:
        """Draw a row for each tube, with its file and its class, and return the place for their error."""
        rows = self.values.setdefault(field.parameter, [["", None], ["", None]])
        files = self._file_choices(FILE_KINDS["events"], several=True)

        def draw_row(row: list[Any]) -> None:
            async def set_name(event: Any) -> None:
                row[0] = event.value
                await self._set(field.parameter, rows)

            async def set_file(event: Any) -> None:
                is_users_own = name.value not in ("", _usual_name(row[1]))
                row[1] = event.value
                if not is_users_own:
                    name.value = _usual_name(event.value)
                await self._set(field.parameter, rows)

            number = next(place for place, other in enumerate(rows, 1) if other is row)
            row[1] = row[1] if row[1] in files else None
            with table, ui.row(wrap=False).classes("w-full"):
                tube = ui.select(
                    files,
                    label=f"Tube {number}",
                    value=row[1],
                    with_input=True,
                    clearable=True,
                    on_change=set_file,
                )
                name = ui.input(f"Cells in tube {number}", value=row[0], on_change=set_name)
            self._heed_typing(tube, field.parameter)
            tube.props(layout.FIELD).classes("grow")
            name.props(layout.FIELD).classes("w-64")

        def add_row() -> None:
            rows.append(["", None])
            draw_row(rows[-1])

        table = ui.column().classes("w-full gap-2")
        for row in rows:
            draw_row(row)
        with ui.row().classes("items-center"):
            ui.button("Add a tube", icon="add", on_click=add_row).props("flat dense")
            ui.label(f"{field.label}. {field.hint}").classes("muted text-xs")
        return layout.problem().classes("text-xs")

    async def _set(self, parameter: str, value: Any) -> None:
        self.values[parameter] = value
        self.bench.forms[self.task.command] = self.values
        self._show_error(parameter, None)
        if parameter in NAMING_FIELDS:
            await self._suggest()

    async def _suggest(self) -> None:
        """Offer the names that the chosen files hold. One that came from files which are no longer chosen goes."""
        for parameter, select in list(self.name_lists.items()):
            asked = copy.deepcopy(self.values)
            names = await layout.in_background(self.bench, suggestions, self.bench.folder, parameter, asked)
            if any(asked.get(key) != self.values.get(key) for key in NAMING_FIELDS):
                return  # the user has gone on typing, and a later call will answer
            withdrawn = set(self.suggested.get(parameter, ())) - set(names)
            kept = [name for name in _as_list(select.value) if name not in withdrawn]
            self.suggested[parameter] = names
            select.set_options(
                list(dict.fromkeys(names + kept)), value=kept if select.multiple else next(iter(kept), None)
            )

    def _show_error(self, parameter: str | None, message: str | None) -> None:
        element = self.inputs.get(parameter or "", self.general)
        if isinstance(element, ui.label):
            element.set_text(message or "")
        else:
            layout.set_error(element, message)
        if message and parameter in [field.parameter for field in self.rarer]:
            self.more.open()

    def _concerned(self, refusal: Finding) -> str | None:
        """Return the parameter that a refusal names, or else the one whose file it mentions."""
        if refusal.parameter in self.inputs:
            return refusal.parameter
        for field in self._fields()[0]:
            texts = texts_of(field, self.options[field.parameter], self.values.get(field.parameter))
            if field.control in (*FILE_KINDS, "model", "tubes") and any(
                PurePosixPath(text.partition("=")[2] or text).name in refusal.message for text in texts
            ):
                return field.parameter
        return None

    def _mistake(self, field: Field) -> str | None:
        """Return what the command would say against an answer, before any file is read."""
        option = self.options[field.parameter]
        if option.switch:
            return None
        texts = texts_of(field, option, self.values.get(field.parameter))
        if field.parameter in self.unmatched:
            return self.unmatched.pop(field.parameter)  # said once: the list now shows what will be used
        if not texts and (option.required or (field.ways and not field.optional)):
            return "This is needed."
        if field.control == "tubes" and (mistake := _mistake_in_tubes(self.values[field.parameter])):
            return mistake
        try:
            for text in texts:
                option.check(text)
        except (ArgumentTypeError, ValueError) as error:
            return f"{error}."
        return None

    async def _start(self) -> None:
        for leave in self.leavers:  # a quick click arrives before the news that a list was left
            leave()
        await asyncio.sleep(0)  # so that the handlers of those lists take their new values
        main, rarer = self._fields()
        mistakes = {field.parameter: self._mistake(field) for field in main + rarer}
        self.general.set_text("")
        for parameter, mistake in mistakes.items():
            self._show_error(parameter, mistake)
        if any(mistakes.values()) or not self.start.enabled:
            return
        self.bench.forms[self.task.command] = self.values
        try:
            run = self.bench.start(self.task.command, self.values)
        except (CytoruleError, OSError) as error:
            self.general.set_text(str(error))
        else:
            self.start.disable()  # or a double click would start two runs
            ui.navigate.to(layout.address(f"/run/{run.folder.name}"))


def _usual_name(file: str | None) -> str:
    """Tubes are often named for their cells."""
    return PurePosixPath(file).stem if file and "*" not in file else ""


def _mistake_in_tubes(rows: Sequence[Sequence[Any]]) -> str | None:
    for number, (name, file) in enumerate(rows, 1):
        if file and not name.strip():
            return f"Name the cells in tube {number}."
        if name.strip() and not file:
            return f"Choose a file for tube {number}, or clear its name."
        if "=" in name:
            return f"The name of the cells in tube {number} cannot have = in it."
    return None


def _as_list(value: Any) -> list[str]:
    if isinstance(value, list):
        return value
    return [value] if value else []
