"""Everything that is learnt inside a fold, behind one class.

Validation decides which samples train and which test, and what is made of the scores. `Trainer` does all
the learning in between: features, rule and decision. A new step that learns from the samples belongs here,
so that cross-validation, the permutation test, the check across batches and `patients study` all repeat it.
"""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients import rules
from cytorule.patients.decision import Decision
from cytorule.patients.gaps import Gaps
from cytorule.patients.labels import Labels, Split
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.learnt_features import LearntFeatures, learn_features
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.referenced import control_class
from cytorule.patients.rules import Rule
from cytorule.patients.sites.batches import adjust_batches

# The work of a fit is its samples times its shares, a statistic counting as several shares. These bear only on speed.
COST_OF_STATISTIC = 8
LEAST_WORK_FOR_THREADS = 1_000_000


@dataclass(frozen=True, eq=False)
class Fold:
    """What was learnt from a split's training samples, and the scores of its test samples by classes."""

    split: Split
    rule: Rule
    decision: Decision
    scores: Floats

    @property
    def calls(self) -> Ints:
        """The class that each test sample is called, following the method's aim."""
        return self.decision.calls(self.scores)

    @property
    def probabilities(self) -> Floats:
        """Test samples by classes, for the training mix of classes whatever the aim."""
        return self.decision.probabilities(self.scores, in_training_mix=True)


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains one method on any part of a study's samples."""

    method: Method
    data: Measurements
    labels: Labels
    seed: int = 0

    @property
    def is_quick(self) -> bool:
        """Whether a fit is made of steps too short for threads to help. The lasso's is one long step."""
        shares = int(self.data.is_share.sum())
        columns = shares + COST_OF_STATISTIC * (len(self.data.is_share) - shares)
        return self.method.name != "lasso" and len(self.labels) * columns < LEAST_WORK_FOR_THREADS

    def features(self, training_rows: Ints) -> LearntFeatures:
        """Return the features of all samples, as learnt from those at `training_rows`."""
        data = self.data
        if data.has_gaps:
            data = replace(data, values=Gaps.of(data.values[training_rows]).filled(data.values))
        features = learn_features(data, self.labels, training_rows)
        if self.method.name == "lasso" or len(set(data.roster.batches or ())) < 2:
            return features  # the paper's method has no such step
        assert data.roster.batches
        labels = self.labels.take(training_rows)
        controls = training_rows[labels.class_of == control_class(data.statistics[training_rows], labels)]
        values, batches = adjust_batches(features.values, data.roster.batches, self.labels, controls)
        return replace(features, parts=(values,), batches=batches, anchor_rows=controls)

    def train(self, split: Split) -> Fold:
        """Learn everything from the training samples, and score the test samples."""
        features, labels = self.features(split.train), self.labels.take(split.train)
        rule, decision = self.method.fit(features.of(split.train), labels, self.seed, self.data.is_share)
        return Fold(split, rule, decision, rules.scores(rule, features.of(split.test)))

    def train_on_all(self) -> Fold:
        """Learn the model that is to be saved. Its fold has no test samples."""
        return self.train(Split(train=np.arange(len(self.labels)), test=np.empty(0, np.int64)))

    def rule(self, values: Floats, training_rows: Ints, columns: Ints | None = None) -> Rule:
        """Learn only a rule, from the training samples' `values` of all features or of just these `columns`."""
        is_share = self.data.is_share if columns is None else self.data.is_share[columns]
        return self.method.fit_rule(values, self.labels.take(training_rows), self.seed, is_share)

    def scores(self, split: Split) -> Floats:
        """Return the same scores as `train`, without the cost of learning a decision."""
        features = self.features(split.train)
        return rules.scores(self.rule(features.of(split.train), split.train), features.of(split.test))
