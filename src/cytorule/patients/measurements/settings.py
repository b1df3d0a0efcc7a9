"""How a cohort's events are to be read, which `fit`, `features` and `study` all let the user say."""

import os
from dataclasses import dataclass, fields
from typing import Any

from cytorule.patients.measurements.choices import Names
from cytorule.preprocessing.compensation import Compensation


@dataclass(frozen=True, kw_only=True)
class ReadingSettings:
    """Each field is the parameter of `patients.fit` that has the same name."""

    tubes: Names | None = None
    channels: Names | None = None
    compensation: Compensation = "auto"
    transform: str = "auto"
    dataset: int | None = None
    gates: str | os.PathLike[str] | None = None
    parent: str | None = None

    def changed(self) -> dict[str, Any]:
        """Return the settings that are not at their defaults, by name."""
        found = {}
        for field in fields(self):
            value = getattr(self, field.name)
            is_default = value is None or (isinstance(value, str) and value == field.default)
            if not is_default:
                found[field.name] = value
        return found


DEFAULT_READING = ReadingSettings()
