"""What each form asks, in the user's terms, and how its answers become a command.

Only the fields that most runs need are listed here. A form takes the rest from its command's own options, so
the app can do whatever the command can.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cytorule.face import Face
from cytorule.wording import listing

# How a field is filled in. The first five choose among the folder's files.
Control = Literal["events", "sheet", "gates", "model", "tubes", "name", "choice", "text", "switch"]


@dataclass(frozen=True)
class Option:
    """One argument of a command, as the command line describes it."""

    parameter: str  # its name in Python, which is how a refusal names it
    flag: str  # such as --max-leak, or "" for an argument that is known by its place
    help: str = ""
    required: bool = False
    several: bool = False
    switch: bool = False
    choices: Sequence[str] = ()
    check: Callable[[str], object] = str  # raises an error that explains a value which cannot be taken


@dataclass(frozen=True)
class Field:
    """One question of a form.

    Attributes
    ----------
    ways
        The ways of labelling cells for which it is asked. Empty for all of them.
    titles
        What to call the choices of a "choice", if not by their own names.
    optional
        Whether it may be left empty, though it belongs to a way of labelling.
    """

    parameter: str
    label: str
    control: Control
    hint: str = ""
    ways: tuple[str, ...] = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    optional: bool = False


@dataclass(frozen=True)
class Task:
    """A form. `follow_ups` are the commands that take the model which this one writes."""

    command: str
    title: str
    purpose: str
    fields: tuple[Field, ...] = ()
    follow_ups: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        return self.command.split()[0]

    @property
    def asks_for_labels(self) -> bool:
        return any(each.ways for each in self.fields)


WAYS = {"tubes": "Pure tubes", "gates": "Gates", "column": "A column of labels"}
EXPORT_NAMES = {"flowjo": "sort.wsp", "gatingml": "sort.xml", "lut": "sort.lut", "sheet": "sort.html"}

_LABELLED = (
    Field(
        "classes",
        "Pure tubes",
        "tubes",
        "Give the same name to tubes that hold the same cells.",
        ("tubes",),
    ),
    Field("data", "Files", "events", ways=("gates", "column")),
    Field("gates", "Gate file", "gates", "A FlowJo workspace, or gates drawn here and saved.", ("gates",)),
    Field(
        "parent",
        "Parent gate",
        "name",
        "Only the cells in this gate are used. Leave it empty to start from all events.",
        ("gates",),
        optional=True,
    ),
    Field("label", "Column of labels", "name", ways=("column",)),
)
_MODEL = Field("model", "Model", "model")
_NEW_FILES = Field("files", "Files", "events")
_SHEET = Field(
    "source", "Sample sheet", "sheet", "A row for each file, or a table with a row for each sample."
)
_POSITIVE = Field("positive", "Who is a case", "name", "The label that is to be detected.")
_METHODS = {"auto": "The rule with the best yield", "gates": "Gates that a sorter can take"}
_FORMATS = {
    "flowjo": "A FlowJo workspace",
    "gatingml": "Gating-ML",
    "sheet": "A sheet to print, for drawing the gates by hand",
    "lut": "A look-up table",
}

TASKS = {
    task.command: task
    for task in (
        Task(
            "cells fit",
            "Learn a rule",
            "Keep the cells that you want, and purge the others to a limit that you set.",
            (
                *_LABELLED,
                Field("keep", "Cells to keep", "name"),
                Field(
                    "max_leak",
                    "Leak that you can tolerate",
                    "text",
                    "The share of unwanted cells that may pass, such as 0.1%. Leave it empty for no guarantee.",
                ),
                Field("method", "Kind of rule", "choice", titles=_METHODS),
            ),
            ("cells apply", "cells export", "cells calibrate"),
        ),
        Task(
            "cells apply",
            "Apply a rule",
            "Score new files, and estimate what the sort leaves.",
            (_MODEL, _NEW_FILES),
        ),
        Task(
            "cells calibrate",
            "Calibrate a rule",
            "Move a rule to today's gains and staining.",
            (
                _MODEL,
                Field(
                    "sample", "Today's sample", "events", "It needs no labels. The rule follows its gains."
                ),
                Field(
                    "classes",
                    "Today's control tubes",
                    "tubes",
                    "They renew the guarantee. Name their cells as the rule does.",
                ),
            ),
            ("cells apply", "cells export"),
        ),
        Task(
            "cells export",
            "Export to a sorter",
            "Write a rule in a form that other programs take.",
            (
                _MODEL,
                Field("to", "Format", "choice", titles=_FORMATS),
                Field("sample", "A file from the sorter", "events", "The export is checked on its events."),
            ),
        ),
        Task(
            "populations fit",
            "Learn a gating",
            "Learn the populations of a few gated samples, to name the cells of all the others.",
            _LABELLED,
            ("populations apply",),
        ),
        Task(
            "populations apply",
            "Gate new samples",
            "Name every cell, and make the table of frequencies.",
            (_MODEL, _NEW_FILES),
        ),
        Task(
            "gates count",
            "Count manual gates",
            "Make the table of frequencies from the gates that you drew.",
            (Field("gates", "Gate file", "gates"), _NEW_FILES),
        ),
        Task(
            "patients fit",
            "Learn a classifier",
            "Tell cases from controls, and find out how well that will work on the next patient.",
            (_SHEET, _POSITIVE),
            ("patients predict", "patients calibrate"),
        ),
        Task(
            "patients predict",
            "Call new samples",
            "Give each sample a call, with its reasons.",
            (_MODEL, _SHEET),
        ),
        Task(
            "patients calibrate",
            "Calibrate for a site",
            "Adapt a classifier to another site, from a few local samples of known label.",
            (
                _MODEL,
                Field(
                    "source",
                    "Sample sheet",
                    "sheet",
                    "About ten local samples with labels. Controls will do.",
                ),
                Field(
                    "reference",
                    "The same samples at the first site",
                    "sheet",
                    "Optional. If the samples were run at both sites, they need no labels.",
                ),
                Field(
                    "gates",
                    "Gate file",
                    "gates",
                    "Optional. The model's parent gate, drawn on the local files under the same name.",
                ),
            ),
            ("patients predict",),
        ),
        Task(
            "patients study",
            "Plan a study",
            "See how accuracy grows with the number of subjects.",
            (
                _SHEET,
                _POSITIVE,
                Field(
                    "accuracy",
                    "Accuracy that you need",
                    "text",
                    "Optional. Give one, such as 90%, to learn how many training subjects it would take.",
                ),
                Field(
                    "margin",
                    "Margin of error that you can tolerate",
                    "text",
                    "Optional. Give one, such as 5%, to learn how many test subjects it would take.",
                ),
            ),
        ),
        Task("demo", "The demo", "Simulate files for every job, and analyse them."),
    )
}

# Options that no form offers. The app chooses where results go, and it never uses the network.
NOT_OFFERED = ("help", "json", "out", "no_report", "client")
# What to call the rarer options whose own names would mean little in a form.
_LABELS = {
    "allow_small": "Allow small samples",
    "alpha": "Elastic net's alpha",
    "clean": "Cleaning",
    "cv_folds": "Folds of cross-validation",
    "cv_repeats": "Repeats of cross-validation",
    "dataset": "Data set",
    "gates": "Gate file",
    "group": "Donor or sample",
    "kept_only": "Kept events only",
    "max_gates": "Most gates",
    "max_leak": "Leak that you can tolerate",
    "min_purity": "Purity that you need",
    "min_sensitivity": "Sensitivity that you need",
    "min_yield": "Yield that you need",
    "no_adapt": "Do not adapt to each sample",
    "panel": "Thorough search for a smaller panel",
    "parent": "Parent gate",
    "priors": "Class shares",
    "purge": "Cells to purge",
    "rectangles": "Rectangles only",
    "select": "Choice of penalty",
}
_CONTROLS: dict[str, Control] = {"gates": "gates", "parent": "name", "purge": "name"}
_LABEL_SOURCES = ("classes", "data", "label")  # which are asked for only in their own way of labelling


def shown_fields(task: Task, values: Mapping[str, Any]) -> list[Field]:
    """Return the main fields for the way of labelling that is chosen."""
    return [each for each in task.fields if not each.ways or values.get("way") in each.ways]


def rarer_fields(task: Task, options: Sequence[Option], values: Mapping[str, Any]) -> list[Field]:
    """Return a field for each other option of the command."""
    taken = (*(each.parameter for each in shown_fields(task, values)), *_LABEL_SOURCES, *NOT_OFFERED)
    return [
        Field(
            option.parameter, _label_of(option.parameter), _control_of(option), _hint(task, option, options)
        )
        for option in options
        if option.parameter not in taken
    ]


def _label_of(parameter: str) -> str:
    return _LABELS.get(parameter) or parameter.replace("_", " ").capitalize()


def _control_of(option: Option) -> Control:
    if option.switch:
        return "switch"
    return "choice" if option.choices else _CONTROLS.get(option.parameter, "text")


def _hint(task: Task, option: Option, options: Sequence[Option]) -> str:
    """Return an option's help, with the other options that it mentions called as the form calls them."""
    hint, face = option.help, AppFace(task.command)
    for other in options:
        if other.flag:
            for choice in other.choices:
                hint = _reworded(hint, f"{other.flag} {choice}", face.option(other.parameter, choice))
            hint = _reworded(hint, other.flag, face.option(other.parameter))
    return hint


def _reworded(text: str, old: str, new: str) -> str:
    return re.sub(rf"{re.escape(old)}(?![\w-])", new, text)


def texts_of(each: Field, option: Option, value: Any) -> list[str]:
    """Return an answer as the values that a user would type after its option."""
    if each.control == "tubes":
        return [f"{name.strip()}={file}" for name, file in value or () if file]
    if isinstance(value, list):
        return value
    text = (value or "").strip()
    parts = text.split(";") if option.several and each.control == "text" else [text]
    return [part.strip() for part in parts if part.strip()]


def files_given(task: Task, values: Mapping[str, Any]) -> str:
    """Return the files that a run was given, by which a user tells it from others."""
    names = []
    for each in shown_fields(task, values):
        value = values.get(each.parameter) or []
        if each.control == "tubes":
            names += [file for _, file in value if file]
        elif each.control in ("events", "sheet", "gates", "model"):
            names += value if isinstance(value, list) else [value]
    return listing(names, 6) if names else ""


def words_of(task: Task, options: Sequence[Option], values: Mapping[str, Any], run: str) -> list[str]:
    """Return the arguments of the command that writes a form's results in the folder `run`."""
    asked = {
        each.parameter: each for each in shown_fields(task, values) + rarer_fields(task, options, values)
    }
    words = task.command.split()
    for option in sorted(options, key=lambda option: bool(option.flag)):
        value = values.get(option.parameter)
        if option.parameter not in asked or not value:
            continue
        if option.switch:
            words.append(option.flag)
            continue
        for text in texts_of(asked[option.parameter], option, value):
            # A value that starts with a hyphen would be taken for an option.
            if not text.startswith("-"):
                words += [option.flag, text] if option.flag else [text]
            else:
                words.append(f"{option.flag}={text}" if option.flag else f"./{text}")
    if task.command == "cells export":
        return [*words, "--out", f"{run}/{EXPORT_NAMES[values['to']]}"]
    return [*words, "--out", "demo" if task.command == "demo" else run]


@dataclass(frozen=True)
class AppFace(Face):
    """The words of the app: a parameter is called by its field's label, and a command by its form's title."""

    task: str

    def option(self, parameter: str, value: object = None) -> str:
        fields = TASKS[self.task].fields if self.task in TASKS else ()
        own = next((each for each in fields if each.parameter == parameter), None)
        label = own.label if own else _label_of(parameter)
        if isinstance(value, Mapping):
            value = "; ".join(f"{name}={item}" for name, item in value.items())
        elif isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        elif own and isinstance(value, str):
            value = own.titles.get(value, value)
        return f"“{label}”" if value is None or value is True else f"“{label}: {value}”"

    def command(self, name: str) -> str:
        if name == "patients sheet":
            return "“Sample sheet”"
        return f"“{TASKS[name].title}”" if name in TASKS else f"`cytorule {name}`"
