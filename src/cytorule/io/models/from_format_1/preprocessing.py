"""Format 1 of a preprocessing, brought to format 2."""

from typing import Any


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    return saved
