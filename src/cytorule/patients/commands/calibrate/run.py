"""`patients calibrate`: adapt a classifier to another site or batch, without training it again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from cytorule.data.cohort import Cohort, FeatureTable
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.gating.gate_file import read_gates
from cytorule.io.models.document import given_model
from cytorule.patients import rules
from cytorule.patients.commands.calibrate.anchoring import adjusted_scores, site_of, without_misfits
from cytorule.patients.commands.calibrate.batches import require_one_place
from cytorule.patients.commands.calibrate.local import Local, labelled_samples, rerun_samples
from cytorule.patients.commands.calibrate.lost_markers import lost_markers, only_without
from cytorule.patients.commands.calibrate.result import PatientCalibration
from cytorule.patients.commands.calibrate.tubes import (
    ChannelMove,
    corrected_tubes,
    plain_tubes,
    require_fitting_parents,
    with_local_parents,
)
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.from_files import with_model_tubes
from cytorule.patients.commands.predict.learnt_from import learnt_from
from cytorule.patients.commands.predict.samples import check_samples, read_samples
from cytorule.patients.measurements.measure import inputs_of
from cytorule.patients.model import PatientModel, Tube
from cytorule.patients.sites.fingerprints import Fingerprints
from cytorule.result import Provenance
from cytorule.wording import listing


def calibrate(
    model: PatientModel | str | os.PathLike[str],
    source: Any,
    *,
    reference: Any = None,
    gates: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    client: Any = None,
) -> PatientCalibration:
    """Return a model for the site where some local samples were run. Its rule and cutoff stay as they were.

    Parameters
    ----------
    model
        The `model` of a fit, one from `cytorule.load`, or the path of a model file. Any earlier calibration is
        replaced.
    source
        A sample sheet or a feature table, whichever the model was fitted to, of local samples with their labels.
        Controls alone will do. About ten subjects are best, and three are needed.
    reference
        A sheet or table of the same samples, under the same names, as they were run at the training site. They
        then need no labels.
    gates
        A FlowJo workspace or Gating-ML file in which the model's parent gate, under the same name, has been drawn on
        the local files. It is needed if a channel of that gate has clearly moved.
    columns
        The headings of the sheet's columns, as for `fit`.
    client
        A Dask client, whose workers see the files under the same paths.
    """
    given, inputs = given_model(model, PatientModel)
    plain = replace(given, tubes=plain_tubes(given.tubes), site=None)
    # Local samples are measured as they are, even if their batch has the name of a training batch.
    model = replace(plain, home=plain.home and replace(plain.home, batches={}))
    cohort = read_samples(model, source, columns)
    inputs += inputs_of(cohort)
    notes: list[Finding] = []
    if gates is not None:
        model, notes = _with_gates(model, cohort, gates)
        inputs += (Path(gates),)
    before = check_samples(model, cohort, client)
    if lost := lost_markers(model, before):
        model = replace(model, site=only_without(model, lost))
        before = check_samples(model, cohort, client)
    if reference is None:
        offered = labelled_samples(model, cohort.roster, before)
    else:
        at_home = read_samples(plain, reference, columns)
        inputs += inputs_of(at_home)
        offered = rerun_samples(
            model, cohort.roster, before, at_home.roster, check_samples(plain, at_home, client)
        )
    require_one_place(offered, before)
    if seen := [cohort.roster.samples[row] for row in learnt_from(plain, before) if row in offered.rows]:
        message = (
            f"The model was trained on {listing(seen, 4)}. Leave out any sample that was not run at this site, or "
            "the correction will fall short."
        )
        notes.append(Finding("training_sample", "warning", message))

    tubes, moves, after = _corrected(offered, cohort, before, client)
    local, misfits = without_misfits(offered, after)
    if misfits:
        tubes, moves, after = _corrected(local, cohort, before, client)
    if model.tubes and gates is None:
        require_fitting_parents(model.tubes, local.levels(before), before.readings[0])
    # Those left out were chosen by their calls, so they are no fair test of the new model either.
    prints = tuple(Fingerprints.of(part[offered.places(after)]) for part in after.identifying)
    site = replace(site_of(local, after), fingerprints=prints)
    notes += _unexplained(local, after)
    return PatientCalibration(
        model=replace(model, tubes=tubes, site=site),
        local=local,
        moves=tuple(moves),
        levels=local.levels(before),
        misfits=misfits,
        gates_moved=gates is not None,
        scores_before=rules.scores(model.rule, before.values[local.places(before)]),
        scores=adjusted_scores(local, after, site),
        notes=(*notes, *cohort.notes),
        provenance=Provenance({"reference": reference is not None, "gates": gates}, tuple(inputs)),
    )


def _unexplained(local: Local, after: CheckedSamples) -> list[Finding]:
    """Warn if correcting the channels left most calls wrong, and no sample shows what becomes of some class."""
    model = local.model
    calls = model.decision.calls(rules.scores(model.rule, after.values[local.places(after)]))
    wrong = int(np.sum(calls != local.expected))
    absent = [name for index, name in enumerate(model.classes) if index not in local.expected]
    if not model.tubes or not absent or wrong <= len(calls) / 2:
        return []
    message = (
        f"Correcting the channels does not explain how this site differs: it left {wrong} of the {len(calls)} calls "
        f"wrong. The features were shifted until these samples fit, which may not hold for {listing(absent)}. Do not "
        "rely on the new model until it has been validated on such samples."
    )
    return [Finding("unexplained_shift", "warning", message)]


def _with_gates(
    model: PatientModel, cohort: Cohort | FeatureTable, gates: str | os.PathLike[str]
) -> tuple[PatientModel, list[Finding]]:
    if not isinstance(cohort, Cohort) or not any(tube.parent for tube in model.tubes):
        message = f"{option('gates')} needs a sample sheet, and a model that was fitted within a parent gate."
        raise CytoruleError(message, code="invalid_option", parameter="gates")
    tubes, found = with_local_parents(
        model.tubes, with_model_tubes(cohort, model.tubes)[0], read_gates(gates)
    )
    return replace(model, tubes=tubes), found


def _corrected(
    local: Local, cohort: Cohort | FeatureTable, before: CheckedSamples, client: Any
) -> tuple[tuple[Tube, ...], list[ChannelMove], CheckedSamples]:
    """Return the tubes with their channels corrected, each channel's move, and the samples as they then read."""
    model = local.model
    if not model.tubes:
        return (), [], before
    example, lost = before.readings[local.places(before)[0]], model.site.lost if model.site else ()
    tubes, moves = corrected_tubes(model.tubes, local.levels(before), example, lost)
    return tubes, moves, check_samples(replace(model, tubes=tubes), cohort, client)
