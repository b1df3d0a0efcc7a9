"""The `patients` commands, a file for each."""

from cytorule.cli.options import Commands, group
from cytorule.cli.patients import calibrate, features, fit, predict, sheet, study


def register(commands: Commands) -> None:
    patients = group(commands, "patients", "learn and apply classifiers of whole samples", fit.EXAMPLE)
    for module in (sheet, features, fit, predict, calibrate, study):
        module.register(patients)
