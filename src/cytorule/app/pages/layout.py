"""What every page has: the menu and the heading, and the ways to link, to show findings and to do slow work."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from nicegui import ui

from cytorule import face
from cytorule.app.runs import Record
from cytorule.app.tasks import TASKS, AppFace, files_given
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.paths import confined_to

Outcome = TypeVar("Outcome")

SECONDS_TO_BUILD = 120  # that a page may take; a large folder on a network drive is slow to list
FIELD = "outlined dense bg-color=white"  # the look of every input
MOST_FINDINGS = 30  # the report has them all
ICONS = {
    "note": ("info", "grey-7"),
    "warning": ("warning", "orange-9"),
    "flag": ("flag", "deep-orange-9"),
    "error": ("block", "red-9"),
}


def address(page: str, **query: Any) -> str:
    """Return the address of a page, with those of `query` that have a value."""
    given = {name: value for name, value in query.items() if value}
    return quote(page) + (f"?{urlencode(given, doseq=True)}" if given else "")


def form_address(command: str, **query: Any) -> str:
    return address(f"/form/{command.replace(' ', '-')}", **query)


def _menu() -> dict[str, dict[str, str]]:
    def forms(*jobs: str) -> dict[str, str]:
        return {task.title: form_address(command) for command, task in TASKS.items() if task.job in jobs}

    return {
        "": {"Files": "/", "Plots and gates": "/gates", "Earlier runs": "/runs"},
        "Cells": forms("cells"),
        "Populations": forms("populations", "gates"),
        "Patients": {"Sample sheet": "/sheet", **forms("patients")},
    }


@contextmanager
def page(bench: Workbench, title: str, purpose: str = "") -> Iterator[None]:
    """Lay out a page. A refusal inside the block is shown in place of whatever was still to come."""
    ui.colors(primary="#0072b2", negative="#b3261e")
    ui.page_title(f"{title} · cytorule")
    with (
        ui.left_drawer(value=True, bordered=True)
        .props("width=220 behavior=desktop")
        .classes("menu gap-0 p-3")
    ):
        ui.label("cytorule").classes("text-xl font-bold text-primary px-3")
        ui.label(bench.folder.root.name).classes("muted text-sm px-3 pb-2 truncate w-full").tooltip(
            str(bench.folder.root)
        )
        for section, links in _menu().items():
            if section:
                ui.label(section).classes("section")
            for name, target in links.items():
                ui.link(name, target).classes("here" if name == title else "")
    with ui.column().classes("w-full max-w-6xl px-3 gap-3"):
        with ui.column().classes("gap-1"):
            heading(title, level=1)
            if purpose:
                ui.label(purpose).classes("muted")
        with showing_problems():
            yield


@contextmanager
def showing_problems() -> Iterator[None]:
    """Show a refusal, or a file that cannot be used, in place of whatever the block had still to draw."""
    try:
        yield
    except (CytoruleError, OSError) as error:
        problem(str(error))


def origin(record: Record) -> str:
    """Return when a run was started, and on which files."""
    parts = [f"{record.started:%d %b %Y, %H:%M}", files_given(TASKS[record.task], record.values)]
    return " · ".join(filter(None, parts))


def heading(text: str, *, level: int = 2) -> None:
    with ui.element(f"h{level}"):
        ui.label(text)


def link_button(text: str, target: str) -> None:
    ui.button(text).props("outline").props["href"] = target


def problem(text: str = "") -> ui.label:
    return ui.label(text).classes("problem").props("role=alert")


def set_error(field: ui.element, message: str | None) -> None:
    """Show a message under an input, or clear it. It is set as a property, so it is never parsed."""
    field.props["error"] = bool(message)
    field.props["error-message"] = message or ""
    field.update()


def show_findings(findings: Sequence[Finding]) -> None:
    for finding in findings[:MOST_FINDINGS]:
        icon, colour = ICONS[finding.severity]
        with ui.row(wrap=False).classes("items-start gap-2"):
            ui.icon(icon, color=colour, size="20px")
            ui.label(finding.message).classes("finding text-sm")
    if len(findings) > MOST_FINDINGS:
        ui.label(f"The report has {len(findings) - MOST_FINDINGS:,} more.").classes("muted text-sm")


async def in_background(bench: Workbench, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Do work that reads files on another thread, within the opened folder, so that other pages stay live."""
    with confined_to(bench.folder.root), face.using(AppFace("")):
        return await asyncio.to_thread(work, *arguments)
