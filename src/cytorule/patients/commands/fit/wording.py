"""Held-out figures in words, for the headline and the warnings."""

from cytorule.patients.methods.aim import Aim
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.intervals import Estimate
from cytorule.wording import joined, percent


def figures_in_words(held_out: HeldOut, aim: Aim) -> str:
    """Return the AUC with the error or, for a stated aim, with each class's share of right calls."""
    auc = held_out.auc
    auc_limits = f"{auc.lower:.2f} to {auc.upper:.2f}"
    if not aim.stated:
        error = held_out.error
        return (
            f"AUC {auc.value:.3f} (95% interval {auc_limits}), with {percent(error.value)} of calls wrong "
            f"({percent_limits(error)})"
        )
    figures: list[str] = []
    for title, rate in held_out.rates.items():
        interval = "" if figures else "95% interval "  # said once, of the first figure
        figures.append(f"{lower_first(title)} {percent(rate.value)} ({interval}{percent_limits(rate)})")
    return joined([*figures, f"AUC {auc.value:.3f} ({auc_limits})"])


def percent_limits(share: Estimate) -> str:
    """Return an interval as `12% to 34%`."""
    return f"{percent(share.lower)} to {percent(share.upper)}"


def lower_first(title: str) -> str:
    """Return a title or a sentence as it stands in the middle of another."""
    return title[0].lower() + title[1:]
