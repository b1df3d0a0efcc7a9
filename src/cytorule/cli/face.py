"""How the command line words parameters and commands, and shows progress."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from cytorule.face import Face
from cytorule.progress import Progress

# The options whose names are not their Python parameter's with hyphens for underscores.
OPTIONS = {
    "classes": "--class",
    "client": "--scheduler",
    "columns": "--column",
    "costs": "--cost",
    "priors": "--prior",
}


class CommandLine(Face):
    """The words of the command line."""

    def option(self, parameter: str, value: object = None) -> str:
        name = OPTIONS.get(parameter, f"--{parameter.replace('_', '-')}")
        if value is None or value is True:
            return name
        if isinstance(value, Mapping):
            return " ".join([name, *(_quoted(f"{key}={item}") for key, item in value.items())])
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        return f"{name} {_quoted(str(value))}"

    def command(self, name: str) -> str:
        return f"`cytorule {name}`"


def _quoted(word: str) -> str:
    """Return a word as any shell takes it. Windows knows only double quotes, which elsewhere leave $ active."""
    if shlex.quote(word) == word or re.search(r'["$`\\!]', word):
        return shlex.quote(word)
    return f'"{word}"'


class ProgressBars:
    """A bar on standard error for each step that takes more than a second."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}

    def __call__(self, progress: Progress) -> None:
        if progress.total < 2:
            return
        if progress.done == 0:
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
            self._bars[progress.step] = tqdm(
                desc=progress.step, total=progress.total, delay=1, leave=False, bar_format=layout
            )
        elif progress.done < progress.total:
            self._bars[progress.step].update()
        else:
            self._bars.pop(progress.step).close()
