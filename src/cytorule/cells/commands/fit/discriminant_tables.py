"""The tables of discriminant analysis in Hokanson, Rosenblatt and Leary (1999)."""

import math
from collections.abc import Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from cytorule.arrays import Floats, Mask
from cytorule.cells.targets import Target
from cytorule.labelled.events import Events
from cytorule.numerics import discriminant
from cytorule.numerics.discriminant import Discriminant, Moments
from cytorule.result import Table
from cytorule.wording import percent

LISTED_LEAKS = (0.05, 0.01, 0.001, 0.0001)  # a row gives the cutoff that would have each, in theory


def discriminant_tables(
    events: Events, target: Target, channels: Sequence[str], moments: Moments, held_out: Floats
) -> list[Table]:
    """Return the tables of the linear discriminant that is fitted to the classes' `moments`.

    `held_out` holds log likelihoods, events by classes, each from a discriminant that did not see that event.
    """
    fit = discriminant.linear(moments)
    return [
        _coefficients(events.classes, reference_class(target.wanted), channels, moments, fit),
        _distances(events.classes, fit),
        _cutoffs(events, target.wanted, moments, fit, held_out),
        _calls(events, target, held_out),
        _classification_functions(events.classes, channels, moments, fit),
    ]


def reference_class(wanted: Mask) -> int:
    """Return the class that coefficients set the others against: the first unwanted one."""
    return int(np.flatnonzero(~wanted)[0])


def unused_channels(channels: Sequence[str], used: Mask) -> str:
    """Return a sentence to append to a table's note, or nothing if the fit used every channel."""
    names = ", ".join(compress(channels, ~used))
    return f" Left out as constant or a combination of other channels: {names}." if names else ""


def _coefficients(
    classes: Sequence[str], reference: int, channels: Sequence[str], moments: Moments, fit: Discriminant
) -> Table:
    spread = np.sqrt(moments.pooled.diagonal())
    rows: list[Sequence[Any]] = []
    for label, name in enumerate(classes):
        if label == reference:
            continue
        slopes = fit.coefficients[label] - fit.coefficients[reference]
        rows.append([name, "Constant", fit.intercepts[label] - fit.intercepts[reference], None])
        for j in np.flatnonzero(fit.used).tolist():
            rows.append([name, channels[j], slopes[j], slopes[j] * spread[j]])
    note = (
        f"Each score is the log likelihood ratio of its class to {classes[reference]}. "
        "Coefficients apply to compensated, scaled values; standardised ones are per SD within classes."
    )
    note += unused_channels(channels, fit.used)
    columns = ["Class", "Channel", "Coefficient", "Standardised"]
    return Table("discriminant", "Discriminant coefficients", columns, rows, note=note)


def _classification_functions(
    classes: Sequence[str], channels: Sequence[str], moments: Moments, fit: Discriminant
) -> Table:
    slopes = moments.means @ fit.precision
    constants = -0.5 * (slopes * moments.means).sum(axis=1)
    rows = [["Constant", *constants]]
    rows += [[channels[j], *slopes[:, j]] for j in np.flatnonzero(fit.used).tolist()]
    note = "Add each class's log prior. The posteriors are proportional to the exponentials of these sums."
    return Table("functions", "Fisher's classification functions", ["Channel", *classes], rows, note=note)


def _distances(classes: Sequence[str], fit: Discriminant) -> Table:
    rows = []
    for first, second in combinations(range(len(classes)), 2):
        squared = fit.distances[first, second]
        rows.append([classes[first], classes[second], squared, ndtr(-math.sqrt(squared) / 2)])
    columns = ["Class", "Other class", "D²", "Error in theory"]
    note = "The error is that of each class at equal priors, if both are Gaussian with one covariance."
    return Table("distances", "Mahalanobis distances", columns, rows, {"Error in theory": percent}, note)


def _cutoffs(events: Events, wanted: Mask, moments: Moments, fit: Discriminant, held_out: Floats) -> Table:
    """Set each unwanted class against the wanted class nearest to it.

    In theory their log likelihood ratio is Gaussian, with SD D and a mean of D²/2 or −D²/2.
    """
    rows = []
    for purged in np.flatnonzero(~wanted).tolist():
        nearest = int(np.argmin(np.where(wanted, fit.distances[purged], np.inf)))
        pair = f"{events.classes[nearest]} against {events.classes[purged]}"
        distance = math.sqrt(fit.distances[nearest, purged])
        ratios = held_out[:, nearest] - held_out[:, purged]
        log_frequency = math.log(moments.counts[purged] / moments.counts[nearest])
        cutoffs = {
            "equal priors": 0.0,
            "frequency priors": log_frequency,
            "frequency priors, 10:1 cost": log_frequency + math.log(10),
        }
        for leak in LISTED_LEAKS:
            cutoffs[f"{percent(leak)} leak"] = -distance * ndtri(leak) - distance**2 / 2
        for reason, cutoff in sorted(cutoffs.items(), key=lambda item: item[1]):
            row = [pair, reason, cutoff, expit(cutoff)]
            for label, sign in ((nearest, 1), (purged, -1)):
                kept = ratios[events.labels == label] > cutoff
                row.append(ndtr(sign * distance / 2 - cutoff / distance) if distance else None)
                row.append(kept.mean() if len(kept) else None)
            leaked = ratios[events.labels == purged] > cutoff
            rows.append([*row, f"{leaked.sum():,} of {len(leaked):,}"])
    shares = ["Posterior", "Yield in theory", "Yield observed", "Leak in theory", "Leak observed"]
    note = (
        "Theory takes the classes to be Gaussian with one covariance; trust the rates observed on held-out "
        "cells. The posterior is that of the wanted class at the cutoff, with equal priors."
    )
    columns = ["Classes", "Set for", "Cutoff", *shares, "Leaked cells"]
    formats = dict.fromkeys(shares, percent)
    return Table("cutoffs", "Discriminant error rates by cutoff", columns, rows, formats, note)


def _calls(events: Events, target: Target, held_out: Floats) -> Table:
    count = len(events.classes)
    priors = np.full(count, 1 / count) if target.priors is None else target.priors / target.priors.sum()
    posteriors = softmax(held_out + np.log(priors), axis=1)
    called = (posteriors @ target.cost_matrix.T).argmin(axis=1)
    rows = []
    for label, name in enumerate(events.classes):
        members = events.labels == label
        mean_posterior = posteriors[members, label].mean() if members.any() else None
        calls = np.bincount(called[members], minlength=count).tolist()
        rows.append([name, priors[label], *calls, mean_posterior])
    columns = ["True class", "Prior", *(f"Called {name}" for name in events.classes), "Mean posterior"]
    note = "Each cell goes to the class of least expected cost. The mean posterior is that of the true class."
    formats = {"Prior": percent, "Mean posterior": percent}
    return Table("calls", "Discriminant calls on held-out cells", columns, rows, formats, note)
