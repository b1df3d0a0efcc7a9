"""Format 1 of a preprocessing, brought to format 2."""

from typing import Any


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Mark it, so that files' own matrices are still treated as they were when the model was learnt."""
    return saved | {"learnt_in_format_1": True}
