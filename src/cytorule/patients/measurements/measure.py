"""A study's samples as numbers: the features that can be measured without looking at a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Cohort, FeatureTable, Roster
from cytorule.errors import CytoruleError, refuse_all
from cytorule.findings import Finding
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.measurements import features as naming
from cytorule.patients.measurements.features import Feature
from cytorule.patients.measurements.files import Reading, as_findings, learn_tubes, read_files, sheet_name
from cytorule.patients.measurements.screening import screen
from cytorule.patients.measurements.sketches import CLUSTERS, Landmarks, Singles, Sketch, rarity
from cytorule.patients.model import Tube, panel_features
from cytorule.qc.replicates import with_twins_joined
from cytorule.wording import listing


@dataclass(frozen=True, eq=False)
class Sketches:
    """One tube's sketches of all samples. Distances to a control are worked out once, for every fold."""

    sketches: Sequence[Sketch]
    _known: dict[int, Singles] = field(default_factory=dict, repr=False)

    @cached_property
    def _stacked(self) -> tuple[Floats, Floats]:
        return np.vstack([s.centres for s in self.sketches]), np.array([s.shares for s in self.sketches])

    def _distances(self, control: Landmarks) -> Singles:
        return control.distances(self._stacked[0]).reshape(-1, CLUSTERS)

    def against(self, controls: Sequence[Landmarks]) -> Floats:
        """Return the rare features of new samples."""
        return rarity(np.mean([self._distances(control) for control in controls], axis=0), self._stacked[1])

    def against_own(self, controls: Ints, subjects: Ints) -> Floats:
        """Return the rare features against some of these samples, never of the same subject."""
        total = np.zeros((len(subjects), CLUSTERS), dtype=np.float32)
        others = subjects != subjects[controls, None]
        for control, counts in zip(controls.tolist(), others, strict=True):
            if control not in self._known:
                self._known[control] = self._distances(self.sketches[control].landmarks)
            total += self._known[control] * counts[:, None]
        return rarity(total / np.maximum(others.sum(axis=0, dtype=np.float32), 1)[:, None], self._stacked[1])


@dataclass(frozen=True, eq=False)
class Measurements:
    """`values` holds each sample's own `features`. The rare ones depend on the controls, and come later."""

    roster: Roster
    features: tuple[Feature, ...]
    values: Floats
    kinds: tuple[str, ...] = ()  # empty for a feature table, as are the next three
    tubes: tuple[Tube, ...] = ()
    readings: Sequence[Sequence[Reading]] = ()  # samples by tubes
    sketches: tuple[Sketches, ...] = ()  # by tube
    inputs: tuple[Path, ...] = ()
    notes: tuple[Finding, ...] = ()
    model_warnings: tuple[Finding, ...] = ()  # those of the notes that hold for every later call

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def all_features(self) -> tuple[Feature, ...]:
        """`features`, followed by the rare ones."""
        return tuple(panel_features(self.tubes, self.kinds)) if self.tubes else self.features

    def health(self, sign: str) -> Floats:
        """Return the `levels` or the `quantiles` of `Health`, as samples by all tubes' channels by values."""
        return np.array([np.vstack([getattr(r.summary.health, sign) for r in row]) for row in self.readings])

    def only(self, kinds: Sequence[str]) -> Self:
        """Return a sheet's features of these kinds, or all if it has none of them. A table stays as it is."""
        kept = tuple(kind for kind in self.kinds if kind in kinds)
        if not kept:
            return self
        columns = [j for j, feature in enumerate(self.features) if feature.kind in kept]
        features, sketches = tuple(self.features[j] for j in columns), self.sketches * ("rare" in kept)
        return replace(self, features=features, values=self.values[:, columns], kinds=kept, sketches=sketches)


def measure(
    source: Any,
    *,
    features: str | Sequence[str] | None = None,
    tubes: str | Sequence[str] | None = None,
    channels: str | Sequence[str] | None = None,
    compensation: Any = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    gates: Any = None,
    parent: str | None = None,
    client: Any = None,
) -> Measurements:
    """Return a labelled sheet's `features` (default: every kind), or a table's.

    Samples with an empty tube or a dead channel are left out, by name, lest the fault be learnt as disease.
    """
    cohort = read_cohort(source)
    kinds = naming.KINDS if features is None else naming.checked_kinds(features)
    if isinstance(cohort, FeatureTable):
        if (compensation, transform, dataset, gates, parent) != ("auto", "auto", None, None, None):
            raise CytoruleError(
                "A feature table holds no events to compensate, transform or gate. Give a sample sheet, "
                "or leave those options out."
            )
        return _by_subject(_from_table(cohort, kinds, tubes, channels))
    if tubes:
        kept = naming.of_tubes(cohort.tubes, tubes)
        cohort = replace(
            cohort, tubes=kept, files={k: path for k, path in cohort.files.items() if k[1] in kept}
        )
    options = {"channels": channels, "compensation": compensation, "transform": transform}
    panel, opened, doubts = learn_tubes(
        cohort, gates=gates, parent=parent, dataset=dataset, client=client, **options
    )
    readings = read_files(cohort, panel, kinds, opened, client=client)
    refuse_problems(cohort, readings)
    found = screen(cohort.roster, panel, readings)
    rows = [row for row in range(len(readings)) if row not in found.left_out]
    notes = [
        f"Left out sample {cohort.roster.samples[row]}: {why}." for row, why in sorted(found.left_out.items())
    ]
    if not rows:
        refuse_all(notes, where=sheet_name(cohort))
    data = gather(cohort, tuple(found.tubes), kinds, readings, rows)
    notes += [*cohort.notes, *found.notes, *found.cautions, *doubts, *reading_notes(data)]
    inputs = inputs_of(cohort, gates, compensation)
    return _by_subject(
        replace(
            data,
            inputs=inputs,
            notes=tuple(notes),
            model_warnings=tuple(as_findings(found.cautions, "class_looks_like_fault", "warning")),
        )
    )


def _by_subject(data: Measurements) -> Measurements:
    roster, notes = with_twins_joined(data.roster, data.values)
    return replace(
        data, roster=roster, notes=tuple(as_findings([*notes, *data.notes], "input_note", "warning"))
    )


def refuse_problems(cohort: Cohort, readings: Sequence[Sequence[Reading]]) -> None:
    refuse_all([r.problem for row in readings for r in row if r.problem], where=sheet_name(cohort))


def gather(
    cohort: Cohort,
    tubes: tuple[Tube, ...],
    kinds: tuple[str, ...],
    readings: Sequence[Sequence[Reading]],
    rows: Sequence[int],
) -> Measurements:
    """Join the tubes of the samples at `rows`, whose readings must all be complete."""
    kept = [readings[row] for row in rows]
    by_tube = [[s for row in kept if (s := row[t].summary.sketch)] for t in range(len(tubes))]
    return Measurements(
        cohort.roster.take(rows),
        tuple(feature for feature in panel_features(tubes, kinds) if feature.kind != "rare"),
        np.array([np.concatenate([reading.summary.values for reading in row]) for row in kept]),
        kinds,
        tubes,
        kept,
        tuple(Sketches(sketches) for sketches in by_tube if sketches),
    )


def inputs_of(cohort: Cohort | FeatureTable, *options: Any) -> tuple[Path, ...]:
    """Return the sheet, its files, and those of `options` that name a file."""
    named = [Path(option) for option in options if isinstance(option, str | Path) and Path(option).is_file()]
    files = cohort.files.values() if isinstance(cohort, Cohort) else ()
    return (*([cohort.path] if cohort.path else []), *named, *files)


def _from_table(
    table: FeatureTable,
    kinds: Sequence[str],
    tubes: str | Sequence[str] | None,
    channels: str | Sequence[str] | None,
) -> Measurements:
    features = naming.from_headings(table.names)
    columns = naming.of_markers(features, channels) if channels else range(len(features))
    if tubes:
        kept = naming.of_tubes([feature.tube for feature in features], tubes)
        columns = [j for j in columns if features[j].tube in kept]
    columns = [j for j in columns if features[j].kind in (*kinds, "")]
    if not columns:
        raise CytoruleError(
            f"--features, --tubes and --channels leave none of the table's columns ({listing(table.names, 6)})."
        )
    used, values = tuple(features[j] for j in columns), table.values[:, columns]
    if vast := [used[j].name for j in np.flatnonzero(np.abs(values).max(axis=0) >= 1e100)]:
        raise CytoruleError(f"Column {listing(vast)} has values beyond ±1e100. Correct or delete them.")
    return Measurements(table.roster, used, values, inputs=inputs_of(table), notes=table.notes)


def reading_notes(data: Measurements) -> list[str]:
    """Return what a user should know about the files behind these measurements."""
    rows = list(zip(data.roster.samples, data.readings, strict=True))
    notes = []
    if lost := sum(reading.summary.not_finite for _, row in rows for reading in row):
        owners = [sample for sample, row in rows if any(reading.summary.not_finite for reading in row)]
        notes.append(f"Left out {lost:,} events with a missing or infinite value, in {listing(owners, 6)}.")
    if flagged := [(sample, flag) for sample, row in rows for reading in row for flag in reading.flags]:
        owners = list(dict.fromkeys(sample for sample, _ in flagged))
        notes.append(f"The settings of {listing(owners, 6)} differ from the others'. First: {flagged[0][1]}")
    return notes
