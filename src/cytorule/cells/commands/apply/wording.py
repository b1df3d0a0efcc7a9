"""Estimates in words."""

import math

from cytorule.numerics.detection import DetectionLimits
from cytorule.numerics.prevalence import Estimate
from cytorule.wording import percent


def share(estimate: Estimate | None) -> str | None:
    """Return a share with its interval, or only the upper limit if the interval starts at 0."""
    if estimate is None:
        return None
    if estimate.lower > 0:
        return f"{percent(estimate.share)} {_interval(estimate)}"
    return f"at most {percent(estimate.upper)}"


def share_or_not_detected(estimate: Estimate | None) -> str | None:
    if estimate is not None and estimate.lower == 0:
        return f"not detected ({share(estimate)})"
    return share(estimate)


def cells(estimate: Estimate | None, events: int) -> str | None:
    """Return a share of `events` as a number of cells with its interval."""
    if estimate is None:
        return None
    lower, upper = math.floor(estimate.lower * events), math.ceil(estimate.upper * events)
    return (
        f"{estimate.share * events:,.0f} ({lower:,} to {upper:,})" if estimate.lower else f"at most {upper:,}"
    )


def amount(estimate: Estimate, limits: DetectionLimits | None, events: int, whole: str) -> str:
    """Return how many rare cells there are among the `events` of `whole`, as a laboratory would report it."""
    if estimate.lower == 0:
        limit = (
            f"; the limit of detection is {percent(limits.detection)}" if limits and limits.detection else ""
        )
        return f"not detected ({share(estimate)} of {whole}{limit})"
    found = f"{percent(estimate.share)} of {whole} {_interval(estimate)}"
    found += f", or about {float(f'{estimate.share * events:.2g}'):,.0f} cells"
    if limits and limits.detection and estimate.share < limits.detection:
        return f"{found}, which is under the limit of detection ({percent(limits.detection)}) and needs confirming"
    if limits and limits.quantification and estimate.share < limits.quantification:
        return f"{found}, which is under the limit of quantification ({percent(limits.quantification)})"
    return found


def _interval(estimate: Estimate) -> str:
    return f"({percent(estimate.lower)} to {percent(estimate.upper)})"
