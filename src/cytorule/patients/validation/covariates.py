"""What a study's covariates achieve alone, beside what the cells add to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytorule.patients.methods.training import Fold
from cytorule.patients.multinomial import log_odds_weights
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.intervals import Estimate


@dataclass(frozen=True)
class CovariateFigures:
    """Held-out AUCs of the covariates `alone`, and of the cells between samples with the same covariates."""

    names: tuple[str, ...]
    alone: Estimate
    cells_beyond: Estimate


def covariate_figures(held_out: HeldOut, folds: Sequence[Fold]) -> CovariateFigures | None:
    """Return the figures if the study has covariates. Their logistic regression is tested on the same folds."""
    labels = held_out.labels
    if not labels.design.covariate_columns:
        return None
    terms = np.column_stack([np.ones(len(labels)), labels.design.covariates])
    scores = []
    for fold in folds:
        train, test = fold.split.train, fold.split.test
        weights = log_odds_weights(terms[train], labels.class_of[train], len(labels.classes))
        # The intercept is left out, since it only reflects how the classes fell into the folds.
        scores.append(terms[test, 1:] @ weights[1:])
    alone = replace(held_out, scores=np.concatenate(scores))
    return CovariateFigures(labels.design.covariate_columns, alone.auc, held_out.adjusted_auc)
