"""The tables of `patients fit` that say what the classifier relies on."""

import numpy as np

from cytorule.patients.model import PatientModel
from cytorule.patients.rules import LassoRule
from cytorule.patients.validation.panel import Panel
from cytorule.result import Table


def markers(panel: Panel, *, sparse: bool) -> Table:
    """Return each marker's weight. A `sparse` rule also shows how often the folds selected it."""
    shares = {"Weight": panel.importance, "In the folds' small panels": panel.survived}
    if sparse:
        shares["Selected by the folds"] = panel.selected
    names = panel.names
    rows = []
    for index in np.argsort(-panel.importance, kind="stable"):
        in_small_panel = "yes" if panel.kept[index] else ""
        rows.append([names[index], in_small_panel, *(float(values[index]) for values in shares.values())])
    note = (
        "Weight is a marker's share of the score's spread. Markers that agree can stand in for one another."
    )
    columns = ["Marker", "In the small panel", *shares]
    return Table("markers", "Markers", columns, rows, dict.fromkeys(shares, "{:.0%}".format), note)


def coefficients(model: PatientModel) -> list[Table]:
    """Return a table of the features that a lasso selected. The default method selects none."""
    if not isinstance(model.rule, LassoRule):
        return []
    rows = [[model.features[index].name, *model.rule.weights[:, index].tolist()] for index in model.rule.used]
    scored_classes = [model.positive] if len(model.classes) == 2 else model.classes
    columns = ["Feature", *(f"Log odds of {name} per SD" for name in scored_classes)]
    return [Table("coefficients", "Selected features", columns, rows, brief=True)]
