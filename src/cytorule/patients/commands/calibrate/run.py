"""`patients calibrate`: adapt a classifier to another site or batch, without training it again."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from cytorule.io.models.document import given_model
from cytorule.patients import rules
from cytorule.patients.commands.calibrate.local import Local, labelled_samples, rerun_samples
from cytorule.patients.commands.calibrate.lost_markers import lost_markers, only_without, without
from cytorule.patients.commands.calibrate.result import PatientCalibration
from cytorule.patients.commands.calibrate.tubes import ChannelMove, corrected_tubes, plain_tubes
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.samples import check_samples, read_samples
from cytorule.patients.measurements.measure import inputs_of
from cytorule.patients.model import PatientModel, required_features
from cytorule.patients.sites import fingerprints
from cytorule.patients.sites.saved import Adjustment, Site
from cytorule.result import Provenance


def calibrate(
    model: PatientModel | str | os.PathLike[str],
    source: Any,
    *,
    reference: Any = None,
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
    before = check_samples(model, cohort, client)
    if lost := lost_markers(model, before):
        model = replace(model, site=only_without(model, lost))
        before = check_samples(model, cohort, client)
    inputs += inputs_of(cohort)
    if reference is None:
        local = labelled_samples(model, cohort.roster, before)
    else:
        at_home = read_samples(plain, reference, columns)
        inputs += inputs_of(at_home)
        local = rerun_samples(
            model, cohort.roster, before, at_home.roster, check_samples(plain, at_home, client)
        )

    after = before
    moves: list[ChannelMove] = []
    if model.tubes:
        tubes, moves = corrected_tubes(
            model.tubes, local.levels(before), before.readings[local.places(before)[0]], lost
        )
        model = replace(model, tubes=tubes)
        after = check_samples(model, cohort, client)
    site = _site(model, local, after)
    if lost:
        site = without(model, replace(site, lost=lost))

    scores = rules.scores(model.rule, before.values[local.places(before)])
    new_scores = rules.scores(model.rule, site.features.apply(after.values[local.places(after)]))
    return PatientCalibration(
        model=replace(model, site=site),
        local=local,
        moves=tuple(moves),
        levels=local.levels(before),
        scores_before=scores,
        scores=new_scores,
        provenance=Provenance({"reference": reference is not None}, tuple(inputs)),
    )


def _site(model: PatientModel, local: Local, checked: CheckedSamples) -> Site:
    """Return what is left to adjust once the events, if there are any, have been corrected."""
    if model.tubes:
        features, levels = local.features(checked).offsets(), local.levels(checked).offsets()
    else:
        needed = required_features(model.rule)
        levels = local.levels(checked).ratios_or_offsets(model.ranges[:, 0, needed].min(axis=0) > 0)
        features = Adjustment.none(len(model.features))
        features.gain[needed], features.offset[needed] = levels.gain, levels.offset
    used = [checked.fingerprints[place] for place in local.places(checked) if checked.fingerprints]
    return Site(local.subjects, features, levels, fingerprints.pooled(used))
