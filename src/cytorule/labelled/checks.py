"""Faults in the training tubes that a rule would learn in place of the cells."""

from itertools import chain

import numpy as np

from cytorule.data.sample import Sample
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.wording import joined, listing

DEAD_FROM = 500  # events that all have one value


def dead_channels(scaling: Preprocessing, samples: list[Sample]) -> dict[str, str]:
    """Return the channels that have one value throughout some file. Any rule could tell that file by it."""
    files: dict[str, list[str]] = {}
    for sample in samples:
        if len(samples) > 1 and sample.events >= DEAD_FROM:
            raw = sample.preview(4 * DEAD_FROM)[:, scaling.bind(sample).columns]
            for j in np.flatnonzero((raw == raw[0]).all(axis=0)):
                files.setdefault(scaling.channels[j].title, []).append(sample.name)
    return {title: f"one value throughout {listing(names, 4)}" for title, names in files.items()}


def other_settings(scaling: Preprocessing, samples: list[Sample]) -> list[str]:
    """Say how the files differ in the way they were measured, which a rule cannot tell from biology."""
    files: dict[str, list[str]] = {}
    for sample in samples[1:]:
        for change in chain(*scaling.changes(sample)):
            files.setdefault(change.replace("in training", f"in {samples[0].name}", 1), []).append(
                sample.name
            )
    found = [f"{listing(names, 4)}: {change}" for change, names in files.items()][:5]
    if len(scaling.instruments) > 1:
        found.append(f"The files were measured on {joined(scaling.instruments)}")
    return [f"{change}. The rule may learn this difference instead of the cells'." for change in found]
