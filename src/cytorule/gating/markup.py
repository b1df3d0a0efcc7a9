"""The XML that Gating-ML and FlowJo workspaces share: limits, names and numbers, in and out."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from lxml import etree

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError

MOST_BYTES = 200 * 10**6
MOST_CHARACTERS = 1000  # in a name
# libxml2 itself refuses elements nested more than 256 deep.

SIGNATURE = "Written by cytorule"
NAMESPACES = {
    "gating": "http://www.isac-net.org/std/Gating-ML/v2.0/gating",
    "transforms": "http://www.isac-net.org/std/Gating-ML/v2.0/transformations",
    "data-type": "http://www.isac-net.org/std/Gating-ML/v2.0/datatypes",
}
GATING, TRANSFORMS, DATA = (f"{{{uri}}}" for uri in NAMESPACES.values())

Element = etree._Element


def load(path: Path) -> bytes:
    """Return the bytes of a gate file, unless it is too large."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise CytoruleError(
            f"{path.name} has {size:,} bytes, and the limit for a gate file is {MOST_BYTES:,}. "
            "Save a workspace with only the samples you need."
        )
    return path.read_bytes()


def parse(document: bytes, name: str) -> Element:
    """Return the root element. No entity is expanded and nothing is fetched."""
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, remove_blank_text=True
    )
    try:
        root = etree.fromstring(document, parser)
    except etree.XMLSyntaxError as error:
        raise CytoruleError(
            f"{name} is not a whole XML file ({error.msg}). Give a FlowJo 10 workspace (.wsp) or a Gating-ML "
            "2.0 file; an archive (.acs) must be unzipped first."
        ) from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise CytoruleError(
            f"{name} has a DOCTYPE, which gate files never need, and its entities are not expanded. "
            "Export the gates again."
        )
    return root


def kind(element: Element) -> str:
    """Return an element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def child(element: Element, tag: str) -> Element:
    found = next(element.iterchildren(tag), None)
    if found is None:
        raise ValueError(f"line {element.sourceline} has no {tag.rpartition('}')[2]}")
    return found


def text(element: Element, attribute: str) -> str:
    value = element.get(attribute)
    if value is None:
        raise ValueError(f"line {element.sourceline} has no {attribute.rpartition('}')[2]}")
    return short(value)


def short(name: str) -> str:
    if len(name) > MOST_CHARACTERS:
        raise ValueError(f"the name '{name[:30]}...' is longer than {MOST_CHARACTERS:,} characters")
    return name


def number(element: Element, attribute: str, default: float | None = None) -> float:
    """Return an attribute as a number, which may be infinite only if its `default` is."""
    if default is not None and element.get(attribute) is None:
        return default
    value = float(text(element, attribute))
    if math.isnan(value) or (math.isinf(value) and not math.isinf(default or 0)):
        raise ValueError(f"line {element.sourceline} has {value} where a number is needed")
    return value


def flag(element: Element, attribute: str, default: bool = False) -> bool:
    value = element.get(attribute, str(int(default))).strip()
    if value not in ("true", "false", "1", "0"):
        raise ValueError(f"line {element.sourceline} has '{value[:30]}' where true or false is needed")
    return value in ("true", "1")


def grid(rows: Iterable[Element], tag: str, attribute: str = DATA + "value") -> Floats:
    """Return the numbers in each row's children: vertices, or a matrix."""
    values = [[number(cell, attribute) for cell in row.iterchildren(tag)] for row in rows]
    if len(set(map(len, values))) != 1:
        raise ValueError("its rows of numbers are missing or of unequal length")
    return np.array(values, dtype=np.float64)


def vertices(element: Element) -> Floats:
    points = grid(element.iterchildren(GATING + "vertex"), GATING + "coordinate")
    if points.shape[1] != 2:
        raise ValueError("a vertex needs two coordinates")
    return points


def limits(dimension: Element) -> Floats:
    """Return the two limits of a rectangle's side, infinite where it is open."""
    return np.array(
        [number(dimension, GATING + "min", -math.inf), number(dimension, GATING + "max", math.inf)]
    )


def channel_names(element: Element) -> tuple[str, ...]:
    return tuple(text(each, DATA + "name") for each in element.iterchildren(DATA + "fcs-dimension"))


def add(parent: Element, tag: str, namespace: str = "", /, **attributes: str | float | None) -> Element:
    """Append an element. Its attributes go in `namespace`, with numbers in full and None left out."""
    element = etree.SubElement(parent, tag)
    for name, value in attributes.items():
        if value is not None:
            put(element, namespace + name, value)
    return element


def put(element: Element, attribute: str, value: str | float) -> None:
    element.set(attribute, legible(value) if isinstance(value, str) else repr(float(value)))


def legible(name: str) -> str:
    """Return a name with spaces for the control characters, which XML cannot hold."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", name)


def add_grid(parent: Element, row_tag: str, tag: str, rows: Floats, namespace: str = DATA) -> None:
    for row in rows:
        element = add(parent, row_tag)
        for value in row:
            add(element, tag, namespace, value=value)


def dumps(root: Element) -> bytes:
    root.addprevious(etree.Comment(SIGNATURE))
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, pretty_print=True)
