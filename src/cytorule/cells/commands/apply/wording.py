"""Estimates in words."""

import math

from cytorule.numerics.mixtures.detection import DetectionLimits
from cytorule.numerics.mixtures.prevalence import Estimate
from cytorule.wording import percent


def share(estimate: Estimate | None) -> str | None:
    """Return a share with its interval, or only the upper limit if the interval starts at 0."""
    if estimate is None:
        return None
    if estimate.lower > 0:
        return " ".join(_share_and_interval(estimate))
    return f"at most {percent(estimate.upper)}"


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
    found = f" of {whole} ".join(_share_and_interval(estimate))
    found += f", or about {float(f'{estimate.share * events:.2g}'):,.0f} cells"
    if limits and limits.detection and estimate.share < limits.detection:
        return f"{found}, which is under the limit of detection ({percent(limits.detection)}) and needs confirming"
    if limits and limits.quantification and estimate.share < limits.quantification:
        return f"{found}, which is under the limit of quantification ({percent(limits.quantification)})"
    return found


def _share_and_interval(estimate: Estimate) -> tuple[str, str]:
    """A narrow interval gets more digits, so that its ends differ."""
    values = estimate.share, estimate.lower, estimate.upper
    middle, lower, upper = map(percent, values)
    if lower == upper and estimate.width > 0:
        decimals = -math.floor(math.log10(100 * estimate.width))
        middle, lower, upper = (f"{value:.{decimals}%}" for value in values)
    return middle, f"({lower} to {upper})"
