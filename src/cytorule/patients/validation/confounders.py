"""The covariates that a cohort's sheet and files record, put to the test of `qc.confounders`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import FILE_DATE, FILE_INSTRUMENT
from cytorule.data.roles import role_of
from cytorule.io.tables.values import numbers
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.measurements.measure import Measurements
from cytorule.qc.confounders import SHUFFLES, Confounder, Covariate, categorical, measure_confounding, ranked

# The ways in which instruments and spreadsheets write a date, once its punctuation has become spaces.
DATE_FORMATS = (
    "%d %b %Y",
    "%d %b %y",
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %m %y",
    "%m %d %y",
    "%b %d %Y",
)
TIME_OF_DAY = re.compile(r"[ T]\d+:\d\d.*")


def confounders(
    data: Measurements, labels: Labels, seed: int, *, within_batches: bool = False
) -> list[Confounder]:
    """Return how well each covariate predicts the label by itself. Labels are shuffled by subject.

    If they are shuffled `within_batches`, a covariate is significant only for what it adds to the batch.
    """
    labels = replace(labels, given_design=labels.design.without_covariates() if within_batches else None)
    covariates = [covariate for covariate in _covariates(data) if covariate is not None]
    if not covariates:
        return []
    rng = np.random.default_rng(seed)
    shuffled = np.array([labels.shuffled(rng).class_of for _ in range(SHUFFLES)])
    return measure_confounding(covariates, labels.class_of, shuffled)


def _covariates(data: Measurements) -> Iterator[Covariate | None]:
    """Yield each covariate, or None for one that does not vary."""
    recorded = dict(data.roster.technical_covariates)
    yield from _groups_and_order("batch", "order of batches", data.roster.batches or ())
    yield from _groups_and_order("instrument", "order of instruments", recorded.pop(FILE_INSTRUMENT, ()))
    yield from _groups_and_order("date", "order of dates", recorded.pop(FILE_DATE, ()))
    yield ranked("number of missing values", np.isnan(data.values).sum(axis=1).astype(np.float64))
    for index, tube in enumerate(data.tubes):
        events = np.array([readings[index].summary.events for readings in data.readings], dtype=np.float64)
        yield ranked(in_tube("event count", tube.name), events)
    for heading, values in sorted(recorded.items()):
        name = f"'{heading}' column"
        if role_of(heading) == "event count":
            yield ranked(name, _amounts(values))
        else:
            yield from _groups_and_order(name, f"order in the {name}", values)


def _groups_and_order(name: str, order_name: str, values: Sequence[str]) -> Iterator[Covariate | None]:
    """Yield the groups of equal values and, if they are dates or numbers, their order."""
    values = [TIME_OF_DAY.sub("", value) for value in values]  # samples of one day form one group
    yield categorical(name, values)
    if len(set(values)) > 2:  # the order of two groups says no more than the groups do
        yield ranked(order_name, _amounts(values))


def _amounts(values: Sequence[str]) -> Floats:
    """Return counts or day numbers, by the format that makes whole numbers of most values. The rest are NaN."""
    candidates = [numbers("", values, decimal_mark, str)[0] for decimal_mark in ".,"]
    candidates += [np.array([_day_number(value, form) for value in values]) for form in DATE_FORMATS]
    return max(candidates, key=lambda amounts: np.count_nonzero(amounts == np.floor(amounts)))


def _day_number(date: str, form: str) -> float:
    try:
        return datetime.strptime(" ".join(re.findall(r"\w+", date)), form).toordinal()
    except ValueError:
        return np.nan
