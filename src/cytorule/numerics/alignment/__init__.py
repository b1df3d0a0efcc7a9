"""Aligning a new sample with the training cells, without labels.

`describe` sums up each training class as a few Student-t components. `align` then finds, for each channel, the
mix of `drifts` under which a sample is likeliest. The share of every component is free, so a change of
composition is not mistaken for drift. The result is a `Correction`, which puts the sample on the training scale.
"""

from cytorule.numerics.alignment.aligning import Aligner, Alignment, align
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.describing import describe
from cytorule.numerics.alignment.description import Description

__all__ = ["Aligner", "Alignment", "Correction", "Description", "align", "describe"]
