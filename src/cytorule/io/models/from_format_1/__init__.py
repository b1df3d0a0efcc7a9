"""The migration from model format 1 to format 2, on plain JSON values. Each file migrates one part."""

from typing import Any

from cytorule.io.models.from_format_1 import cells, gates, patients, preprocessing


def migrate(kind: str, model: dict[str, Any]) -> dict[str, Any]:
    """Return a model of format 1 in format 2. It gives the same scores and decisions."""
    readers = model["tubes"] if kind == "patients" else [model]  # the parts that read events
    for reader in readers:
        reader["preprocessing"] = preprocessing.migrate(reader["preprocessing"])
        if reader.get("parent"):
            reader["parent"] = gates.migrate(reader["parent"])
    return patients.migrate(model) if kind == "patients" else cells.migrate(model)
