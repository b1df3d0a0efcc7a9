"""Classifiers of whole patients. Each function mirrors the command of its name."""

from typing import TYPE_CHECKING

from cytorule.lazy import on_first_use

if TYPE_CHECKING:
    from cytorule.patients.commands.calibrate.result import PatientCalibration as PatientCalibration
    from cytorule.patients.commands.calibrate.run import calibrate as calibrate
    from cytorule.patients.commands.features import Features as Features
    from cytorule.patients.commands.features import features as features
    from cytorule.patients.commands.fit.result import PatientFit as PatientFit
    from cytorule.patients.commands.fit.run import fit as fit
    from cytorule.patients.commands.predict.result import Prediction as Prediction
    from cytorule.patients.commands.predict.run import predict as predict
    from cytorule.patients.commands.sheet import sheet as sheet
    from cytorule.patients.commands.study.run import study as study
    from cytorule.patients.model import PatientModel as PatientModel

_HOMES = {
    "Features": "commands.features",
    "PatientCalibration": "commands.calibrate.result",
    "PatientFit": "commands.fit.result",
    "PatientModel": "model",
    "Prediction": "commands.predict.result",
    "calibrate": "commands.calibrate.run",
    "features": "commands.features",
    "fit": "commands.fit.run",
    "predict": "commands.predict.run",
    "sheet": "commands.sheet",
    "study": "commands.study.run",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
