"""Calibrate each training batch on its own controls, as a new site is calibrated."""

from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.labels import Labels
from cytorule.patients.sites.anchors import Anchors, by_group
from cytorule.patients.sites.saved import Adjustment

# The mean of fewer controls is too noisy to correct by. A batch without them is left as it is: correcting it by
# its cases would write their labels into its features.
FEWEST_CONTROLS = 3


def adjust_batches(
    values: Floats, batches: Sequence[str], labels: Labels, control_rows: Ints
) -> tuple[Floats, Mapping[str, Adjustment]]:
    """Return all samples' values with each batch moved to where the controls lie overall, and each one's move.

    Only `control_rows` are learnt from, and these must be training samples.
    """
    batch_of = np.array(batches)
    rows = {name: control_rows[batch_of[control_rows] == name] for name in sorted(set(batches) - {""})}
    controls = {name: by_group(values[own], labels.subject_of[own]) for name, own in rows.items()}
    controls = {name: own for name, own in controls.items() if len(own) >= FEWEST_CONTROLS}
    if len(controls) < 2:
        return values, {}
    everyone = np.vstack(list(controls.values()))
    freedom = len(everyone) - len(controls)
    variance = sum(len(own) * own.var(axis=0) for own in controls.values()) / freedom + 1e-24

    adjusted, moves = values.copy(), {}
    for name, own in controls.items():
        # A batch is part of the overall mean, and so lies nearer to it than a new one would.
        variances = np.broadcast_to(variance * (1 - len(own) / len(everyone)), own.shape)
        anchors = Anchors(own, np.broadcast_to(everyone.mean(axis=0), own.shape), variances, freedom)
        moves[name] = anchors.offsets()
        adjusted[batch_of == name] += moves[name].offset
        # Each control is corrected by the other controls alone, or it would look more normal than a new one can.
        adjusted[rows[name]] += anchors.trust * (values[rows[name]] - anchors.here) / (len(own) - 1)
    return adjusted, moves
