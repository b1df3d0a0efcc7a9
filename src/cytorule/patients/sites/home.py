"""Describe the training cohort, for a new model or for one that was saved without a description."""

from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.model import PatientModel
from cytorule.patients.rules import ReferencedRule
from cytorule.patients.sites.anchors import by_group
from cytorule.patients.sites.batches import adjust_batches
from cytorule.patients.sites.fingerprints import Fingerprints
from cytorule.patients.sites.saved import Adjustment, Home, Site
from cytorule.preprocessing.scales import Corrected
from cytorule.qc.channel_health import LEVELS
from cytorule.qc.drift import POOLED_WEIGHT, Envelope

LEAST_SPREAD = 0.05  # of a feature's SD over all samples, for one that never varied within a class
LEAST_LEVEL_SPREAD = 0.2  # of the envelope's, for a level that never varied, as in a channel that is mostly 0
# A model of format 1 does not say how many subjects it had. At least these few are assumed, so that a chance
# difference is not taken for a shift. The range of so many normal values is about three SDs.
ASSUMED_SUBJECTS = 10
SDS_IN_RANGE = 3.0


def describe_home(
    data: Measurements,
    values: Floats,
    used: Sequence[int],
    labels: Labels,
    envelope: Envelope,
    batches: Mapping[str, Adjustment],
    anchor_rows: Ints | None,
) -> Home:
    """`values` are the training samples' features as the rule saw them, and it depends on those that are `used`.

    They have been adjusted as `batches` says, by the controls at `anchor_rows`.
    """
    spreads = _class_spreads(values, labels, LEAST_SPREAD * values.std(axis=0))
    levels, level_spreads = (data.site_levels() if data.tubes else values[:, used]), spreads[:, used]
    sites = {}
    if batches:
        assert data.roster.batches and anchor_rows is not None
        if data.tubes:
            levels, moves = adjust_batches(levels, data.roster.batches, labels, anchor_rows)
        else:
            moves = {name: Adjustment(own.gain[used], own.offset[used]) for name, own in batches.items()}
        for name, of_features in batches.items():
            anchors = {labels.subject_of[row] for row in anchor_rows if data.roster.batches[row] == name}
            sites[name] = Site(len(anchors), of_features, moves[name])
    if data.tubes:
        least = LEAST_LEVEL_SPREAD * envelope.spreads.min(axis=0).reshape(-1, len(LEVELS))
        with_bright = np.column_stack([least, least[:, -1]])
        level_spreads = _class_spreads(levels, labels, with_bright.ravel())
    return Home(
        subjects=labels.subject_counts().astype(np.float64),
        means=by_group(values, labels.class_of),
        spreads=spreads,
        level_means=by_group(levels, labels.class_of),
        level_spreads=level_spreads,
        fingerprints=tuple(map(Fingerprints.of, uncorrected_levels(data) if data.tubes else [data.values])),
        batches=sites,
    )


def _class_spreads(values: Floats, labels: Labels, least: Floats) -> Floats:
    """Return classes by values: the SDs, drawn together on a log scale.

    Cases can vary a hundred times as much as controls. Pooling the variances would lend the controls that
    spread, and a shift of several of their own SDs would then pass for chance.
    """
    classes = [values[labels.class_of == index] for index in range(len(labels.classes))]
    freedom = np.array([len(own) - 1 for own in classes])
    variances = np.array([own.var(axis=0) * len(own) / max(len(own) - 1, 1) for own in classes])
    logs = np.log(np.maximum(variances, np.maximum(least, 1e-12) ** 2))
    pooled = freedom @ logs / max(freedom.sum(), 1)
    return np.asarray(
        np.exp((freedom[:, None] * logs + POOLED_WEIGHT * pooled) / (freedom[:, None] + POOLED_WEIGHT) / 2)
    )


def uncorrected_levels(data: Measurements) -> list[Floats]:
    """Return for each tube its samples by channels' levels, as they are without any calibration of the scales."""
    scales = [scale for tube in data.tubes for scale in tube.preprocessing.scales]
    levels = data.channel_levels().reshape(-1, len(scales), len(LEVELS))
    for channel, scale in enumerate(scales):
        if isinstance(scale, Corrected):
            levels[:, channel] = scale.to_base(levels[:, channel].ravel()).reshape(-1, len(LEVELS))
    ends = np.cumsum([len(tube.markers) for tube in data.tubes])
    return [part.reshape(len(levels), -1) for part in np.split(levels, ends[:-1], axis=1)]


def levels_per_channel(model: PatientModel) -> int:
    """Return how many levels describe each channel at home. Format 1 has none for the bright cells."""
    return model.level_count // sum(len(tube.markers) for tube in model.tubes)


def described_levels(model: PatientModel, data: Measurements) -> Floats:
    """Return new samples by the levels that the model's home describes."""
    return data.site_levels() if levels_per_channel(model) > len(LEVELS) else data.channel_levels()


def is_in_envelope(model: PatientModel) -> Mask:
    """Return which of the home's levels the envelope describes too."""
    if not model.tubes:
        return np.ones(model.level_count, bool)
    return np.arange(model.level_count) % levels_per_channel(model) < len(LEVELS)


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
    return Home(subjects, median, spreads, model.envelope.centres, model.envelope.spreads)
