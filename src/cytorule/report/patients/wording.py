"""How the methods for patients are described in a paper."""

from collections.abc import Sequence

from cytorule.numerics.lasso.selection import LOG10_LAMBDAS
from cytorule.patients.measurements.features import QUANTILES, RARE_SHARES
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.model import Tube
from cytorule.report.wording import preparation
from cytorule.wording import counted, joined, percent

CRITERIA = {
    "bee": "the Bayesian error estimator with a scaled-identity covariance",
    "bee-general": "the Bayesian error estimator with a general covariance",
    "cv": "{folds}-fold cross-validation",
    "loo": "leave-one-subject-out cross-validation",
    "bic": "the Bayesian information criterion",
    "ebic": "the extended Bayesian information criterion",
}
DEFAULT_METHOD = (
    "a class-balanced ridge regression on features measured against a reference class (normally the controls): "
    "each feature's z-score and its residual given the other features, both compressed logarithmically, their "
    "excess over 2 SD, and the overall distance, with less shrinkage for z-scores that differ between the classes"
)
SHARES_METHOD = (
    "It was averaged with a ridge regression on all shares of cells, and with one that added the shares most "
    "associated with the label, each weighted by its posterior probability in the training samples."
)
POPULATIONS_METHOD = (
    "A gate was named as a population if its share differed by more than a shift of all cells explained (t statistic, "
    "corrected for the number of gates by shuffling the labels) and at least half of the folds chose the same cells."
)
KINDS = {
    "mean": "each channel's mean",
    "sd": "each channel's standard deviation",
    "quantiles": f"each channel's {joined([percent(share) for share in QUANTILES])} quantiles",
    "correlations": "the correlations between channels",
    "rare": f"how far the most unusual {percent(RARE_SHARES[0])} to {percent(RARE_SHARES[-1])} of the cells lay "
    "from the cells of training controls",
    "gates": "the logit of the share of cells in each of many rectangular gates, drawn on the pooled cells without "
    "their labels",
    "clusters": "the logit of the share of cells in each k-means cluster of the pooled cells and in its unions",
}


def reading_sentences(tubes: Sequence[Tube]) -> list[str]:
    """Return the sentences on how events were read. A feature table has none."""
    if not tubes:
        return []
    sentences = []
    if tubes[0].parent:
        sentences.append(f"Only events in the gate {tubes[0].parent.describe()} were used.")
    sentences.append(preparation([tube.preprocessing for tube in tubes]))
    return sentences


def features_sentence(count: int, kinds: Sequence[str]) -> str:
    """Return what the features were. A table's have no `kinds`."""
    if not kinds:
        return f"Each sample was described by {counted(count, 'feature')} supplied as a table."
    return (
        f"Each tube was summarised by {joined([KINDS[kind] for kind in kinds])} ({count:,} features in all)."
    )


def criterion_name(criterion: str, lasso: Lasso) -> str:
    """Return a criterion's full name, with the folds and repeats of a cross-validation."""
    name = CRITERIA[criterion].format(folds=lasso.cv_folds)
    if criterion == "cv" and lasso.cv_repeats > 1:
        return f"{lasso.cv_repeats} repeats of {name}"
    return name


def lasso_sentence(lasso: Lasso) -> str:
    """Return how the models were fitted, among which a criterion then chose."""
    penalty = "a lasso penalty" if lasso.alpha == 1 else f"an elastic-net penalty (α = {lasso.alpha:g})"
    return (
        f"Features were z-scored, and logistic regression with {penalty} was fitted at {len(LOG10_LAMBDAS)} "
        f"values of log₁₀ λ from 0 to −{-LOG10_LAMBDAS[-1]:g} (Hassan et al. 2015)."
    )
