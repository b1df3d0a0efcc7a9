"""Format 1 of a model of cells, brought to format 2."""

from typing import Any


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Gather the cutoff and its guarantee into a decision."""
    saved["decision"] = {"cutoff": saved.pop("cutoff"), "guarantee": saved.pop("guarantee", None)}
    for name in ("cuts", "rates"):  # which are no longer read
        saved["reference"].pop(name, None)
    return saved
