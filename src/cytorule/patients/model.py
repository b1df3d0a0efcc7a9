"""A saved patient classifier, with all that it takes to measure, check and call a new sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, check_shape, require
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.patients.decision import Decision
from cytorule.patients.gaps import Gaps
from cytorule.patients.measurements.features import (
    KINDS,
    SHARE_KINDS,
    Feature,
    rare_features,
    tube_features,
    tube_title,
)
from cytorule.patients.measurements.shares.atlas import Atlas
from cytorule.patients.measurements.sketches import Landmarks
from cytorule.patients.rules import Rule
from cytorule.patients.sites.saved import Home, Site
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import LEVELS, RAW_QUANTILES, Limits
from cytorule.qc.drift import Brightness, Envelope
from cytorule.result import Table


class Limit(NamedTuple):
    """A gate's range on one channel, in scaled values. An open end is infinite."""

    channel: int
    low: float
    high: float


class Tube(Struct, frozen=True):
    """One tube of the panel.

    Attributes
    ----------
    name
        As in the sample sheet, or "" if that has no tube column.
    preprocessing, parent
        How its events are compensated and scaled, and the gate that they must lie in.
    limits
        What a healthy file looks like. None until the training files have been screened.
    controls
        Where each control subject's cells lie, for the rare features.
    atlas
        The gates and clusters whose shares are features. None until it has been learnt, or if none is wanted.
    """

    name: str
    preprocessing: Preprocessing
    parent: Population | None = None
    limits: Limits | None = None
    controls: tuple[Landmarks, ...] = ()
    atlas: Atlas | None = None

    def __post_init__(self) -> None:
        widths = [len(landmarks.spread) for landmarks in self.controls]
        if self.limits:
            widths.append(len(self.limits.floor))
        if self.atlas:
            widths.append(self.atlas.channels)
        if any(width != len(self.markers) for width in widths):
            raise ValueError(f"tube '{self.name}' does not describe the same channels throughout")

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(self.preprocessing.names)

    def limits_of(self, gate: int) -> list[Limit]:
        """Return the ranges of one of the atlas's gates. Markers that it requires come before those it excludes."""
        assert self.atlas is not None
        ranges: dict[int, Limit] = {}
        for side in self.atlas.outlines[gate]:
            _, low, high = ranges.get(side.channel, (side.channel, -np.inf, np.inf))
            value = self.atlas.grid.value(side)
            ends = (max(low, value), high) if side.above else (low, min(high, value))
            ranges[side.channel] = Limit(side.channel, *ends)
        return sorted(ranges.values(), key=lambda limit: (limit.low == -np.inf, self.markers[limit.channel]))

    def steps_of(self, gate: int) -> list[list[Limit]]:
        """Return a gate's ranges two at a time, as they are drawn on one dot plot after another."""
        limits = self.limits_of(gate)
        return [limits[start : start + 2] for start in range(0, len(limits), 2)]

    def unscaled(self, limit: Limit) -> tuple[float, float]:
        """Return a range's ends in compensated instrument units."""
        scale = self.preprocessing.scales[limit.channel]
        low, high = (float(scale.inverse([end])[0]) if np.isfinite(end) else end for end in limit[1:])
        return low, high


class NamedPopulation(Struct, frozen=True):
    """A gate that tells the classes apart, under its name in the field's words."""

    name: str
    tube: int  # among the model's
    gate: int  # in the tube's atlas
    feature: int  # the index of its share
    alike: Ints  # the indices of the shares of all gates and clusters that hold much the same cells


class SavedWarning(Struct, frozen=True):
    """A `Finding` about the training, as a model file holds it. It has no field that could name a sample."""

    code: str
    message: str
    channel: str | None = None


class PatientModel(Struct, frozen=True, tag="patients"):
    """A fitted classifier of patients.

    Attributes
    ----------
    method
        "auto" or "lasso".
    classes
        The labels that it can call. The positive class is the last.
    kinds, tubes
        The kinds of feature, and the tubes that they are measured on. Both are empty for a feature table.
    features, rule, decision
        The steps from a sample to its call.
    ranges
        Classes by (lowest, median, highest) by features, in training.
    neutral
        Scored classes by features: the rule's contributions for a sample half-way between the classes.
    envelope, brightness
        What the training samples looked like, so that a new one unlike them can be flagged. They describe
        every tube's channels. For a feature table, the envelope describes the features in use.
    warnings
        What training found that bears on every later call.
    populations
        Those that the fit named, the most important first.
    gaps
        How a table's missing values are filled in, if training met any.
    has_positive
        Whether a class was named as the one to detect. With more than two, none need be.
    home, site
        The training cohort, which format 1 does not describe, and the site that the model was calibrated for.
    """

    method: str
    classes: tuple[str, ...]
    kinds: tuple[str, ...]
    tubes: tuple[Tube, ...]
    features: tuple[Feature, ...]
    rule: Rule
    decision: Decision
    ranges: Floats
    neutral: Floats
    envelope: Envelope
    brightness: Brightness | None = None
    warnings: tuple[SavedWarning, ...] = ()
    populations: tuple[NamedPopulation, ...] = ()
    gaps: Gaps | None = None
    has_positive: bool = True
    home: Home | None = None
    site: Site | None = None

    def __post_init__(self) -> None:
        if len(self.classes) < 2 or not set(self.kinds) <= set(KINDS):
            raise ValueError("a model needs two classes or more, and known kinds of feature")
        self._check_shapes()
        if self.tubes and list(self.features) != panel_features(self.tubes, self.kinds):
            raise ValueError("the features are not those of the tubes")
        needs_controls = "rare" in self.kinds
        if any(tube.limits is None or bool(tube.controls) != needs_controls for tube in self.tubes):
            raise ValueError("a tube lacks its limits or its controls")
        for population in self.populations:
            self._check_population(population)

    def _check_population(self, population: NamedPopulation) -> None:
        check_shape("alike", population.alike, -1)
        features = np.append(population.alike, population.feature)
        exists = (
            0 <= population.tube < len(self.tubes)
            and ((features >= 0) & (features < len(self.features))).all()
        )
        require(exists, f"population '{population.name}' refers to a tube or feature that is not there")
        own = self.features[population.feature]
        is_its_gate = own.kind == "gates" and own.name.rpartition("_")[2] == str(population.gate + 1)
        require(
            is_its_gate and own.tube == self.tubes[population.tube].name, f"'{population.name}' is no gate"
        )

    def _check_shapes(self) -> None:
        classes, features = len(self.classes), len(self.features)
        scored_classes = 1 if classes == 2 else classes
        check_shape("rule.centre", self.rule.centre, features)
        check_shape("rule.intercepts", self.rule.intercepts, scored_classes)
        check_shape("decision.offsets", self.decision.offsets, classes)
        check_shape("ranges", self.ranges, classes, 3, features)
        check_shape("neutral", self.neutral, scored_classes, features)
        if self.gaps:
            check_shape("gaps.fill", self.gaps.fill, features)
        channels = sum(len(tube.markers) for tube in self.tubes)
        if self.brightness:
            check_shape("brightness.centres", self.brightness.centres, classes, channels, len(RAW_QUANTILES))
        in_envelope = len(LEVELS) * channels if self.tubes else len(required_features(self.rule))
        check_shape("envelope.centres", self.envelope.centres, classes, in_envelope)
        described = self.level_count
        require(
            described in (in_envelope, in_envelope + channels), "the home's levels are not the envelope's"
        )
        if self.home:
            check_shape("home.means", self.home.means, classes, features)
            check_shape("home.level_spreads", self.home.level_spreads, classes, described)
        for site in (self.site, *(self.home.batches.values() if self.home else ())):
            if site:
                check_shape("site.features", site.features.gain, features)
                check_shape("site.levels", site.levels.gain, described)
        widths = [len(LEVELS) * len(tube.markers) for tube in self.tubes] or [features]
        for place in (self.home, self.site):
            if place and place.fingerprints:
                fit = [len(part.weights) for part in place.fingerprints] == widths
                require(fit, "the fingerprints are not those of the tubes or features")

    @property
    def level_count(self) -> int:
        """The number of values by which a cohort is compared with the training cohort."""
        return int((self.home.level_means if self.home else self.envelope.centres).shape[-1])

    @property
    def positive(self) -> str:
        return self.classes[-1]

    def findings(self) -> list[Finding]:
        """Return the warnings from training, which are repeated with every prediction."""
        return [
            Finding(saved.code, "warning", saved.message, channel=saved.channel) for saved in self.warnings
        ]

    def effects(self, values: Floats) -> Floats:
        """Return samples by classes by features: how far a feature moves a sample towards a class."""
        effects = self.rule.contributions(values) - self.neutral
        if len(self.classes) == 2:
            return np.concatenate([-effects, effects], axis=1)
        return effects


def required_features(rule: Rule) -> list[int]:
    """Return the indices of the features that a new table must have: those in use, or else the first."""
    if len(rule.used) == 0:
        return [0]
    return [int(index) for index in rule.used]


def panel_features(tubes: tuple[Tube, ...], kinds: tuple[str, ...]) -> list[Feature]:
    """Return the features of a panel in order: each file's own, tube by tube, and then the rare ones."""
    features = []
    for tube in tubes:
        features += tube_features(tube.name, tube.markers, kinds)
        if tube.atlas and set(kinds) & set(SHARE_KINDS):
            features += tube.atlas.features(tube.name, tube.markers)
    if "rare" in kinds:
        features += [feature for tube in tubes for feature in rare_features(tube.name, tube.markers)]
    return features


def channel_tables(tubes: Sequence[Tube]) -> list[Table]:
    """Return a table of each tube's channels. They are printed only if there is one tube, to save space."""
    tables = []
    for number, tube in enumerate(tubes, 1):
        table = replace(tube.preprocessing.table(), key=f"channels_{number}", brief=len(tubes) == 1)
        if tube.name:
            table = replace(table, title=f"Channels of {tube_title(tube.name)}")
        if tube.parent:
            table = replace(table, note=f"{table.note} Only events in {tube.parent.describe()} are used.")
        tables.append(table)
    return tables
