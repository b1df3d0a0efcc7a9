"""The options that say where labelled events come from, and how to read them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cytorule.errors import CytoruleError
from cytorule.face import option


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """The data options of a command, as the user gave them. `cytorule.cells.fit` documents each one.

    The labels come in exactly one way: from `classes` (pure tubes), `data` with `label`, or `data` with `gates`.
    """

    classes: Mapping[str, Any] | None = None
    data: Any = None
    label: Any = None
    gates: str | os.PathLike[str] | None = None
    parent: str | None = None
    group: Any = None
    channels: str | Sequence[str] | None = None
    compensation: Any = "auto"
    transform: str = "auto"
    dataset: int | None = None
    clean: str = "none"

    def __post_init__(self) -> None:
        if self.clean not in ("auto", "none"):
            message = f"{option('clean')} must be auto or none, not {self.clean!r}."
            raise CytoruleError(message, code="invalid_option", parameter="clean")
        if self.classes:
            one_way = self.data is None and self.label is None
        else:
            one_way = self.data is not None and (self.label is not None or self.gates is not None)
        if not one_way:
            raise CytoruleError(
                f"Give the labelled cells in one way: {option('classes')} for pure tubes, "
                f"{option('data')} with {option('label')}, or {option('data')} with {option('gates')}.",
                code="conflicting_options",
                parameter="classes" if self.classes else "data",
            )
        if self.parent is not None and self.gates is None:
            raise CytoruleError(
                f"{option('parent', self.parent)} names a gate, so {option('gates')} must give the file "
                "that holds it.",
                code="missing_option",
                parameter="gates",
            )
        if self.gates is not None and self.parent is None and not self.labels_from_gates:
            raise CytoruleError(
                f"The labels do not come from {option('gates')}, so name its parent gate with {option('parent')}.",
                code="missing_option",
                parameter="parent",
            )

    @property
    def labels_from_gates(self) -> bool:
        return self.data is not None and self.label is None and self.gates is not None
