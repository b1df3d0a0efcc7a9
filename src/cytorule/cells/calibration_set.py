"""Choose the cells that set a guaranteed cutoff, and so must take no part in fitting the rule."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Mask
from cytorule.cells.cutoff import cells_needed, rank, rounded_up
from cytorule.cells.targets import Target
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.labelled.events import Events, Stratum, cells_of
from cytorule.numerics.binomial import upper_limit
from cytorule.wording import percent

# More calibration cells bring the cutoff nearer to the limit, and leave fewer to fit the rule. On held-out wanted
# cells of seven public training files, this share gave a higher yield than a third, a half or four fifths.
SHARE_FOR_CALIBRATION = 2 / 3

# However strict the target, a stratum gives at most this share, so that some cells are left to fit the rule.
MOST_FOR_CALIBRATION = 0.8


@dataclass(frozen=True)
class _Shortage:
    """A stratum that cannot give as many cells as the target needs."""

    stratum: Stratum
    available: int
    needed: int

    @property
    def share_available(self) -> float:
        return self.available / self.needed


def choose_calibration_set(events: Events, target: Target) -> Mask:
    """Return which events will set the cutoff, or refuse if there are too few for the target.

    How many each stratum (one class in one sample) gives depends on its size alone, and never on a score.
    A class with no bound to meet gives none. Events that helped to choose the scales are never taken.

    The draw does not follow the user's seed. A strict cutoff rests on a few stray cells, so trying seeds until
    those fell outside the calibration set would raise the yield and void the guarantee.
    """
    rng = np.random.default_rng(0)
    chosen = np.zeros(len(events), np.bool_)
    shortages = []
    classes_with_enough = set()
    for stratum in events.strata(target.bounded):
        rows = stratum.rows
        # Whether a purity can be shown depends on the scores, so here it asks only for a single cell.
        needed = 1 if target.min_purity else cells_needed(target.allowed_error(stratum.label), target.risk)
        available = rng.permutation(rows[~events.chose_scales[rows]])[: int(MOST_FOR_CALIBRATION * len(rows))]
        count = len(rows) // 2
        if len(available) >= needed:
            if target.min_purity is None:
                count = _best_size(
                    len(rows), len(available), target.allowed_error(stratum.label), target.risk
                )
            classes_with_enough.add(stratum.label)
        else:
            shortages.append(_Shortage(stratum, len(available), needed))
        chosen[available[:count]] = True

    # With `allow_small`, a class needs enough cells in only one of its samples.
    in_every_sample = [short for short in shortages if short.stratum.label not in classes_with_enough]
    if target.allow_small and in_every_sample:
        label = in_every_sample[0].stratum.label
        of_class = [short for short in in_every_sample if short.stratum.label == label]
        largest = max(of_class, key=lambda short: short.share_available)
        raise _too_few(events, target, largest, suggest_allow_small=False)
    if shortages and not target.allow_small:
        worst = min(shortages, key=lambda short: short.share_available)
        raise _too_few(events, target, worst, suggest_allow_small=not in_every_sample)
    return chosen


def _best_size(cells: int, available: int, share: float, risk: float) -> int:
    """Return the size nearest to `SHARE_FOR_CALIBRATION` of the cells at which the cutoff's rank steps up.

    Between two steps, a further cell can only make the cutoff stricter, and is lost to the fit as well. At a
    leak of 0.1%, both 2,995 and 4,741 cells must all be rejected, whereas one of 4,742 may pass.
    """
    aim = SHARE_FOR_CALIBRATION * cells
    order = max(1, rank(min(int(aim), available), share, risk))
    below, above = cells_needed(share, risk, order), cells_needed(share, risk, order + 1)
    return above if above <= available and above - aim < aim - below else below


def _too_few(
    events: Events, target: Target, shortage: _Shortage, *, suggest_allow_small: bool
) -> CytoruleError:
    """Return the refusal, with what the target would take and the best that these cells can show."""
    label, count = shortage.stratum.label, len(shortage.stratum.rows)
    name = events.classes[label]
    found = f"{count:,} {cells_of([name])}"
    if count == 1:
        found = found.removesuffix("s")
    sample, or_pool = None, ""
    if len(events.samples) > 1:
        sample = events.samples[shortage.stratum.group]
        found += f" in sample {sample}"
        or_pool = f", or pool the samples with {option('group', 'none')}"
    if target.min_purity is not None:
        message = f"A purity cannot be shown with {found}. Record more cells{or_pool}."
        return CytoruleError(message, code="too_few_cells", parameter="min_purity", sample=sample)

    allowed = target.allowed_error(label)
    least_error = rounded_up(upper_limit(0, shortage.available, target.risk))
    if target.max_leak is not None:
        parameter, asked, attainable = "max_leak", f"leak of at most {percent(allowed)}", least_error
    else:
        parameter, asked, attainable = (
            "min_yield",
            f"yield of at least {percent(1 - allowed)}",
            1 - least_error,
        )
    # The extra 2% is for chance in how many of a class's cells help to choose the scales.
    to_record = math.ceil(shortage.needed / MOST_FOR_CALIBRATION * 1.02)
    sentences = [
        f"A {asked} cannot be shown at {percent(target.confidence)} confidence with {found}.",
        f"It takes {shortage.needed:,} to set the cutoff, and about {to_record:,} with those that fit the rule.",
    ]
    or_ask = ""
    if least_error < 1:
        sentences.append(f"The best attainable now is {percent(attainable)}.")
        or_ask = " or ask for that"
        if target.max_leak is not None and target.bounded.sum() > 1:
            or_ask += f" for this class alone ({option('max_leak', {name: float(f'{attainable:.2g}')})})"
    sentences.append(f"Record more cells{or_ask}{or_pool}.")
    if suggest_allow_small:
        sentences.append(
            f"With {option('allow_small', True)}, the guarantee covers only the samples that have enough cells."
        )
    return CytoruleError(" ".join(sentences), code="too_few_cells", parameter=parameter, sample=sample)
