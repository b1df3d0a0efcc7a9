"""Simulated cells whose true yield and leak are known, and a short way to fit them."""

import numpy as np
import pandas as pd

import cytorule

CHANNELS = ["CD45", "CD34", "CD19"]


def frame(counts, shifts, seed=0, **columns):
    """Gaussian classes that differ in CD45 alone."""
    label = np.repeat(list(counts), list(counts.values()))
    values = np.random.default_rng(seed).normal(size=(len(label), 3))
    values[:, 0] += np.repeat(shifts, list(counts.values()))
    return pd.DataFrame(values, columns=CHANNELS).assign(label=label, **columns)


def fit(data, **options):
    return cytorule.cells.fit(
        **{"data": data, "label": "label", "keep": "good", "method": "lda", "transform": "none", **options}
    )


def kept(result, data):
    return result.model.score(data[CHANNELS].to_numpy()) > result.model.cutoff
