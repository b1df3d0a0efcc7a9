"""FlowJo's derived parameters. A ratio of two channels is evaluated, and any other is declined by name."""

import re
from collections.abc import Container

from cytorule.gating.markup.elements import Element

_REFERENCE = re.compile(r'<Param\s+name="([^"]*)"\s*/>')  # to a channel, within a formula


def derived_parameters(sample: Element) -> dict[str, str]:
    """Return each derived parameter's formula by its name. Those that a plugin made have an empty one."""
    formulas: dict[str, str] = {}
    for element in sample.iterfind("DerivedParameters//DerivedParameter"):
        formula = element.get("formula") or element.findtext("Formula") or ""
        name = element.get("name", "")
        formulas[name] = formula or formulas.get(name, "")
    return formulas


def ratio_channels(name: str, formula: str, channels: Container[str]) -> tuple[str, str]:
    """Return the two of `channels` that a formula divides, or raise ValueError if it is anything else."""
    plain = _REFERENCE.sub(r"\1", formula)
    # A channel's name may itself hold a slash, so each one is tried as the division.
    splits = [
        (plain[: slash.start()].strip(), plain[slash.end() :].strip()) for slash in re.finditer("/", plain)
    ]
    ratios = [(above, below) for above, below in splits if above in channels and below in channels]
    if len(ratios) != 1:
        raise ValueError(
            f"'{name}' is a derived parameter, which the FCS file does not hold and the workspace does not "
            "define as a ratio of two channels; export the sample from FlowJo with that parameter, and gate that file"
        )
    return ratios[0]
