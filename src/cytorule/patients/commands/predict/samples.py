"""Read, measure and check a sheet or table for a saved model. `predict` and `calibrate` both start here."""

from collections.abc import Mapping
from typing import Any

from cytorule.data.cohort import Cohort, FeatureTable
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.from_files import check_files
from cytorule.patients.commands.predict.from_table import check_table
from cytorule.patients.model import PatientModel


def read_samples(
    model: PatientModel, source: Any, columns: Mapping[str, str] | None
) -> Cohort | FeatureTable:
    needed = [] if model.tubes else [feature.name for feature in model.features]
    return read_cohort(source, labelled=False, choices=ColumnChoices(columns=columns, markers=needed))


def check_samples(model: PatientModel, cohort: Cohort | FeatureTable, client: Any) -> CheckedSamples:
    return check_files(model, cohort, client) if isinstance(cohort, Cohort) else check_table(model, cohort)
