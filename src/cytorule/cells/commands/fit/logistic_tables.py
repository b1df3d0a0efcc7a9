"""The tables of logistic regression in Hokanson, Rosenblatt and Leary (1999)."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import chdtrc, expit

from cytorule.arrays import Floats, Mask
from cytorule.cells.commands.fit.discriminant_tables import reference_class, unused_channels
from cytorule.labelled.events import Events
from cytorule.numerics import roc
from cytorule.numerics.logistic.regression import Inference, infer
from cytorule.result import Table
from cytorule.wording import percent

SAS_BIN = 0.002  # before 9.4M3, SAS counted probabilities within a bin of this width as tied


def logistic_tables(events: Events, wanted: Mask, channels: Sequence[str], held_out: Floats) -> list[Table]:
    """Return the tables of a logistic regression that is fitted to `events`.

    `held_out` holds each event's score from a regression that did not see it.
    """
    # The regression sets every class against its first, so the reference class is moved to the front.
    reference = reference_class(wanted)
    order = [reference, *(label for label in range(len(wanted)) if label != reference)]
    inference = infer(events.values, np.argsort(order)[events.labels])
    logs = events.values @ inference.fit.coefficients.T + inference.fit.intercepts
    log_wanted = np.logaddexp.reduce(logs[:, wanted[order]], axis=1)
    log_unwanted = np.logaddexp.reduce(logs[:, ~wanted[order]], axis=1)
    classes = [events.classes[label] for label in order]
    return [
        _estimates(classes, channels, inference, events.values.std(axis=0, ddof=1)),
        _model_fit(inference, len(events)),
        _association(held_out, log_wanted - log_unwanted, wanted[events.labels]),
    ]


def _p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _estimates(
    classes: Sequence[str], channels: Sequence[str], inference: Inference, spread: Floats
) -> Table:
    """`classes` are in the regression's order, the reference first. `spread` is each channel's SD."""
    fit = inference.fit
    reference, *others = classes
    terms = ["Intercept", *compress(channels, fit.used)]
    rows = []
    for row, name in enumerate(others):
        per_sd = [None, *(fit.coefficients[row + 1] * spread)[fit.used]]
        for j, term in enumerate(terms):
            estimate, error = inference.estimates[row, j], inference.standard_errors[row, j]
            lower = None if inference.lower is None else inference.lower[row, j]
            upper = None if inference.upper is None else inference.upper[row, j]
            wald = p = None
            if not fit.separated:  # Wald's test misleads when the classes are separated
                wald = (estimate / error) ** 2
                p = chdtrc(1, wald)
            rows.append([name, term, estimate, error, lower, upper, wald, p, per_sd[j]])
    note = f"Log odds of the event against {reference}, at the frequencies of the cells fitted. "
    note += _kind_of_limits(inference) + unused_channels(channels, fit.used)
    columns = ["Event", "Term", "Estimate", "SE", "Lower 95%", "Upper 95%", "Wald χ²", "p", "Per SD"]
    return Table("logistic", "Logistic regression", columns, rows, {"p": _p_value}, note)


def _kind_of_limits(inference: Inference) -> str:
    if not inference.fit.separated:
        return "The limits are Wald's."
    firth = "The classes are separated, so ordinary estimates would be infinite: these are Firth's."
    if inference.lower is None:
        return f"{firth} Limits are given for small data only."
    return f"{firth} The limits are profile limits."


def _model_fit(inference: Inference, cells: int) -> Table:
    """Return the likelihood ratio test against a model with no channels."""
    statistic = max(0.0, inference.null_deviance - inference.deviance)
    freedom = inference.estimates[:, 1:].size  # every estimate but the intercepts
    deviances = ["−2 log L, intercept only", "−2 log L, fitted", "χ²"]
    columns = ["Cells", *deviances, "df", "p"]
    row = [cells, inference.null_deviance, inference.deviance, statistic, freedom, chdtrc(freedom, statistic)]
    formats = {**dict.fromkeys(deviances, "{:,.3f}".format), "p": _p_value}
    return Table("logistic_fit", "Fit of the logistic regression", columns, [row], formats)


def _association(held_out: Floats, fitted: Floats, wanted: Mask) -> Table:
    """Return SAS's measures of association. Each argument has an entry for each event."""
    kinds_of_score = {
        "held out": held_out,
        "fitted": fitted,
        "binned as in older SAS": np.floor(expit(fitted) / SAS_BIN),
    }
    rows = []
    for name, scores in kinds_of_score.items():
        pairs, area = roc.pairs(scores, wanted), roc.delong(scores, wanted)
        shares = [count / pairs.total for count in (pairs.concordant, pairs.discordant, pairs.tied)]
        excess, untied = pairs.concordant - pairs.discordant, pairs.total - pairs.tied
        somers_d = excess / pairs.total
        gamma = excess / untied if untied else None
        tau_a = excess / math.comb(len(scores), 2)
        limits = [area.lower, area.upper] if name == "held out" else [None, None]
        rows.append([name, pairs.total, *shares, somers_d, gamma, tau_a, area.auc, *limits])
    kinds = ["Concordant", "Discordant", "Tied"]
    columns = ["Cells", "Pairs", *kinds, "Somers' D", "Gamma", "Tau-a", "AUC", "Lower 95%", "Upper 95%"]
    note = "Pairs of a wanted and an unwanted cell. Only the held-out row measures performance."
    return Table("pairs", "Logistic scores in pairs", columns, rows, dict.fromkeys(kinds, percent), note)
