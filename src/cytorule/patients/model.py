"""A saved patient classifier, with all that it takes to measure, check and call a new sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, check_shape
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.patients.measurements.features import KINDS, Feature, rare_features, tube_features, tube_title
from cytorule.patients.measurements.sketches import Landmarks
from cytorule.patients.rules import Decision, Rule
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import LEVELS, RAW_QUANTILES, Limits
from cytorule.qc.drift import Brightness, Envelope
from cytorule.result import Table


class Tube(Struct, frozen=True):
    """How one tube of the panel is read, what its training files looked like, and its controls' cells."""

    name: str
    preprocessing: Preprocessing
    parent: Population | None = None
    limits: Limits | None = None
    controls: tuple[Landmarks, ...] = ()

    def __post_init__(self) -> None:
        widths = [len(landmarks.spread) for landmarks in self.controls]
        if set(widths + ([len(self.limits.floor)] if self.limits else [])) - {len(self.markers)}:
            raise ValueError(f"tube '{self.name}' does not describe the same channels throughout")

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(self.preprocessing.names)


class SavedWarning(Struct, frozen=True):
    """A `Finding` about the training, as a model file holds it. It has no field that could name a sample."""

    code: str
    message: str
    channel: str | None = None


class PatientModel(Struct, frozen=True, tag="patients"):
    """The positive class is the last of `classes`. A model fitted to a feature table has no tubes."""

    method: str
    classes: tuple[str, ...]
    kinds: tuple[str, ...]
    tubes: tuple[Tube, ...]
    features: tuple[Feature, ...]
    rule: Rule
    decision: Decision
    ranges: Floats  # classes by (lowest, median, highest) by features, in training
    neutral: Floats  # heads by features: the contributions of a sample half-way between the classes
    envelope: Envelope  # of every tube's channel levels, or of a table's used features
    brightness: Brightness | None = None  # of every tube's channels
    warnings: tuple[SavedWarning, ...] = ()

    def __post_init__(self) -> None:
        classes, width = len(self.classes), len(self.features)
        if classes < 2 or not set(self.kinds) <= set(KINDS):
            raise ValueError("a model needs two classes or more, and known kinds of feature")
        heads = 1 if classes == 2 else classes
        check_shape("rule.centre", self.rule.centre, width)
        check_shape("rule.intercepts", self.rule.intercepts, heads)
        check_shape("decision.offsets", self.decision.offsets, classes)
        check_shape("ranges", self.ranges, classes, 3, width)
        check_shape("neutral", self.neutral, heads, width)
        channels = sum(len(tube.markers) for tube in self.tubes)
        if self.brightness:
            check_shape("brightness.centres", self.brightness.centres, classes, channels, len(RAW_QUANTILES))
        levels = len(LEVELS) * channels
        check_shape("envelope.centres", self.envelope.centres, classes, levels or len(watched(self.rule)))
        if self.tubes and list(self.features) != panel_features(self.tubes, self.kinds):
            raise ValueError("the features are not those of the tubes")
        if any(tube.limits is None or bool(tube.controls) != ("rare" in self.kinds) for tube in self.tubes):
            raise ValueError("a tube lacks its limits or its controls")

    @property
    def positive(self) -> str:
        return self.classes[-1]

    def findings(self) -> list[Finding]:
        """Return the warnings from training, which are repeated with every prediction."""
        return [
            Finding(saved.code, "warning", saved.message, channel=saved.channel) for saved in self.warnings
        ]

    @property
    def cautions(self) -> list[str]:  # TRANSITIONAL
        return [saved.message for saved in self.warnings]

    def effects(self, X: Floats) -> Floats:
        """Return samples by classes by features: how far a feature moves a sample towards a class."""
        moved = self.rule.contributions(X) - self.neutral
        return np.concatenate([-moved, moved], axis=1) if moved.shape[1] == 1 else moved


def watched(rule: Rule) -> list[int]:
    """Return the features that a new table must have: those in use, or the first if none is."""
    return rule.used.tolist() or [0]


def panel_features(tubes: tuple[Tube, ...], kinds: tuple[str, ...]) -> list[Feature]:
    """Return the features of a panel in order: each file's own, tube by tube, and then the rare ones."""
    features = [feature for tube in tubes for feature in tube_features(tube.name, tube.markers, kinds)]
    if "rare" in kinds:
        features += [feature for tube in tubes for feature in rare_features(tube.name, tube.markers)]
    return features


def channel_tables(tubes: Sequence[Tube]) -> list[Table]:
    """Return each tube's channels; only a single tube's are short enough to print."""
    found = []
    for number, tube in enumerate(tubes, 1):
        table = tube.preprocessing.table()
        gate = f" Only events in {tube.parent.describe()} are used." if tube.parent else ""
        title = f"Channels of {tube_title(tube.name)}" if tube.name else table.title
        brief = len(tubes) == 1
        found.append(
            replace(table, key=f"channels_{number}", title=title, note=table.note + gate, brief=brief)
        )
    return found
