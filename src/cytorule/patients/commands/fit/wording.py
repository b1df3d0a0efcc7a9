"""Held-out figures in words, for the headline and the warnings."""

from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.validation.comparisons import can_compare
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.intervals import Estimate
from cytorule.wording import joined, percent


def figures_in_words(held_out: HeldOut, aim: Aim) -> str:
    """Return the AUC with the error or, for a stated aim, with each class's share of right calls."""
    auc = held_out.auc
    limits = f"{auc.lower:.2f} to {auc.upper:.2f}"
    area = f"{auc_title(held_out.labels)} {auc.value:.3f}"
    if aim.stated:
        return f"{calls_in_words(held_out, aim)}, and {area} ({limits})"
    return f"{area} (95% interval {limits}), with {calls_in_words(held_out, aim)}"


def calls_in_words(held_out: HeldOut, aim: Aim) -> str:
    """Return the error or, for a stated aim, each class's share of right calls."""
    if not aim.stated:
        return f"{percent(held_out.error.value)} of calls wrong ({percent_limits(held_out.error)})"
    figures: list[str] = []
    for title, rate in held_out.rates.items():
        interval = "" if figures else "95% interval "  # said once, of the first figure
        figures.append(f"{lower_first(title)} {percent(rate.value)} ({interval}{percent_limits(rate)})")
    return ", ".join(figures)


def strata_in_words(labels: Labels) -> str:
    """Return "within pairs", "within batches", both, or "" if any two samples are compared."""
    kinds = []
    if labels.is_paired.any():
        kinds.append("pairs")
    if len(set(labels.design.batch_of[~labels.is_paired].tolist())) > 1:
        kinds.append("batches")
    return f"within {joined(kinds)}" if kinds and can_compare(labels) else ""


def auc_title(labels: Labels) -> str:
    """Return what the AUC is called, such as "AUC within batches"."""
    return f"AUC {strata_in_words(labels)}".strip()


def auc_in_words(auc: Estimate) -> str:
    """Return `0.812 (0.70 to 0.89)`."""
    return f"{auc.value:.3f} ({auc.lower:.2f} to {auc.upper:.2f})"


def percent_limits(share: Estimate) -> str:
    """Return an interval as `12% to 34%`."""
    return f"{percent(share.lower)} to {percent(share.upper)}"


def lower_first(title: str) -> str:
    """Return a title or a sentence as it stands in the middle of another."""
    return title[0].lower() + title[1:]
