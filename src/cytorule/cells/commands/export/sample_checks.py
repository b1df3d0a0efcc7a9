"""Whether the rule suits the sample that an export is made for."""

import numpy as np

from cytorule.cells.commands.apply.sorting import Sorting
from cytorule.cells.model import CellModel
from cytorule.data.sample import TRANSFORMED_TOP, Sample, is_small
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.preprocessing.channel_kinds import is_scatter
from cytorule.preprocessing.scale_choice import TRANSFORMED
from cytorule.preprocessing.scales import Linear

# The sample is judged on events spread over it, which is much quicker than reading it all. If a rare parent
# gate leaves too few of them to compare with training, the next size is tried.
PREVIEW_SIZES = (4_000, 40_000, 400_000)
ENOUGH_IN_PARENT = 1_000

# Values count as raw if they exceed those of training, and any transformed value, by this factor. A brighter
# sample cannot do that on a logarithmic scale, and raw values do so by orders of magnitude.
RAW_FACTOR = 2

MACSQUANT_RANGE = 1_000  # its raw values run from 0 to this, so dim ones are as small as transformed ones


def transformed_channels(model: CellModel) -> list[int]:
    """Return the model's channels whose training values had been transformed by another program."""
    preprocessing = model.preprocessing
    transformed = [reason == TRANSFORMED for reason in preprocessing.reasons]
    if preprocessing.learnt_in_format_1:
        # Format 1 did not record this when no transform was asked for, so the training values have to tell.
        for number, (channel, scale) in enumerate(
            zip(preprocessing.channels, preprocessing.scales, strict=True)
        ):
            if isinstance(scale, Linear) and not channel.integer and not is_scatter(channel):
                has_raw_range = channel.range == MACSQUANT_RANGE
                transformed[number] |= not has_raw_range and is_small(model.reference.landmarks[number])
    return np.flatnonzero(transformed).tolist()


def check_sample(model: CellModel, sample: Sample) -> None:
    """Refuse a sample that is empty, or that is raw where the training values were transformed."""
    if not sample.events:
        raise CytoruleError(
            f"{sample.name} has no events to check the export on. Give {option('sample')} another file.",
            code="no_events",
            parameter="sample",
            sample=sample.name,
        )
    channels = transformed_channels(model)
    if not channels:
        return
    values = model.preprocessing.bind(sample).scaled(sample.preview(PREVIEW_SIZES[0]))[:, channels]
    training_top = np.abs(model.reference.landmarks[channels]).max()
    sample_top = np.quantile(np.nan_to_num(np.abs(values)), 0.99, axis=0).max()  # leaving out outliers
    if sample_top > RAW_FACTOR * max(training_top, TRANSFORMED_TOP):
        raise CytoruleError(
            f"The rule was learnt on values that were already transformed (up to {training_top:,.4g}), and "
            f"{sample.name} holds raw ones (up to {sample_top:,.0f}), so the export would select the wrong "
            "cells. Fit the rule to the raw FCS files.",
            code="raw_sample_for_transformed_rule",
            parameter="sample",
            sample=sample.name,
        )


def sample_flags(model: CellModel, sample: Sample) -> list[Finding]:
    """Return the flags that `cells apply` would give the sample. Their messages do not name it."""
    for size in PREVIEW_SIZES:
        events = sample.preview(size)
        sorting = Sorting(model, sample.holding(events))
        sorting.decide(events)
        applied = sorting.account()
        if applied.scored >= ENOUGH_IN_PARENT or sample.events <= size:
            break
    return [finding for finding in applied.findings if finding.severity == "flag"]
