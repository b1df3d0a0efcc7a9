"""Read and write the elements of gate files.

A function that reads raises ValueError with the end of a sentence. Its caller says which gate or file it concerns.
"""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
from lxml import etree

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError

# These bound the memory that a damaged file can take. libxml2 itself refuses elements nested over 256 deep.
MOST_BYTES = 200 * 10**6
MOST_CHARACTERS = 1000  # in a name

# A comment in each file that we write, by which we know that we may replace it.
SIGNATURE = "Written by cytorule"
NAMESPACES = {
    "gating": "http://www.isac-net.org/std/Gating-ML/v2.0/gating",
    "transforms": "http://www.isac-net.org/std/Gating-ML/v2.0/transformations",
    "data-type": "http://www.isac-net.org/std/Gating-ML/v2.0/datatypes",
}
# What lxml puts in front of the name of an element or attribute in each namespace.
GATING, TRANSFORMS, DATA = (f"{{{uri}}}" for uri in NAMESPACES.values())

Element = etree._Element
Found = TypeVar("Found")


def load(path: Path) -> bytes:
    """Return the bytes of a gate file, unless it is too large."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise CytoruleError(
            f"{path.name} has {size:,} bytes, and the limit for a gate file is {MOST_BYTES:,}. "
            "Save a workspace with only the samples you need.",
            code="gate_file_too_large",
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
            "2.0 file; an archive (.acs) must be unzipped first.",
            code="invalid_gate_file",
        ) from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise CytoruleError(
            f"{name} has a DOCTYPE, which gate files never need, and its entities are not expanded. "
            "Export the gates again.",
            code="invalid_gate_file",
        )
    return root


def kind(element: Element) -> str:
    """Return an element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def child(element: Element, tag: str) -> Element:
    """Return the first child with this tag, which must exist."""
    found = next(element.iterchildren(tag), None)
    if found is None:
        raise ValueError(f"line {element.sourceline} has no {tag.rpartition('}')[2]}")
    return found


def text(element: Element, attribute: str) -> str:
    """Return an attribute, which must exist."""
    value = element.get(attribute)
    if value is None:
        raise ValueError(f"line {element.sourceline} has no {attribute.rpartition('}')[2]}")
    return checked_name(value)


def checked_name(name: str) -> str:
    """Return a name, unless it is too long."""
    if len(name) > MOST_CHARACTERS:
        raise ValueError(f"the name '{name[:30]}...' is longer than {MOST_CHARACTERS:,} characters")
    return name


def number(element: Element, attribute: str, default: float | None = None) -> float:
    """Return an attribute as a number, which may be infinite only if its `default` is."""
    if default is not None and element.get(attribute) is None:
        return default
    value = float(text(element, attribute))
    may_be_infinite = default is not None and math.isinf(default)
    if math.isnan(value) or (math.isinf(value) and not may_be_infinite):
        raise ValueError(f"line {element.sourceline} has {value} where a number is needed")
    return value


def flag(element: Element, attribute: str, default: bool = False) -> bool:
    """Return an attribute as true or false."""
    value = element.get(attribute, "true" if default else "false").strip()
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
    """Return an element's vertices, one in each row."""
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
    """Return the channels that an element's children name."""
    return tuple(text(each, DATA + "name") for each in element.iterchildren(DATA + "fcs-dimension"))


def by_id(pairs: Iterable[tuple[str, Element]]) -> dict[str, Element]:
    """Return elements by their ids, which must be distinct."""
    found: dict[str, Element] = {}
    for key, element in pairs:
        if found.setdefault(key, element) is not element:
            raise ValueError(f"the id '{key}' is used twice")
    return found


def look_up(choices: Mapping[str, Found], key: str, what: str) -> Found:
    """Return what an id refers to, which must exist. `what` is its kind, such as "gate"."""
    if key not in choices:
        raise ValueError(f"it refers to a {what} '{key[:100]}' that the file does not have")
    return choices[key]


def add(parent: Element, tag: str, namespace: str = "", /, **attributes: str | float | None) -> Element:
    """Append a new element and return it. Its attributes go in `namespace`, and those that are None are left out."""
    element = etree.SubElement(parent, tag)
    for name, value in attributes.items():
        if value is not None:
            put(element, namespace + name, value)
    return element


def put(element: Element, attribute: str, value: str | float) -> None:
    """Set an attribute. A number is written with every digit, so that it reads back exactly."""
    element.set(attribute, legible(value) if isinstance(value, str) else repr(float(value)))


def legible(name: str) -> str:
    """Return a name with spaces for the control characters, which XML cannot hold."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", name)


def add_grid(parent: Element, row_tag: str, tag: str, rows: Floats, namespace: str = DATA) -> None:
    """Append rows of numbers, such as vertices, in the form that `grid` reads."""
    for row in rows:
        element = add(parent, row_tag)
        for value in row:
            add(element, tag, namespace, value=value)


def dumps(root: Element) -> bytes:
    """Return the bytes of the document, with our signature at its top."""
    root.addprevious(etree.Comment(SIGNATURE))
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, pretty_print=True)
