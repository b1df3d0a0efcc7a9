"""Describe the training cohort, for a new model or for one that was saved without a description."""

from collections.abc import Mapping

import numpy as np

from cytorule.arrays import Floats
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.model import PatientModel
from cytorule.patients.rules import ReferencedRule
from cytorule.patients.sites import fingerprints
from cytorule.patients.sites.saved import Adjustment, Home
from cytorule.qc.drift import Envelope, fit_envelope

LEAST_SPREAD = 0.05  # of a feature's SD over all samples, for one that never varied within a class
LEAST_LEVEL_SPREAD = 0.2  # of the envelope's, for a level that never varied, as in a channel that is mostly 0
# A model of format 1 does not say how many subjects it had. At least these few are assumed, so that
# a chance difference is not
# taken for a shift. The range of so many normal values is about three SDs.
ASSUMED_SUBJECTS = 10
SDS_IN_RANGE = 3.0


def describe_home(
    data: Measurements, values: Floats, labels: Labels, envelope: Envelope, batches: Mapping[str, Adjustment]
) -> Home:
    """`values` are the training samples' features, as the rule saw them."""
    classes = fit_envelope(values, labels.class_of, LEAST_SPREAD * values.std(axis=0))
    level_spreads = envelope.spreads
    if data.tubes:
        least = LEAST_LEVEL_SPREAD * envelope.spreads.min(axis=0)
        level_spreads = fit_envelope(data.channel_levels(), labels.class_of, least).spreads
        digests = [fingerprints.of_files(readings) for readings in data.readings]
    else:
        digests = [[fingerprints.of_row(row)] for row in data.values]
    subjects = labels.subject_counts().astype(np.float64)
    return Home(
        subjects, classes.centres, classes.spreads, level_spreads, fingerprints.pooled(digests), dict(batches)
    )


def home_of(model: PatientModel) -> Home:
    """Return the model's own description or, for format 1, a rough one from its medians and ranges."""
    if model.home is not None:
        return model.home
    lowest, median, highest = model.ranges.transpose(1, 0, 2)
    least = np.maximum(LEAST_SPREAD * (highest.max(axis=0) - lowest.min(axis=0)), 1e-12)
    spreads = np.maximum(highest - lowest, least) / SDS_IN_RANGE
    # The default rule's basis has a row for each control, unless there were fewer features than that.
    largest = len(model.rule.basis) if isinstance(model.rule, ReferencedRule) else 0
    subjects = np.maximum(largest * model.decision.shares / model.decision.shares.max(), ASSUMED_SUBJECTS)
    return Home(subjects, median, spreads, model.envelope.spreads)
