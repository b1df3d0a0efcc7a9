"""What the reader must know before trusting a fitted cell rule."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from cytorule.cells.commands.fit.performance import Performance
from cytorule.cells.cutoff import uncovered_strata
from cytorule.cells.loading import FEWEST_CELLS
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.labelled.events import cells_of
from cytorule.numerics import binomial
from cytorule.wording import listing, percent

# A share of fewer cells than this can be out by over ten percentage points, at 95% confidence.
FEW_CELLS = 100
# A stricter target is worth suggesting if it could remove at least this share of the leak at almost no cost.
WORTH_REMOVING = 0.5


def of_fit(fit: Performance) -> list[Finding]:
    """Return the findings about the input, the guarantee and the rule."""
    found = list(fit.input_findings)
    area = fit.held_out.area
    least_auc = area.auc if area.lower is None else area.lower
    if least_auc <= 0.5:
        message = "The rule tells the classes apart no better than chance."
        found.append(Finding("no_better_than_chance", "warning", message))
    if fit.target.is_guaranteed:
        found += _samples_without_guarantee(fit)
        found += _scope_of_guarantee(fit)
        found += _classes_without_limit(fit)
        found += _needlessly_loose_target(fit)
    return [*found, *_about_fitting(fit)]


def _samples_without_guarantee(fit: Performance) -> Iterator[Finding]:
    uncovered = uncovered_strata(fit.target, fit.learnt.reserved)
    for label, name in enumerate(fit.model.classes):
        samples = list(compress(fit.samples, uncovered[:, label]))
        if samples:
            message = f"No guarantee for {cells_of([name])} in {listing(samples)}: there are too few."
            yield Finding(
                "sample_not_guaranteed", "warning", message, sample=_only(samples), parameter="allow_small"
            )


def _scope_of_guarantee(fit: Performance) -> Iterator[Finding]:
    """Say what the confidence covers, and name the samples that missed the target when left out."""
    if not (fit.learnt.folds.by_sample & fit.target.bounded).any():
        message = (
            "The confidence covers further cells of the same material, "
            "not another donor, stain or instrument setting."
        )
        yield Finding("guarantee_scope", "note", message)
        return
    message = (
        "The confidence covers further cells of these samples, not a new donor. "
        "For that, the figures of each sample when left out show what to expect."
    )
    yield Finding("guarantee_scope", "note", message)
    missed = [name for group, name in enumerate(fit.samples) if _missed_target(fit, group)]
    if missed:
        message = f"When left out, {listing(missed)} missed the target. A new sample may too."
        yield Finding("sample_missed_target", "warning", message, sample=_only(missed))


def _missed_target(fit: Performance, group: int) -> bool:
    """Say whether a sample's held-out errors exceed a leak or yield limit, with 95% confidence."""
    target, kept, tested = fit.target, fit.kept[group], fit.tested[group]
    if target.min_purity is not None:
        return False
    errors = np.where(target.wanted, tested - kept, kept)
    return any(
        binomial.lower_limit(errors[label], tested[label], 0.05) > target.allowed_error(label)
        for label in np.flatnonzero(target.bounded).tolist()
    )


def _only(samples: list[str]) -> str | None:
    return samples[0] if len(samples) == 1 else None


def _classes_without_limit(fit: Performance) -> Iterator[Finding]:
    unlimited = ~fit.target.wanted & ~fit.target.bounded
    if fit.target.max_leak is not None and unlimited.any():
        message = f"No leak limit was set for {fit.learnt.training.named(unlimited)}."
        yield Finding("no_leak_limit", "warning", message, parameter="max_leak")


def _needlessly_loose_target(fit: Performance) -> Iterator[Finding]:
    """The cutoff lets through all the leak that is allowed, even where that gains no wanted cell.

    That is pointed out when most of the leak could be removed by giving up one wanted cell in a thousand.
    """
    if fit.target.min_yield is not None:
        return
    scores = fit.held_out.scores
    wanted, kept = fit.target.wanted[fit.held_out.labels], scores > fit.model.cutoff
    recovered, leaked = np.sort(scores[kept & wanted]), scores[kept & ~wanted]
    if len(recovered) < FEW_CELLS or len(leaked) < FEWEST_CELLS:
        return
    removable = float(np.mean(leaked < recovered[len(recovered) // 1000]))
    if removable >= WORTH_REMOVING:
        direction, parameter = ("higher", "min_purity") if fit.target.min_purity else ("smaller", "max_leak")
        message = (
            f"A {direction} {option(parameter)} may cost almost no yield: {percent(removable)} of the unwanted "
            "cells that passed score below 99.9% of the wanted cells that did."
        )
        yield Finding("loose_target", "note", message, parameter=parameter)


def _about_fitting(fit: Performance) -> Iterator[Finding]:
    fitted = fit.learnt.fitted
    few = fit.totals.sum(axis=0) < FEW_CELLS
    if few.any():
        message = (
            f"The rule and its figures are uncertain, since there are few {fit.learnt.training.named(few)}."
        )
        yield Finding("few_cells", "warning", message)
    if fitted.separated:
        message = (
            "The classes are completely or almost completely separated, so ordinary logistic estimates "
            "do not exist. These are Firth's penalised estimates."
        )
        yield Finding("classes_separated", "note", message)
    if fitted.saturated:
        message = (
            f"{fitted.saturated:,} saturated events were left out of fitting the discriminant. "
            "They get a decision like any other, and count in the yield and leak."
        )
        yield Finding("saturated_events", "note", message)
