"""scikit-learn classes over plain arrays, which take the values as given."""

from cytorule.estimators.cells import CellClassifier
from cytorule.estimators.patients import PatientClassifier
from cytorule.estimators.populations import PopulationClassifier

__all__ = ["CellClassifier", "PatientClassifier", "PopulationClassifier"]
