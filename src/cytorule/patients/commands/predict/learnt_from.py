"""Which new samples the model has already learnt from, and what it cannot tell about the others."""

from cytorule.data.cohort import Roster
from cytorule.face import command
from cytorule.findings import Finding
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.fingerprints import known
from cytorule.wording import counted, listing


def learnt_from(model: PatientModel, checked: CheckedSamples) -> list[int]:
    """Return the rows with a file, or a row of values, that the model was trained or calibrated on."""
    places = [known(part.fingerprints, checked.identifying) for part in (model.home, model.site) if part]
    return [row for place, row in enumerate(checked.rows) if any(place in own for own in places)]


def learnt_from_findings(
    model: PatientModel, roster: Roster, checked: CheckedSamples, rows: list[int]
) -> list[Finding]:
    found = []
    if rows:
        message = (
            f"The model was {'trained or calibrated' if model.site else 'trained'} on {counted(len(rows), 'sample')} "
            f"of these ({listing((roster.samples[row] for row in rows), 4)}), or on others that read all but the "
            "same. Their calls say nothing about its accuracy, and no figure counts their subjects."
        )
        if len(rows) < len(checked.rows):
            message += " Coarse rounding or a new export can hide further such samples, so check the others."
        found.append(Finding("training_sample", "warning", message))
    if model.home is None:
        message = (
            "This model is of an earlier format. It cannot recognise its own training samples, which would flatter "
            f"any figure, and it knows its training cohort only roughly. Run {command('patients fit')} again for both."
        )
        found.append(Finding("earlier_format", "note", message))
    elif checked.rows and not checked.identifying and any(roster.labels):
        message = (
            "Training samples would flatter the figures, and can be recognised only in a table that has all the "
            "training table's features. Add those columns, or make sure that there are none."
        )
        found.append(Finding("training_samples_unknown", "note", message))
    elif any(roster.labels) and not any(part.tolerance for part in model.home.fingerprints):
        message = (
            "Training samples would flatter the figures, and this model cannot recognise them, since different "
            "samples had equal values. Make sure that there are none."
        )
        found.append(Finding("training_samples_unknown", "note", message))
    return found
