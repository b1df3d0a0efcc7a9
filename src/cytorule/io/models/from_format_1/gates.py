"""Format 1 of a parent gate, brought to format 2."""

from typing import Any


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Write the gate's matrices as every other spillover matrix is written, and rename `clocked`."""
    saved["matrices"] = [
        {"channels": matrix["detectors"], "matrix": matrix["spectra"], "dyes": matrix["dyes"]}
        for matrix in saved.get("matrices", [])
    ]
    for gate in saved["gates"]:
        for axis in gate["region"].get("axes", []):  # a Boolean gate has none
            if "clocked" in axis["source"]:
                axis["source"]["flowjo_time"] = axis["source"].pop("clocked")
    return saved
