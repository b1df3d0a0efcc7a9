"""The boosting libraries that the flexible method is compared with, each on one thread."""

from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier


def catboost() -> CatBoostClassifier:
    return CatBoostClassifier(iterations=300, depth=6, thread_count=1, verbose=0, allow_writing_files=False)


def xgboost() -> XGBClassifier:
    return XGBClassifier(n_jobs=1)


def lightgbm() -> LGBMClassifier:
    """Without a penalty on the leaves, which is its default, LightGBM can diverge when a class is rare."""
    return LGBMClassifier(reg_lambda=1, n_jobs=1, force_col_wise=True, verbose=-1)
