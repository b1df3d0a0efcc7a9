"""`patients predict`: a call for each new sample, with its reasons, or the cause for withholding it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cytorule.data.cohort import Cohort
from cytorule.io.models.document import given_model
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients import rules
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.from_files import check_files
from cytorule.patients.commands.predict.from_table import check_table
from cytorule.patients.commands.predict.reasons import Reasons
from cytorule.patients.commands.predict.result import Call, Prediction
from cytorule.patients.explanation.new_samples import population_shares
from cytorule.patients.measurements.measure import inputs_of
from cytorule.patients.model import PatientModel
from cytorule.result import Provenance


def predict(
    model: PatientModel | str | os.PathLike[str],
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    client: Any = None,
) -> Prediction:
    """Return a call for each sample, with its probability and reasons.

    A sample that cannot be trusted gets no call and no probability, and its `flags` say why.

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
    needed = [] if model.tubes else [feature.name for feature in model.features]
    choices = ColumnChoices(columns=columns, markers=needed)
    cohort = read_cohort(source, labelled=False, choices=choices)
    checked = check_files(model, cohort, client) if isinstance(cohort, Cohort) else check_table(model, cohort)
    calls = _calls(model, cohort.roster.samples, checked)
    provenance = Provenance({}, (*model_files, *inputs_of(cohort)))
    return Prediction(model, tuple(calls), cohort.roster.labels, checked.notes, provenance)


def _calls(model: PatientModel, samples: Sequence[str], checked: CheckedSamples) -> list[Call]:
    """Return each sample's findings, with a call unless one of them is an error."""
    calls = [
        Call(sample, findings=tuple(finding.changed(sample=sample) for finding in findings))
        for sample, findings in zip(samples, checked.findings, strict=True)
    ]
    if not checked.rows:
        return calls
    scores = rules.scores(model.rule, checked.values)
    probabilities, chosen = model.decision.probabilities(scores), model.decision.calls(scores)
    reasons, readings = Reasons(model), checked.readings or [()] * len(checked.rows)
    for row, label, shares, values, own in zip(
        checked.rows, chosen, probabilities, checked.values, readings, strict=True
    ):
        if not calls[row].causes:
            by_class = dict(zip(model.classes, shares.tolist(), strict=True))
            calls[row] = replace(
                calls[row],
                call=model.classes[label],
                probabilities=by_class,
                reasons=reasons.of(values, label, own),
                populations=tuple(population_shares(model, values, own)),
                has_positive=model.has_positive,
            )
    return calls
