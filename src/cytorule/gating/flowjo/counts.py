"""Compare our counts with those that FlowJo stored in the workspace."""

from collections.abc import Iterable
from typing import NamedTuple

from cytorule.findings import Finding
from cytorule.wording import listing

# FlowJo's rule for the events at the edge of an ellipse, or of a quadrant made of polygons, is not known exactly.
# A difference is reported only if it exceeds both of these, when the likelier cause is a stale count or a gate
# that we misread.
EXPLAINED_SHARE = 0.03
EXPLAINED_EVENTS = 10


class Comparison(NamedTuple):
    path: str
    ours: int
    flowjo: int


def count_warnings(sample_name: str, comparisons: Iterable[Comparison]) -> list[Finding]:
    """Return one warning about the gates whose counts are far from FlowJo's, if there are any."""
    differences = [
        f"{path} has {ours:,} events, not {flowjo:,}"
        for path, ours, flowjo in comparisons
        if abs(ours - flowjo) > max(EXPLAINED_EVENTS, EXPLAINED_SHARE * flowjo)
    ]
    if not differences:
        return []
    message = (
        f"In {sample_name} our counts differ from those FlowJo stored: {listing(differences, 3)}. Let FlowJo "
        "recount and save; if they still differ, export the populations as FCS files."
    )
    return [Finding("counts_differ_from_flowjo", "warning", message, sample=sample_name)]
