"""`patients predict`: a call for each new sample, with its reasons, or the cause for withholding it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort, FeatureTable, Roster
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.models.document import given_model
from cytorule.patients import rules
from cytorule.patients.commands.predict.adjusting import UNKNOWN_BATCH, depends_on_batch
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.cohort import Group, cohort_findings, judge_cohort, mix_findings
from cytorule.patients.commands.predict.learnt_from import learnt_from, learnt_from_findings
from cytorule.patients.commands.predict.reasons import Reasons
from cytorule.patients.commands.predict.result import Call, Prediction
from cytorule.patients.commands.predict.samples import check_samples, read_samples
from cytorule.patients.commands.predict.subjects import subject_calls
from cytorule.patients.commands.predict.validation import Validation
from cytorule.patients.measurements.measure import inputs_of
from cytorule.patients.model import PatientModel
from cytorule.result import Provenance

LEARNT_FROM = Finding("training_sample", "note", "the model has learnt from this sample")


def predict(
    model: PatientModel | str | os.PathLike[str],
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    client: Any = None,
) -> Prediction:
    """Return a call for each sample, with its probability and reasons.

    A sample that cannot be trusted gets no call and no probability, and its `flags` say why. Nor does one
    whose call a shift of the whole cohort could explain. With labels, the result is an external validation.

    Parameters
    ----------
    model
        The `model` of a fit, one from `cytorule.load`, or the path of a model file.
    source
        A sample sheet or a feature table, whichever the model was fitted to, as a path or a data frame. It
        needs no labels.
    columns
        The headings of the sheet's columns, as for `fit`.
    client
        A Dask client, whose workers see the files under the same paths.
    """
    model, model_files = given_model(model, PatientModel)
    cohort = read_samples(model, source, columns)
    roster, checked = cohort.roster, check_samples(model, cohort, client)
    groups, seen = judge_cohort(model, roster, checked), learnt_from(model, checked)
    scores = rules.scores(model.rule, checked.values)
    calls = _calls(model, _with_findings(model, roster, checked, groups, seen), checked, scores)
    called = {row: own for row, own in zip(checked.rows, scores, strict=True) if calls[row].call}
    subjects = subject_calls(model, roster, called)
    notes = [*cohort_findings(model, groups, checked), *learnt_from_findings(model, roster, checked, seen)]
    is_stopped = any(group.shift.is_harmful for group in groups)
    if not is_stopped:
        notes += mix_findings(model, [each.call for each in subjects if each.call and not each.label])
    return Prediction(
        model=model,
        calls=tuple(calls),
        labels=roster.labels,
        subjects=tuple(subjects),
        groups=tuple(groups),
        validation=Validation.of(
            model, subjects, {roster.subjects[row] for row in seen}, is_fair=not is_stopped
        ),
        notes=(*notes, *checked.places.notes, *checked.notes, *_sheet_notes(cohort)),
        provenance=Provenance({}, (*model_files, *inputs_of(cohort))),
    )


def _sheet_notes(cohort: Cohort | FeatureTable) -> list[Finding]:
    """Return how the sheet was understood, and how to name its labels if an unused column could hold them."""
    notes = list(cohort.notes)
    if not any(cohort.roster.labels) and any(note.code == "unused_columns" for note in notes):
        message = (
            "No labels were read, so the calls were not validated. If a column holds them under another heading, "
            f"give {option('columns', {'label': 'HEADING'})}."
        )
        notes.append(Finding("no_labels", "note", message, parameter="columns"))
    return notes


def _with_findings(
    model: PatientModel, roster: Roster, checked: CheckedSamples, groups: Sequence[Group], seen: Sequence[int]
) -> list[Call]:
    """Return each sample with no call yet, but with its own findings and those that come from its cohort."""
    findings = [list(own) for own in checked.findings]
    # A sample may be in several groups, and is flagged once.
    doubts = {row: doubt for group in groups for row, doubt in group.doubts().items()}
    for row, doubt in doubts.items():
        findings[row].append(doubt)
    for place in depends_on_batch(model, checked.places, checked.values):
        findings[checked.rows[place]].append(UNKNOWN_BATCH)
    for row in seen:
        findings[row].append(LEARNT_FROM)
    return [
        Call(sample, findings=tuple(finding.changed(sample=sample) for finding in own))
        for sample, own in zip(roster.samples, findings, strict=True)
    ]


def _calls(model: PatientModel, calls: list[Call], checked: CheckedSamples, scores: Floats) -> list[Call]:
    """Fill in the call of each sample, unless one of its findings is an error."""
    probabilities, chosen = model.decision.probabilities(scores), model.decision.calls(scores)
    readings, sites = checked.readings or [()] * len(checked.rows), checked.places.sites
    distinct = {id(site): site for site in sites}  # a site holds arrays, so it cannot be a key
    by_site = {key: Reasons(model, site) for key, site in distinct.items()}
    for row, label, shares, values, own, site in zip(
        checked.rows, chosen, probabilities, checked.values, readings, sites, strict=True
    ):
        if not calls[row].causes:
            reasons = by_site[id(site)]
            by_class = dict(zip(model.classes, shares.tolist(), strict=True))
            # Shares are shown as they were counted, without any adjustment for the site.
            counted = np.concatenate([reading.summary.values for reading in own]) if own else values
            calls[row] = replace(
                calls[row],
                call=model.classes[label],
                probabilities=by_class,
                reasons=reasons.of(values, label, own),
                populations=tuple(reasons.shares(counted, own)),
                has_positive=model.has_positive,
            )
    return calls
