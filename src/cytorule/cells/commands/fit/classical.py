"""The tables of Hokanson, Rosenblatt and Leary (1999): discriminant analysis and logistic regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np
from scipy.special import chdtrc, expit, ndtr, ndtri, softmax

from cytorule.arrays import Floats, Ints, Mask
from cytorule.numerics import discriminant, roc
from cytorule.numerics.discriminant import Discriminant, Moments
from cytorule.numerics.logistic import regression as logistic
from cytorule.result import Table
from cytorule.wording import percent

LEAKS = (0.05, 0.01, 0.001, 0.0001)  # in theory, at the cutoffs that are listed
SAS_BIN = 0.002  # before 9.4M3, SAS counted probabilities within a bin of this width as tied


@dataclass(frozen=True)
class _Cells:
    truth: Ints
    names: Sequence[str]
    wanted: Mask
    channels: Sequence[str]

    @property
    def base(self) -> int:
        """The class that others are set against: the first unwanted one."""
        return int(np.argmin(self.wanted))


def tables(
    method: str,
    X: Floats,
    classes: Ints,
    *,
    groups: Moments,
    held_logs: Floats,
    held_odds: Floats,
    names: Sequence[str],
    wanted: Mask,
    channels: Sequence[str],
    priors: Floats | None = None,
    costs: Floats | None = None,
) -> list[Table]:
    """Return the tables of `method`, "lda" or "logistic", or of both for any other.

    Logistic regression is fitted to the scaled events `X`, and the discriminant to the moments `groups`.
    For each event, `held_logs` are the discriminant's log likelihoods and `held_odds` the logistic score,
    both from a fit that did not see it. `costs` are by true class, or a matrix of true by called class.
    """
    cells = _Cells(classes, names, wanted, channels)
    found = []
    if method != "logistic":
        fit = discriminant.linear(groups)
        found += [
            _coefficients(cells, groups, fit),
            _distances(cells, fit),
            _cutoffs(cells, groups, fit, held_logs),
            _calls(cells, held_logs, priors, costs),
            _functions(cells, groups, fit),
        ]
    if method != "lda":
        order = np.argsort(np.arange(len(names)) != cells.base, kind="stable")
        inference = logistic.infer(X, np.argsort(order)[classes])
        found += [
            _estimates(cells, inference, order, X.std(axis=0, ddof=1)),
            _model_fit(inference, len(X)),
            _association(cells, inference.fit, order, X, held_odds),
        ]
    return found


def _unused(cells: _Cells, used: Mask) -> str:
    names = ", ".join(compress(cells.channels, ~used))
    return f" Left out as constant or a combination of other channels: {names}." if names else ""


def _coefficients(cells: _Cells, groups: Moments, fit: Discriminant) -> Table:
    spread = np.sqrt(groups.pooled.diagonal())
    rows: list[Sequence[Any]] = []
    for label, name in enumerate(cells.names):
        if label != cells.base:
            slopes = fit.coefficients[label] - fit.coefficients[cells.base]
            rows.append([name, "Constant", fit.intercepts[label] - fit.intercepts[cells.base], None])
            rows += [
                [name, cells.channels[j], slopes[j], slopes[j] * spread[j]]
                for j in np.flatnonzero(fit.used).tolist()
            ]
    note = (
        f"Each score is the log likelihood ratio of its class to {cells.names[cells.base]}. "
        "Coefficients apply to compensated, scaled values; standardised ones are per SD within classes."
    )
    columns = ["Class", "Channel", "Coefficient", "Standardised"]
    return Table(
        "discriminant", "Discriminant coefficients", columns, rows, note=note + _unused(cells, fit.used)
    )


def _functions(cells: _Cells, groups: Moments, fit: Discriminant) -> Table:
    slopes = groups.means @ fit.precision
    rows = [["Constant", *(-0.5 * (slopes * groups.means).sum(axis=1))]]
    rows += [[cells.channels[j], *slopes[:, j]] for j in np.flatnonzero(fit.used).tolist()]
    note = "Add each class's log prior. The posteriors are proportional to the exponentials of these sums."
    return Table("functions", "Fisher's classification functions", ["Channel", *cells.names], rows, note=note)


def _distances(cells: _Cells, fit: Discriminant) -> Table:
    rows = [
        [cells.names[a], cells.names[b], fit.distances[a, b], ndtr(-math.sqrt(fit.distances[a, b]) / 2)]
        for a, b in combinations(range(len(cells.names)), 2)
    ]
    columns = ["Class", "Other class", "D²", "Error in theory"]
    note = "The error is that of each class at equal priors, if both are Gaussian with one covariance."
    return Table("distances", "Mahalanobis distances", columns, rows, {columns[3]: percent}, note)


def _cutoffs(cells: _Cells, groups: Moments, fit: Discriminant, scores: Floats) -> Table:
    rows = []
    for bad in np.flatnonzero(~cells.wanted).tolist():
        good = int(np.argmin(np.where(cells.wanted, fit.distances[bad], np.inf)))
        distance = math.sqrt(fit.distances[good, bad])
        ratio = scores[:, good] - scores[:, bad]
        frequency = math.log(groups.counts[bad] / groups.counts[good])
        cutoffs = {"equal priors": 0.0, "frequency priors": frequency}
        cutoffs["frequency priors, 10:1 cost"] = frequency + math.log(10)
        cutoffs |= {f"{percent(leak)} leak": -distance * ndtri(leak) - distance**2 / 2 for leak in LEAKS}
        for reason, cutoff in sorted(cutoffs.items(), key=lambda item: item[1]):
            row = [f"{cells.names[good]} against {cells.names[bad]}", reason, cutoff, expit(cutoff)]
            for label, side in ((good, 1), (bad, -1)):
                kept = ratio[cells.truth == label] > cutoff
                row.append(ndtr(side * distance / 2 - cutoff / distance) if distance else None)
                row.append(kept.mean() if len(kept) else None)
            rows.append([*row, f"{kept.sum():,} of {len(kept):,}"])
    shares = ["Posterior", "Yield in theory", "Yield observed", "Leak in theory", "Leak observed"]
    note = (
        "Theory takes the classes to be Gaussian with one covariance; trust the rates observed on held-out "
        "cells. The posterior is that of the wanted class at the cutoff, with equal priors."
    )
    columns = ["Classes", "Set for", "Cutoff", *shares, "Leaked cells"]
    return Table(
        "cutoffs", "Discriminant error rates by cutoff", columns, rows, dict.fromkeys(shares, percent), note
    )


def _calls(cells: _Cells, scores: Floats, priors: Floats | None, costs: Floats | None) -> Table:
    count = len(cells.names)
    priors = np.full(count, 1 / count) if priors is None else priors / priors.sum()
    losses = (1 - np.eye(count)) * (1 if costs is None else costs.reshape(count, -1))
    posteriors = softmax(scores + np.log(priors), axis=1)
    called = (posteriors @ losses).argmin(axis=1)
    rows = []
    for label, name in enumerate(cells.names):
        own = cells.truth == label
        sure = posteriors[own, label].mean() if own.any() else None
        rows.append([name, priors[label], *np.bincount(called[own], minlength=count).tolist(), sure])
    columns = ["True class", "Prior", *(f"Called {name}" for name in cells.names), "Mean posterior"]
    note = "Each cell goes to the class of least expected cost. The mean posterior is that of the true class."
    formats = {"Prior": percent, "Mean posterior": percent}
    return Table("calls", "Discriminant calls on held-out cells", columns, rows, formats, note)


def _chance(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _estimates(cells: _Cells, inference: logistic.Inference, order: Ints, spread: Floats) -> Table:
    fit = inference.fit
    terms = ["Intercept", *compress(cells.channels, fit.used)]
    rows = []
    for row, label in enumerate(order[1:]):
        per_sd = [None, *(fit.coefficients[row + 1] * spread)[fit.used]]
        for j, term in enumerate(terms):
            estimate, error = inference.estimates[row, j], inference.standard_errors[row, j]
            limits = [
                None if limit is None else limit[row, j] for limit in (inference.lower, inference.upper)
            ]
            wald = (
                [None, None]
                if fit.separated
                else [(estimate / error) ** 2, chdtrc(1, (estimate / error) ** 2)]
            )
            rows.append([cells.names[label], term, estimate, error, *limits, *wald, per_sd[j]])
    note = (
        f"Log odds of the event against {cells.names[cells.base]}, at the frequencies of the cells fitted. "
    )
    if not fit.separated:
        note += "The limits are Wald's."
    else:
        note += "The classes are separated, so ordinary estimates would be infinite: these are Firth's. "
        note += (
            "Limits are given for small data only."
            if inference.lower is None
            else "The limits are profile limits."
        )
    columns = ["Event", "Term", "Estimate", "SE", "Lower 95%", "Upper 95%", "Wald χ²", "p", "Per SD"]
    return Table(
        "logistic", "Logistic regression", columns, rows, {"p": _chance}, note + _unused(cells, fit.used)
    )


def _model_fit(inference: logistic.Inference, events: int) -> Table:
    gain = max(0.0, inference.null_deviance - inference.deviance)
    freedom = inference.estimates[:, 1:].size
    columns = ["Cells", "−2 log L, intercept only", "−2 log L, fitted", "χ²", "df", "p"]
    row = [events, inference.null_deviance, inference.deviance, gain, freedom, chdtrc(freedom, gain)]
    formats = dict.fromkeys(columns[1:4], "{:,.3f}".format)
    return Table("logistic_fit", "Fit of the logistic regression", columns, [row], {**formats, "p": _chance})


def _association(cells: _Cells, fit: logistic.Logistic, order: Ints, X: Floats, held_odds: Floats) -> Table:
    logs, wanted = X @ fit.coefficients.T + fit.intercepts, cells.wanted[order]
    fitted = np.logaddexp.reduce(logs[:, wanted], axis=1) - np.logaddexp.reduce(logs[:, ~wanted], axis=1)
    positive = cells.wanted[cells.truth]
    sets = {
        "held out": held_odds,
        "fitted": fitted,
        "binned as in older SAS": np.floor(expit(fitted) / SAS_BIN),
    }
    rows = []
    for name, scores in sets.items():
        pairs, area = roc.pairs(scores, positive), roc.delong(scores, positive)
        lead, untied = pairs.concordant - pairs.discordant, pairs.total - pairs.tied
        shares = [count / pairs.total for count in (pairs.concordant, pairs.discordant, pairs.tied)]
        measures = [lead / pairs.total, lead / untied if untied else None, lead / math.comb(len(scores), 2)]
        limits = [area.lower, area.upper] if name == "held out" else [None, None]
        rows.append([name, pairs.total, *shares, *measures, area.auc, *limits])
    kinds = ["Concordant", "Discordant", "Tied"]
    columns = ["Cells", "Pairs", *kinds, "Somers' D", "Gamma", "Tau-a", "AUC", "Lower 95%", "Upper 95%"]
    note = "Pairs of a wanted and an unwanted cell. Only the held-out row measures performance."
    return Table("pairs", "Logistic scores in pairs", columns, rows, dict.fromkeys(kinds, percent), note)
