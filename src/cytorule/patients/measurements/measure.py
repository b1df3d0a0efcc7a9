"""A study's samples as numbers: everything that can be measured without looking at a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.data.cohort import FILE_DATE, FILE_INSTRUMENT, Cohort, FeatureTable, Roster
from cytorule.errors import refuse_all
from cytorule.findings import Finding, messages
from cytorule.io.sheets.reader import read_cohort
from cytorule.io.sheets.subjects import subjects_needed
from cytorule.patients.gaps import filled_in
from cytorule.patients.measurements.choices import Names, chosen_kinds, chosen_tubes
from cytorule.patients.measurements.feature_tables import table_features
from cytorule.patients.measurements.features import KINDS, SHARE_KINDS, Feature
from cytorule.patients.measurements.files import (
    Reading,
    read_files,
    reading_findings,
    refuse_unread_files,
    sheet_name,
)
from cytorule.patients.measurements.screening import Screening, screen, screen_table
from cytorule.patients.measurements.settings import DEFAULT_READING, ReadingSettings
from cytorule.patients.measurements.shares.counting import with_shares
from cytorule.patients.measurements.sketches import Sketches
from cytorule.patients.measurements.tubes import settle_tubes
from cytorule.patients.model import Tube, panel_features
from cytorule.qc.channel_health import Health
from cytorule.qc.replicates import likely_repeats
from cytorule.wording import counted, joined


@dataclass(frozen=True, eq=False)
class Measurements:
    """The measured samples of a sheet or a feature table.

    Attributes
    ----------
    roster
        The samples that were kept.
    features, values
        The features that each sample gives by itself, and their values as samples by features. The rare
        features are not among them, since they depend on who the controls are.
    kinds, tubes
        What was measured. These and the next two are empty for a feature table.
    readings
        Samples by tubes.
    sketches
        None unless the rare features were asked for.
    inputs
        The files that were read.
    notes
        What the user should know about the sheet and its files.
    model_warnings
        Those of the notes that bear on every later call, and so are saved with a model.
    left_out
        The label of each sample that was left out for a fault which would also withhold a new sample's call.
    """

    roster: Roster
    features: tuple[Feature, ...]
    values: Floats
    kinds: tuple[str, ...] = ()
    tubes: tuple[Tube, ...] = ()
    readings: Sequence[Sequence[Reading]] = ()
    sketches: Sketches | None = None
    inputs: tuple[Path, ...] = ()
    notes: tuple[Finding, ...] = ()
    model_warnings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def statistics(self) -> Floats:
        """The columns of `values` that are not shares of cells in a gate or cluster."""
        return self.values.compress(~self.is_share[: len(self.features)], axis=1)

    @cached_property
    def is_share(self) -> Mask:
        """For each of `all_features`, whether it is the share of cells in a gate or cluster."""
        return np.array([feature.kind in SHARE_KINDS for feature in self.all_features], dtype=bool)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value is missing."""
        return bool(np.isnan(self.values).any())

    @cached_property
    def all_features(self) -> tuple[Feature, ...]:
        """`features`, followed by the rare ones."""
        return tuple(panel_features(self.tubes, self.kinds)) if self.tubes else self.features

    def with_rare_features(self, tubes: Sequence[Tube]) -> Floats:
        """Return samples by `all_features`, the rare ones being measured against a model's saved controls."""
        if not self.sketches:
            return self.values
        return np.hstack([self.values, self.sketches.against([tube.controls for tube in tubes])])

    def channel_levels(self) -> Floats:
        """Return a row per sample, with the `Health.levels` of each channel of each tube in turn."""
        return np.array([np.vstack([health.levels for health in row]).ravel() for row in self._healths()])

    def site_levels(self) -> Floats:
        """Return `channel_levels` with the level of its bright cells after those of each channel."""
        bright = np.array([np.hstack([reading.summary.bright for reading in row]) for row in self.readings])
        return np.dstack([self.channel_levels().reshape(*bright.shape, -1), bright]).reshape(len(bright), -1)

    def channel_quantiles(self) -> Floats:
        """Return samples by the channels of all tubes by `Health.quantiles`."""
        return np.array([np.vstack([health.quantiles for health in row]) for row in self._healths()])

    def _healths(self) -> list[list[Health]]:
        return [
            [reading.summary.health for reading in row if reading.summary.health] for row in self.readings
        ]

    def only(self, kinds: Sequence[str]) -> Self:
        """Return a sheet's features of these kinds, or all if it has none of them. A table stays as it is."""
        kept = tuple(kind for kind in self.kinds if kind in kinds)
        if not kept:
            return self
        columns = [column for column, feature in enumerate(self.features) if feature.kind in kept]
        return replace(
            self,
            features=tuple(self.features[column] for column in columns),
            values=self.values[:, columns],
            kinds=kept,
            sketches=self.sketches if "rare" in kept else None,
        )


def measure(
    source: Any,
    settings: ReadingSettings = DEFAULT_READING,
    *,
    features: Names | None = None,
    client: Any = None,
) -> Measurements:
    """Return the measurements of a labelled sheet or table. `features` are kinds, and default to all."""
    cohort = read_cohort(source).in_order()
    kinds = KINDS if features is None else chosen_kinds(features)
    if isinstance(cohort, FeatureTable):
        data = _measure_table(cohort, kinds, settings)
    else:
        data = _measure_files(cohort, kinds, settings, client)
    _refuse_undeclared_repeats(data)
    return data


def _refuse_undeclared_repeats(data: Measurements) -> None:
    roster = data.roster
    if roster.subject_columns is not None or roster.has_subjects:
        return
    if pairs := likely_repeats(roster, filled_in(data.statistics if data.statistics.size else data.values)):
        raise subjects_needed(
            f"No subjects are given, and {len(pairs)} of the {len(roster.samples)} samples are as close to another "
            f"as repeats from one person are, such as {joined(pairs[0])}."
        )


def _measure_table(table: FeatureTable, kinds: tuple[str, ...], settings: ReadingSettings) -> Measurements:
    """Rows that show a dead channel are left out, as a sheet's files would be."""
    features, values = table_features(table, kinds, settings)
    screening = screen_table(table.roster, features, filled_in(values))
    rows = _kept_rows(table.roster, screening, where=table.path.name if table.path else "The table")
    notes = (*_left_out(screening), *table.notes, *screening.notes, *_missing_values(values[rows]))
    return Measurements(
        table.roster.take(rows),
        features,
        values[rows],
        inputs=inputs_of(table),
        notes=notes,
        left_out=_labels_left_out(table.roster, screening),
    )


def _missing_values(values: Floats) -> list[Finding]:
    missing = np.isnan(values)
    if not missing.any():
        return []
    message = (
        f"{missing.sum():,} of {missing.size:,} values are missing, in {counted(missing.any(axis=0).sum(), 'column')} "
        f"and {counted(missing.any(axis=1).sum(), 'sample')}. Each fold filled them in with the medians of its own "
        "training samples."
    )
    return [Finding("values_filled_in", "note", message)]


def _labels_left_out(roster: Roster, screening: Screening) -> tuple[str, ...]:
    return tuple(roster.labels[row] for row in sorted(screening.left_out))


def _measure_files(
    cohort: Cohort, kinds: tuple[str, ...], settings: ReadingSettings, client: Any
) -> Measurements:
    """Samples with an empty tube or a dead channel are left out, so that the fault is not learnt as disease."""
    if settings.tubes:
        tubes = chosen_tubes(settings.tubes, cohort.tubes)
        files = {(sample, tube): path for (sample, tube), path in cohort.files.items() if tube in tubes}
        cohort = replace(cohort, tubes=tubes, files=files)
    settled = settle_tubes(cohort, settings, client=client)
    readings = read_files(
        cohort, settled.tubes, kinds, settled.headers, parents=settled.parents, client=client
    )
    refuse_unread_files(cohort, readings)

    screening = screen(cohort.roster, settled.tubes, readings)
    kept_rows = _kept_rows(cohort.roster, screening, where=sheet_name(cohort))
    learnt, readings = with_shares(
        cohort, screening.tubes, kinds, readings, kept_rows, headers=settled.headers, client=client
    )
    data = join_tubes(cohort, learnt, kinds, readings, kept_rows)
    notes = (
        *_left_out(screening),
        *cohort.notes,
        *screening.notes,
        *screening.lasting,
        *settled.findings,
        *reading_findings(data.roster.samples, data.readings),
    )
    inputs = inputs_of(cohort, settings.gates, settings.compensation)
    return replace(
        data,
        roster=_with_what_the_files_declare(data),
        inputs=inputs,
        notes=notes,
        model_warnings=tuple(screening.lasting),
        left_out=_labels_left_out(cohort.roster, screening),
    )


def _with_what_the_files_declare(data: Measurements) -> Roster:
    """Return the roster with the date and the instrument of each sample's first tube."""
    declared = {
        FILE_DATE: tuple(readings[0].date for readings in data.readings),
        FILE_INSTRUMENT: tuple(readings[0].instrument for readings in data.readings),
    }
    return replace(data.roster, technical_covariates={**data.roster.technical_covariates, **declared})


def _kept_rows(roster: Roster, screening: Screening, *, where: str) -> list[int]:
    """Return the rows that passed the screening, or refuse if none did."""
    rows = [row for row in range(len(roster.samples)) if row not in screening.left_out]
    if not rows:
        refuse_all(messages(_left_out(screening)), where=where, code="no_usable_samples", parameter="source")
    return rows


def _left_out(screening: Screening) -> list[Finding]:
    return [
        fault.changed(message=f"Left out sample {fault.sample}: {fault.message}.")
        for _, fault in sorted(screening.left_out.items())
    ]


def join_tubes(
    cohort: Cohort,
    tubes: tuple[Tube, ...],
    kinds: tuple[str, ...],
    readings: Sequence[Sequence[Reading]],
    rows: Sequence[int],
) -> Measurements:
    """Return the measurements of the samples at `rows`, all of whose files must have been summarised."""
    kept = [readings[row] for row in rows]
    sketches = [
        [reading.summary.sketch for reading in own if reading.summary.sketch]
        for own in zip(*kept, strict=True)
    ]
    return Measurements(
        roster=cohort.roster.take(rows),
        features=tuple(feature for feature in panel_features(tubes, kinds) if feature.kind != "rare"),
        values=np.array([np.concatenate([reading.summary.values for reading in row]) for row in kept]),
        kinds=kinds,
        tubes=tubes,
        readings=kept,
        sketches=Sketches(sketches) if "rare" in kinds else None,
    )


def inputs_of(cohort: Cohort | FeatureTable, *settings: object) -> tuple[Path, ...]:
    """Return the paths of the sheet or table, of any `settings` that name a file, and of the sheet's files."""
    paths = [cohort.path] if cohort.path else []
    paths += [Path(value) for value in settings if isinstance(value, str | Path) and Path(value).is_file()]
    if isinstance(cohort, Cohort):
        paths += cohort.files.values()
    return tuple(paths)
