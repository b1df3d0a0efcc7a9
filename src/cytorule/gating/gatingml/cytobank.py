"""What Cytobank adds to Gating-ML, in the <custom_info> of its gates and matrices.

In Cytobank a gate is only a shape, and may be tailored to one file. A population, often of the same name, is
a Boolean "gate set" that combines shapes.
"""

from collections.abc import Mapping

from cytorule.gating.markup.elements import DATA, Element, kind


def _field(element: Element, name: str) -> str:
    return element.findtext(f"{DATA}custom_info/cytobank/{name}") or ""


def gate_id(element: Element) -> str:
    """Return the id that a gate shares with its tailored versions, or "" if it is not from Cytobank."""
    return _field(element, "gate_id")


def tailored_to(element: Element) -> str:
    """Return the name of the only file that a gate is for, or "" if it is for all."""
    return _field(element, "fcs_file_filename")


def is_bare_shape(element: Element) -> bool:
    """Say whether a gate is one of Cytobank's shapes, which knows nothing of the gates above it."""
    return kind(element) != "BooleanGate" and bool(gate_id(element))


def compensation(gate: Element, reference: str, matrices: Mapping[str, Element]) -> str:
    """Return what really compensates a dimension whose compensation-ref is `reference`.

    Cytobank may write "FCS" for a gate that was drawn under another matrix, which it then names by a positive
    number of its own. `matrices` holds the file's matrices by their Gating-ML ids.
    """
    wanted = _field(gate, "compensation_id")
    if reference != "FCS" or not wanted.isdecimal() or wanted == "0":
        return reference
    ids = {_field(matrix, "cytobank_compensation_id"): key for key, matrix in matrices.items()}
    if wanted not in ids:
        raise ValueError(f"it refers to a Cytobank compensation '{wanted[:100]}' that the file does not have")
    return ids[wanted]
