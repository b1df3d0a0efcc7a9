"""`patients predict`: a call for each new sample, with its reasons, or the cause for withholding it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort, FeatureTable
from cytorule.errors import CytoruleError, unknown
from cytorule.io.models.document import given_model
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients import rules
from cytorule.patients.commands.predict.reasons import reasons
from cytorule.patients.commands.predict.result import Call, Prediction
from cytorule.patients.measurements.features import in_tube, loosely, tube_key, tube_title
from cytorule.patients.measurements.files import Reading, read_files
from cytorule.patients.measurements.measure import Measurements, gather, inputs_of
from cytorule.patients.model import PatientModel, Tube, watched
from cytorule.qc.channel_health import LEVELS
from cytorule.result import Provenance
from cytorule.wording import listing

HOPELESS = 10  # times the limit for a flag


def predict(model: PatientModel | str | os.PathLike[str], source: Any, *, client: Any = None) -> Prediction:
    """Call each sample of a sheet or feature table (a path or a frame), which needs no labels.

    A sample that cannot be trusted gets no call and no probability, and its `flags` say why.
    """
    loaded, saved = given_model(model, PatientModel)
    cohort = read_cohort(source, labelled=False)
    if isinstance(cohort, Cohort):
        calls, notes = _from_files(loaded, cohort, client)
    else:
        calls, notes = _from_table(loaded, cohort), ()
    provenance = Provenance({}, (*saved, *inputs_of(cohort)))
    return Prediction(loaded, tuple(calls), cohort.roster.labels, tuple(notes), provenance)


def _from_files(model: PatientModel, cohort: Cohort, client: Any) -> tuple[list[Call], Sequence[str]]:
    if not model.tubes:
        raise CytoruleError(
            "The model was fitted to a feature table, so it does not know how to read events. Give it a "
            "table made as that one was, or fit to the sample sheet."
        )
    cohort, notes = _with_model_tubes(cohort, model.tubes)
    readings = read_files(cohort, model.tubes, model.kinds, {}, client=client)
    samples = zip(cohort.roster.samples, readings, strict=True)
    calls = [_inspected(sample, model.tubes, row) for sample, row in samples]
    rows = [row for row, call in enumerate(calls) if not call.causes]
    if rows:
        data = gather(cohort, model.tubes, model.kinds, readings, rows)
        rare = [
            sketches.against(tube.controls)
            for sketches, tube in zip(data.sketches, model.tubes, strict=False)
        ]
        _compare_channels(model, calls, rows, data)
        _decide(model, calls, rows, np.hstack([data.values, *rare]))
    return calls, notes


def _with_model_tubes(cohort: Cohort, tubes: Sequence[Tube]) -> tuple[Cohort, list[str]]:
    """Give the sheet's tubes the model's names: 3, Tube3 and 'tube 3' are one, and a lone tube needs none."""
    ours = {tube_key(tube.name): tube.name for tube in tubes}
    names = {name: ours[tube_key(name)] for name in cohort.tubes if tube_key(name) in ours}
    if len(tubes) == len(cohort.tubes) == 1 and "" in (tubes[0].name, cohort.tubes[0]):
        names = {cohort.tubes[0]: tubes[0].name}
    if not names or len(set(names.values())) < len(names):
        raise CytoruleError(
            f"The model's tubes are {listing(tube.name or 'one without a name' for tube in tubes)}, and the "
            f"sheet's are {listing(name or 'not named' for name in cohort.tubes)}. Name them alike in the "
            "sheet's 'tube' column."
        )
    files = {(sample, names[tube]): path for (sample, tube), path in cohort.files.items() if tube in names}
    spare = [name for name in cohort.tubes if name not in names]
    return replace(cohort, files=files), [f"The model does not use tube {listing(spare)}."] * bool(spare)


def _inspected(sample: str, tubes: Sequence[Tube], readings: Sequence[Reading]) -> Call:
    """Return a sample's findings before any scoring."""
    found: tuple[list[str], list[str], list[str]] = [], [], []
    for tube, reading in zip(tubes, readings, strict=True):
        start = f"{tube_title(tube.name)}: " if tube.name else ""
        for texts, new in zip(found, _findings(tube, reading), strict=True):
            texts += [start + text.removesuffix(".") for text in new]
    return Call(sample, causes=tuple(found[0]), warnings=tuple(found[1]), notes=tuple(found[2]))


def _findings(tube: Tube, reading: Reading) -> tuple[list[str], list[str], list[str]]:
    """Return the causes for withholding a call, the flags and the notes of one file."""
    summary, limits = reading.summary, tube.limits
    if reading.problem or limits is None:
        return [reading.problem], [], []
    flags, notes = list(reading.flags), list(reading.notes)
    lost = f"{summary.not_finite:,} events have a missing or infinite value"
    if summary.not_finite > summary.events:
        return [lost], flags, notes
    if summary.not_finite:
        flags.append(f"{lost} and were left out")
    count = f"{summary.events:,}{f' in {tube.parent.name}' if tube.parent else ''}"
    if summary.health is None or summary.events < limits.needed_events:
        return [f"too few events: {count}, where {limits.needed_events:,} are needed"], flags, notes
    if summary.events < limits.events / 4:
        flags.append(f"few events: {count}, against at least {limits.events:,} in training")
    (faults,) = limits.faults([summary.health], tube.preprocessing.scales)
    return [fault.describe(tube.markers[fault.channel]) for fault in faults], flags, notes


def _from_table(model: PatientModel, table: FeatureTable) -> list[Call]:
    needed = watched(model.rule)
    if model.tubes:
        raise CytoruleError(
            "The model was fitted to a sample sheet, and measures and checks the events itself. Give it a "
            "sheet that lists the new samples' files."
        )
    names = [model.features[j].name for j in needed]
    places = _places(names, table.names)
    if absent := [name for name in names if name not in places]:
        others = f" So are {listing(absent[1:], 6)}." if absent[1:] else ""
        nearest = unknown(
            "column", absent[0], table.names, owner=table.path.name if table.path else "The table"
        )
        raise CytoruleError(f"{nearest} It is needed by the model.{others}")
    X = np.tile(model.rule.centre, (len(table.values), 1))
    X[:, needed] = table.values[:, [places[name] for name in names]]
    unread = {name: table.unread.get(table.names[places[name]], {}) for name in names}
    calls = []
    for row, sample in enumerate(table.roster.samples):
        found = {name: cells[row] for name, cells in unread.items() if row in cells}
        calls.append(_table_call(model, sample, X[row], found))
    if rows := [row for row, call in enumerate(calls) if not call.causes]:
        _compare(model, calls, rows, X[rows][:, needed], names, [model.features[j].tube for j in needed])
        _decide(model, calls, rows, X[rows])
    return calls


def _places(names: Sequence[str], headings: Sequence[str]) -> dict[str, int]:
    """Find each name exactly, or else as the only heading that differs just in case and spacing."""
    exact = {heading: j for j, heading in enumerate(headings)}
    loose: dict[str, list[int]] = {}
    for heading, j in exact.items():
        loose.setdefault(loosely(heading), []).append(j)
    taken = {exact[name] for name in names if name in exact}
    near = {name: loose.get(loosely(name), []) for name in names}
    return {name: js[0] for name, js in near.items() if len(js) == 1 and js[0] not in taken} | exact


def _table_call(model: PatientModel, sample: str, row: Floats, found: Mapping[str, str]) -> Call:
    """Return a row's findings before any scoring. `found` says by feature what stood in place of a number."""
    features, (least, usual) = model.features, model.ranges[:, :2].min(axis=0)
    gaps = [features[j].name for j in np.flatnonzero(~(np.abs(row) < 1e100))]
    missing = [f"{name} (found {found[name]})" if name in found else name for name in gaps]
    causes, flags = [f"no value for {listing(missing, 4)}"] * bool(missing), list[str]()
    for j in np.flatnonzero(row < least / 20):
        if features[j].kind == "sd":
            causes.append(f"{features[j].subjects[0]} looks dead: its SD is next to 0")
        elif (
            row[j] == 0 and least[j] > usual[j] / 2
        ):  # a population may truly be absent, but not a marker's level
            (causes if features[j].kind else flags).append(
                f"{features[j].name} is 0, and was never near 0 in training"
            )
    return Call(sample, causes=tuple(causes), warnings=tuple(flags))


def _compare_channels(
    model: PatientModel, calls: list[Call], rows: Sequence[int], data: Measurements
) -> None:
    """Add to the calls at `rows` what their channels' values say against them."""
    names = [in_tube(marker, tube.name) for tube in model.tubes for marker in tube.markers]
    tubes = [tube.name for tube in model.tubes for _ in tube.markers for _ in LEVELS]
    levels = data.health("levels").reshape(len(rows), -1)
    _compare(model, calls, rows, levels, [name for name in names for _ in LEVELS], tubes)
    if not model.brightness:
        return
    for row, factors, evidence in zip(rows, *model.brightness.changes(data.health("quantiles")), strict=True):
        changed = np.flatnonzero(evidence > model.brightness.limit)
        if shifts := listing((f"{names[j]} reads about {factors[j]:.2g} times" for j in changed), 4):
            flag = f"the gain, voltage or staining may have changed: {shifts} as high as in training"
            calls[row] = replace(calls[row], warnings=(*calls[row].warnings, flag))


def _compare(
    model: PatientModel,
    calls: list[Call],
    rows: Sequence[int],
    values: Floats,
    names: Sequence[str],
    tubes: Sequence[str],
) -> None:
    """Flag a sample outside every class; withhold it if it is hopelessly far, or out in most of a tube."""
    limit, owners = model.envelope.limit, np.unique(tubes, return_inverse=True)[1]
    most = np.maximum(np.bincount(owners) / 2, 3)
    for row, z in zip(rows, model.envelope.departures(values), strict=True):
        far = [j for j in np.argsort(-np.abs(z)) if abs(z[j]) > limit]
        found = listing(dict.fromkeys(f"{names[j]} is {'high' if z[j] > 0 else 'low'}" for j in far), 4)
        if (np.bincount(owners, np.abs(z) > limit) > most).any() or np.abs(z).max() > HOPELESS * limit:
            cause = f"far outside every class in training, as if measured in another way: {found}"
            calls[row] = replace(calls[row], causes=(cause,))
        elif far:
            flag = f"unlike any class in training: {found}"
            calls[row] = replace(calls[row], warnings=(*calls[row].warnings, flag))


def _decide(model: PatientModel, calls: list[Call], rows: Sequence[int], X: Floats) -> None:
    """Fill in the calls at `rows`, whose features are X, unless they are withheld."""
    scores = rules.scores(model.rule, X)
    probabilities, chosen = model.decision.probabilities(scores), model.decision.calls(scores)
    for row, k, shares, why in zip(rows, chosen, probabilities, reasons(model, X, chosen), strict=True):
        if not calls[row].causes:
            by_class = dict(zip(model.classes, shares.tolist(), strict=True))
            calls[row] = replace(calls[row], call=model.classes[k], probabilities=by_class, reasons=why)
