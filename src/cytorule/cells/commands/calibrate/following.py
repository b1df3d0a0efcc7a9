"""Moving a rule and its parent gate to the gains and staining of an unlabelled sample."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Values
from cytorule.cells.baseline import Baseline, columns_of
from cytorule.cells.commands.calibrate.gates import Drift, moved_parent
from cytorule.cells.commands.calibrate.scales import todays_scale
from cytorule.cells.decision import Decision
from cytorule.cells.model import Calibration, CellModel
from cytorule.data.channels import match
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.numerics.alignment import Alignment, align, describe
from cytorule.preprocessing.scales import plain
from cytorule.qc.channel_health import CHECKED_EVENTS, Health
from cytorule.qc.instrument_settings import with_settings_of

# With fewer events, chance alone moves a channel by about as much as `scales.NEAR_ENOUGH`.
FEWEST_EVENTS = 200


@dataclass(frozen=True)
class Followed:
    """How a sample differs from the training cells."""

    baseline: Baseline  # in the channels that the sample has
    drifts: list[Drift]  # of each of those
    read: list[int]  # those among them that the rule or its parent gate reads
    alignment: Alignment
    events: int  # that steered it


def follow(model: CellModel, sample: Sample, raw: Values, seed: int) -> tuple[CellModel, Followed]:
    """Return the model as moved to these raw events of a sample, without any guarantee, and what was found.

    It always starts from the model as it was fitted, so that corrections do not pile up from day to day.
    """
    baseline = _usable_baseline(model, sample)
    steps = baseline.preprocessing
    binding = steps.bind(sample)
    values = binding.scaled(raw)
    finite = np.isfinite(values).all(axis=1)
    if finite.sum() < FEWEST_EVENTS:
        raise CytoruleError(
            f"{sample.name} has {finite.sum():,} usable events, and moving a rule takes at least {FEWEST_EVENTS}. "
            "Record more.",
            code="too_few_events",
            parameter="sample",
            sample=sample.name,
        )
    description = describe(
        baseline.values, baseline.labels, scales=steps.scales, shares=baseline.shares, seed=seed
    )
    alignment = align(description, values[finite])
    drifts = _drifts(baseline, alignment)
    by_column = dict(zip(binding.columns, drifts, strict=True))

    earlier = model.calibration or Calibration()
    drawn, parent = earlier.parent or model.parent, None
    own = model.preprocessing.columns(sample)
    read = set(own)
    if drawn is not None:
        moved = {column: drift for column, drift in by_column.items() if drift.today != drift.training}
        columns = columns_of(drawn, sample)
        read |= set(columns.values())
        parent = moved_parent(drawn, {signal: moved[j] for signal, j in columns.items() if j in moved})
    scales = tuple(by_column[column].today for column in own)
    model = replace(
        model,
        decision=Decision(model.cutoff),
        preprocessing=replace(with_settings_of(sample, model.preprocessing), scales=scales),
        parent=parent,
        calibration=Calibration(
            sample.name,
            target=earlier.target or model.guarantee,
            parent=drawn,
            overlapping=earlier.overlapping,
        ),
    )
    _refuse_dead_channels(model, sample, raw[finite])
    places = [j for j, column in enumerate(binding.columns) if column in read]
    return model, Followed(baseline, drifts, places, alignment, int(finite.sum()))


def _usable_baseline(model: CellModel, sample: Sample) -> Baseline:
    """Return the baseline in the channels that the sample has. A rule of gates need not read them all."""
    if model.baseline is None:
        raise CytoruleError(
            "This model was saved without any training cells, so there is nothing to align the sample with. Run "
            f"{command('cells fit')} again on the same files, or set today's cutoff with {option('classes')} and "
            "a control tube.",
            code="no_baseline",
            parameter="sample",
        )
    needed = model.preprocessing.columns(sample)
    found = {}
    for j, channel in enumerate(model.baseline.preprocessing.channels):
        try:
            found[match(sample, channel)] = j
        except CytoruleError:
            continue  # the rule's own channels were found above, and the parent gate refuses for itself
    if not set(needed) <= set(found):
        message = "The model's training cells lack a channel of its rule. Fit the model again."
        raise CytoruleError(message, code="invalid_model", parameter="model")
    return model.baseline.take(sorted(found.values()))


def _drifts(baseline: Baseline, alignment: Alignment) -> list[Drift]:
    correction = alignment.correction
    classes: list[Floats] = [
        baseline.values[baseline.labels == label] for label in np.unique(baseline.labels)
    ]
    return [
        Drift(scale, todays_scale(plain(scale), today, training, [values[:, j] for values in classes]))
        for j, (scale, today, training) in enumerate(
            zip(baseline.preprocessing.scales, correction.today, correction.training, strict=True)
        )
    ]


def _refuse_dead_channels(model: CellModel, sample: Sample, raw: Values) -> None:
    """A channel without a signal would have its noise stretched until it looked like the training cells."""
    if model.parent is not None:
        inside = model.parent.bind(sample)(raw)
        raw = raw[inside] if inside.sum() >= FEWEST_EVENTS else raw
    raw = raw[:: 1 + len(raw) // CHECKED_EVENTS]
    binding, limits = model.preprocessing.bind(sample), model.reference.health_limits()
    health = Health.of(raw[:, binding.columns], binding.scaled(raw))
    (faults,) = limits.faults([health], model.preprocessing.scales)
    for fault in faults:
        if fault.sign != "ceiling" and limits.can_judge(health.events)[fault.channel]:
            marker = model.preprocessing.names[fault.channel]
            raise CytoruleError(
                f"In {sample.name}, {fault.describe(marker)}. No calibration can bring back a signal that was not "
                "recorded. Check the detector and the stain, and record the sample again.",
                code=fault.code,
                parameter="sample",
                sample=sample.name,
                channel=marker,
            )
