"""What can be said of one file, from the counts of its scores and a draw of its events."""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.apply import harm, profiles
from cytorule.cells.commands.apply.forecast import Forecast, forecast, without_bias
from cytorule.cells.commands.apply.mixture import Mixture, Shares, mixture
from cytorule.cells.model import CellModel
from cytorule.face import command
from cytorule.findings import Finding
from cytorule.labelled.events import cells_of
from cytorule.numerics.mixtures import detection
from cytorule.numerics.mixtures.detection import DetectionLimits
from cytorule.numerics.mixtures.prevalence import Estimate, usable_cuts
from cytorule.wording import percent

SENSITIVITY = 1e-4  # one cell in 10,000, which guidelines for residual disease ask for at the least
WIDEST = 0.75  # an interval that is wider says nothing, and is not given
# A wanted class with a smaller share was gated in a sample, and is expected in others.
RARE_IN_TRAINING = 0.25


@dataclass(frozen=True)
class Assessment:
    """Each figure is None where the file supports none."""

    before: Estimate | None = None  # the unwanted share of the scored events
    after: Estimate | None = None  # the unwanted share of the kept events
    limits: DetectionLimits | None = None  # for the rarer side
    events_needed: int | None = None  # scored events, to detect the rarer side at the stated sensitivity
    findings: tuple[Finding, ...] = ()


def assess(
    model: CellModel,
    histogram: Ints,
    kept: int,
    drawn: tuple[Floats, Floats],
    sensitivity: float,
    parent: harm.ParentShare | None,
) -> Assessment:
    """Return the estimates and findings for a file with some scored events. `drawn` is from `Draw.events`."""
    reference = model.reference

    def fitted(class_shares: Floats, expected: Forecast | None = None) -> Mixture:
        return mixture(
            reference, histogram, kept=kept, cutoff=model.cutoff, class_shares=class_shares, forecast=expected
        )

    if reference.cells is None:
        class_shares, flags = profiles.compare(reference, model.preprocessing.names, *drawn)
        return _without_saved_cells(fitted(class_shares), flags)

    unchanged = fitted(reference.sizes / reference.sizes.sum())
    unmoved = unchanged.unwanted_share()
    guess = _by_class(model, unmoved.upper, 1 - unmoved.lower) * _found(model, unchanged)
    expected = forecast(reference.cells, model.rule.score, model.cutoff, *drawn, guess)
    # The second look takes as long as the first, so it is for forecasts that are harmful if taken as exact.
    findings = harm.findings(model, replace(expected, class_events=np.full(len(guess), np.inf)), parent)
    if any(finding.severity == "flag" for finding in findings):
        expected = without_bias(expected, model.rule.score, guess)
        findings = harm.findings(model, expected, parent)
    scores = fitted(expected.class_shares, expected)
    shares = scores.shares()
    before, after = shares.before, shares.after
    rarer = model.wanted == (unmoved.share > 0.5)
    is_hidden = harm.is_gross(model, expected, rarer)  # so that an upper limit for the rarer cells is a guess
    is_gross = is_hidden or harm.is_gross(model, expected, ~rarer)
    if any(finding.severity == "flag" for finding in findings):
        # Either one class has moved, or the other has gained cells that training did not have. The estimate is
        # that of the file as it stands, and the interval holds both readings.
        before = Estimate(unmoved.share, min(before.lower, unmoved.lower), max(before.upper, unmoved.upper))
    else:
        # The forecast can be misled, so the estimate goes only half of the way with it.
        before = Estimate.within((before.share + unmoved.share) / 2, before.lower, before.upper)
        if unexplained := _unexplained(model, expected, shares):
            findings = unexplained
            # Only the edge of a changed class shows as a surplus, and more of it may lie among the other.
            is_hidden = shares.surplus > before.share or before.lower == 0 or before.upper == 1

    if before.width > WIDEST:
        why = (
            "the cells have moved too far"
            if is_gross
            else "the classes overlap too much, or the cells are too few,"
        )
        return Assessment(findings=(*findings, _no_estimate(model, why)))
    # A control of only some classes can seem to part them, if the others have drifted along with it.
    is_mixed = model.calibration is not None and model.calibration.overlapping and not model.has_every_control
    if (is_mixed or reference.classes_overlap) and (drift := harm.any_drift(model, expected)):
        message = "the classes overlap too much, given that drift, to estimate the unwanted share"
        return Assessment(findings=(drift, Finding("no_estimate", "note", message)))
    if is_mixed:
        message = (
            "the classes overlap too much to estimate the unwanted share from a control tube of only some of them; "
            f"give {command('cells calibrate')} one of each"
        )
        return Assessment(findings=(*findings, Finding("no_estimate", "note", message)))
    if is_hidden:
        why = "the rarer cells may have changed too much"
        return Assessment(findings=(*findings, _no_estimate(model, why)))
    if is_gross:
        note = _no_estimate(model, "the cells have moved too far", "the purity after the sort")
        return Assessment(before, findings=(*findings, note))
    if kept and (after is None or after.width > WIDEST):
        after = None
        findings.append(_no_estimate(model, "the leak is too uncertain", "the purity after the sort"))
    _, own, other = scores.towards(wanted=before.share > 0.5)
    usable = usable_cuts(own, other)
    own, other = own.at(usable), other.at(usable)
    limits = detection.limits(scores.events, own, other)
    if not unchanged.finds(wanted=True):
        findings += _none_wanted(model, before, limits)
    return Assessment(
        before, after, limits, detection.events_needed(sensitivity, own, other), tuple(findings)
    )


def _by_class(model: CellModel, unwanted: float, wanted: float) -> Floats:
    """Divide each side's share among its classes as in training."""
    sides, sizes = model.wanted.astype(int), model.reference.sizes
    shares: Floats = sizes * (np.array([unwanted, wanted]) / np.bincount(sides, sizes))[sides]
    return shares


def _found(model: CellModel, unchanged: Mixture) -> Mask:
    """Return by class whether its side shows in the file's scores. If neither does, both count as found."""
    found = np.where(model.wanted, unchanged.finds(wanted=True), unchanged.finds(wanted=False))
    return found if found.any() else ~found


def withheld() -> Assessment:
    """Return no figures, for a file with a faulty channel."""
    message = "no share is estimated from a file with a faulty channel; measure the sample again"
    return Assessment(findings=(Finding("no_estimate", "note", message),))


def _without_saved_cells(scores: Mixture, flags: list[Finding]) -> Assessment:
    """A model of format 1 supports only the share before the sort, and only in a file that has not drifted."""
    before = scores.shares().before
    is_supported = not flags and before.width <= WIDEST
    missing = "after the sort" if is_supported else "before or after the sort"
    message = (
        f"the model is of format 1 and saved no training cells, so it gives no unwanted share {missing} and no "
        f"limit of detection; a new model from {command('cells fit')} can"
    )
    return Assessment(
        before if is_supported else None, findings=(*flags, Finding("old_model", "note", message))
    )


def _no_estimate(model: CellModel, why: str, what: str = "the unwanted share") -> Finding:
    return Finding("no_estimate", "note", f"{why} to estimate {what}; {harm.control_advice(model)}")


def _unexplained(model: CellModel, expected: Forecast, shares: Shares) -> list[Finding]:
    """Flag cells between the classes that would break the limit on the leak if they were unwanted."""
    limit = harm.leak_limit(model, harm.outlook(model, expected, ~model.wanted))
    if shares.surplus > harm.LEAK_FACTOR * limit * shares.before.upper:
        what = (
            f"up to {percent(shares.surplus)} of the cells are kept but score lower than wanted cells should"
        )
        advice = harm.control_advice(model)
    elif not shares.fits:
        what = "more cells score between the classes than any mixture of them explains"
        advice = (
            f"run control tubes of both kinds of cell today, and give them to {command('cells calibrate')}"
        )
    else:
        return []
    message = f"{what}: one class may have changed, as when a marker dims; look at the dot plots, or {advice}"
    return [Finding("unexplained_cells", "flag", message)]


def _none_wanted(model: CellModel, before: Estimate, limits: DetectionLimits) -> list[Finding]:
    """A rare population whose stain has failed cannot be told from one that is absent."""
    sizes = model.reference.sizes
    usual = sizes[model.wanted].sum() / sizes.sum()
    if before.upper < 1 or not (limits.detection or 1) < usual < RARE_IN_TRAINING:
        return []
    message = (
        f"no {cells_of(model.keep, 'wanted cells')} are detected, and a failed stain would look the same; "
        "check it on a control that has them"
    )
    return [Finding("none_wanted", "flag", message)]
