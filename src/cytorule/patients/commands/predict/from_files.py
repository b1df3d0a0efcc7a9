"""Measure and check the new samples of a sample sheet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort
from cytorule.errors import CytoruleError
from cytorule.findings import Finding, messages
from cytorule.patients.commands.predict.adjusting import Places
from cytorule.patients.commands.predict.checked import CheckedSamples, rows_without_errors
from cytorule.patients.measurements.features import in_tube, tube_key, tube_title
from cytorule.patients.measurements.files import Reading, read_files
from cytorule.patients.measurements.measure import Measurements, join_tubes
from cytorule.patients.model import PatientModel, Tube
from cytorule.patients.sites.home import described_levels, is_in_envelope, uncorrected_levels
from cytorule.preprocessing.scales import Corrected
from cytorule.qc.channel_health import LEVELS
from cytorule.wording import listing

FAULTS = ("dead_channel", "saturated_channel")


def check_files(model: PatientModel, cohort: Cohort, client: Any) -> CheckedSamples:
    """Check each file by itself, and then compare the samples whose files passed with the training samples."""
    if not model.tubes:
        raise CytoruleError(
            "The model was fitted to a feature table, so it does not know how to read events. Give it a "
            "table made as that one was, or fit to the sample sheet.",
            code="wrong_kind_of_input",
            parameter="source",
        )
    cohort, notes = with_model_tubes(cohort, model.tubes)
    readings = read_files(cohort, model.tubes, model.kinds, {}, client=client)
    findings = [_check_sample(model.tubes, own) for own in readings]
    lost = model.site.lost if model.site else ()
    findings = [
        [each for each in own if each.code not in FAULTS or each.channel not in lost] for own in findings
    ]
    rows = rows_without_errors(findings)
    if not rows:
        no_values, no_levels = np.empty((0, len(model.features))), np.empty((0, model.level_count))
        return CheckedSamples(findings, rows, no_values, no_levels, Places([]), notes=notes)
    data = join_tubes(cohort, model.tubes, model.kinds, readings, rows)
    measured = described_levels(model, data)
    places = Places.of(model, cohort.roster, rows, measured)
    levels = places.levels(measured)
    # The envelope describes the training samples as they were, whatever their batches.
    drifts = _check_drift(model, data, (levels if model.site else measured)[:, is_in_envelope(model)])
    for row, drift in zip(rows, drifts, strict=True):
        findings[row] += drift
    values = places.features(data.with_rare_features(model.tubes))
    return CheckedSamples(
        findings, rows, values, levels, places, uncorrected_levels(data), notes, data.readings
    )


def with_model_tubes(cohort: Cohort, tubes: Sequence[Tube]) -> tuple[Cohort, tuple[Finding, ...]]:
    """Give the sheet's tubes the model's names: 3, Tube3 and 'tube 3' are one, and a lone tube needs none."""
    by_key = {tube_key(tube.name): tube.name for tube in tubes}
    model_names = {name: by_key[tube_key(name)] for name in cohort.tubes if tube_key(name) in by_key}
    if len(tubes) == len(cohort.tubes) == 1 and "" in (tubes[0].name, cohort.tubes[0]):
        model_names = {cohort.tubes[0]: tubes[0].name}
    ambiguous = len(set(model_names.values())) < len(model_names)
    if ambiguous or not model_names:
        raise CytoruleError(
            f"The model's tubes are {listing(tube.name or 'one without a name' for tube in tubes)}, and the "
            f"sheet's are {listing(name or 'not named' for name in cohort.tubes)}. Name them alike in the "
            "sheet's 'tube' column.",
            code="unknown_tube",
            parameter="source",
        )
    files = {
        (sample, model_names[tube]): path
        for (sample, tube), path in cohort.files.items()
        if tube in model_names
    }
    notes = []
    if unused := [name for name in cohort.tubes if name not in model_names]:
        notes.append(Finding("unused_tube", "note", f"The model does not use tube {listing(unused)}."))
    return replace(cohort, files=files), tuple(notes)


def _check_sample(tubes: Sequence[Tube], readings: Sequence[Reading]) -> list[Finding]:
    """Return the findings of a sample's files, each as a clause that starts with its tube."""
    found = []
    for tube, reading in zip(tubes, readings, strict=True):
        start = f"{tube_title(tube.name)}: " if tube.name else ""
        for finding in _check_file(tube, reading):
            found.append(finding.changed(message=start + finding.message.removesuffix(".")))
    return found


def _check_file(tube: Tube, reading: Reading) -> list[Finding]:
    """Return a file's findings. The checks stop at the first error that makes the later ones meaningless."""
    if reading.refusal is not None:
        return [reading.refusal]
    assert tube.limits is not None  # a model refuses a tube without them
    summary = reading.summary
    found = [*reading.flags, *reading.notes]

    lost = f"{summary.not_finite:,} events have a missing or infinite value"
    if summary.not_finite > summary.events:  # most of the file is lost
        return [*found, Finding("not_finite", "error", lost)]
    if summary.not_finite:
        found.append(Finding("not_finite", "flag", f"{lost} and were left out"))

    found += tube.limits.check_events(summary.events, tube.parent.name if tube.parent else None)
    if summary.health is None or messages(found, "error"):
        return found
    (faults,) = tube.limits.faults([summary.health], tube.preprocessing.scales)
    return found + [fault.finding(tube.markers[fault.channel]).changed(severity="error") for fault in faults]


def _check_drift(model: PatientModel, data: Measurements, levels: Floats) -> list[list[Finding]]:
    """Return for each sample what the levels and the gains of its channels say against it."""
    markers = [marker for tube in model.tubes for marker in tube.markers]
    tubes = [tube.name for tube in model.tubes for _ in tube.markers]
    names = [in_tube(marker, tube) for marker, tube in zip(markers, tubes, strict=True)]

    def for_each_level(by_channel: list[str]) -> list[str]:
        return [item for item in by_channel for _ in LEVELS]

    found = model.envelope.check(
        levels, for_each_level(names), for_each_level(tubes), for_each_level(markers)
    )
    if model.brightness is not None:
        gains = model.brightness.check(_quantiles_at_home(model, data), names, markers)
        found = [own + gain for own, gain in zip(found, gains, strict=True)]
    return found


def _quantiles_at_home(model: PatientModel, data: Measurements) -> Floats:
    """Return the raw quantiles without the gains that a calibration has already allowed for."""
    quantiles = data.channel_quantiles()
    channels = [
        pair for tube in model.tubes for pair in zip(tube.markers, tube.preprocessing.scales, strict=True)
    ]
    for j, (marker, scale) in enumerate(channels):
        if model.brightness and model.site and marker in model.site.lost:
            quantiles[:, j] = np.exp(model.brightness.centres[0, j])
        elif isinstance(scale, Corrected):
            quantiles[:, j] = scale.base.inverse(scale.forward(quantiles[:, j]))
    return quantiles
