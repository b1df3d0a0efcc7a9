"""New samples once they have been measured and checked, whether they came as files or as a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from cytorule.arrays import Floats
from cytorule.findings import Finding, messages
from cytorule.patients.commands.predict.adjusting import Places
from cytorule.patients.measurements.files import Reading


@dataclass(frozen=True, eq=False)
class CheckedSamples:
    """The findings of every sample, and the features of those that could be measured."""

    findings: Sequence[Sequence[Finding]]  # by sample; an error withholds the call
    rows: Sequence[int]  # the samples that could be measured
    values: Floats  # those samples by the model's features
    levels: Floats  # those samples by the levels that the model's home describes
    places: Places  # for which their values and levels have been adjusted
    # By tube, those samples by the values that fingerprints are made of. A table that lacks a feature has none.
    identifying: Sequence[Floats] = ()
    notes: tuple[Finding, ...] = ()  # about the sheet as a whole
    readings: Sequence[Sequence[Reading]] = ()  # `rows` by tubes; a table has none


def rows_without_errors(findings: Sequence[Sequence[Finding]]) -> list[int]:
    """Return the samples that may still get a call."""
    return [row for row, own in enumerate(findings) if not messages(own, "error")]
