"""Put together the model that is saved: the classifier, and what explains and checks its later calls."""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.findings import Finding
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.learnt_features import LearntFeatures
from cytorule.patients.methods.training import Fold, Trainer
from cytorule.patients.model import PatientModel, SavedWarning, required_features
from cytorule.patients.rules import Rule
from cytorule.patients.sites.home import describe_home
from cytorule.qc.channel_health import LEVELS
from cytorule.qc.drift import Brightness, Envelope, brightness, envelope

# The limits for flags are set by leaving out each subject in turn, or this many groups of them in a large study.
LIMIT_FOLDS = 40
# A value that never varied within a class may still vary a little in a new sample, which should not flag it.
# So its SD is taken as at least:
LEAST_FEATURE_SPREAD = 0.05  # for a table's feature, this share of its SD over all samples
LEAST_LEVEL_SPREAD = 0.2  # for a channel's level, this share of the SD of the cells in a typical file


def build_model(
    trainer: Trainer, features: LearntFeatures, final: Fold, warnings: Sequence[Finding]
) -> PatientModel:
    """Return the model, given the features and the fold that were learnt from all samples."""
    data, labels, values = trainer.data, trainer.labels, features.values
    by_class = [values[labels.class_of == index] for index in range(len(labels.classes))]
    used = required_features(final.rule)
    training_envelope, training_brightness = _describe_training(data, labels, values[:, used])
    return PatientModel(
        method=trainer.method.name,
        classes=labels.classes,
        kinds=data.kinds,
        tubes=features.saved_tubes(data),
        features=data.all_features,
        rule=final.rule,
        decision=final.decision,
        ranges=np.array([np.quantile(members, [0, 0.5, 1], axis=0) for members in by_class]),
        neutral=_neutral_contributions(final.rule, values, labels),
        envelope=training_envelope,
        brightness=training_brightness,
        warnings=tuple(SavedWarning(warning.code, warning.message, warning.channel) for warning in warnings),
        home=describe_home(
            data, values, used, labels, training_envelope, features.batches, features.anchor_rows
        ),
    )


def _neutral_contributions(rule: Rule, values: Floats, labels: Labels) -> Floats:
    """Return scored classes by features: half-way between the class's mean contribution and the rest's."""
    contributions = rule.contributions(values)
    neutral = []
    for row, target in enumerate(labels.targets()):
        neutral.append(
            (contributions[target, row].mean(axis=0) + contributions[~target, row].mean(axis=0)) / 2
        )
    return np.array(neutral)


def _describe_training(
    data: Measurements, labels: Labels, used_values: Floats
) -> tuple[Envelope, Brightness | None]:
    """Return what a new sample is compared with: the channels of a sheet, or the used features of a table."""
    folds = labels.folds(LIMIT_FOLDS, np.random.default_rng(0))
    if not data.tubes:
        least_spread = LEAST_FEATURE_SPREAD * used_values.std(axis=0)
        return envelope(used_values, labels.class_of, folds, least_spread), None
    cell_sds = [np.hstack([reading.summary.spread for reading in row]) for row in data.readings]
    least_spread = np.repeat(LEAST_LEVEL_SPREAD * np.median(cell_sds, axis=0), len(LEVELS))
    return (
        envelope(data.channel_levels(), labels.class_of, folds, least_spread),
        brightness(data.channel_quantiles(), labels.class_of, folds),
    )
