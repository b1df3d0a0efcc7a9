"""The compensation step: which matrix a file gets, and how it mixes the file's columns."""

from cytorule.data.channels import find_detector
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError


def detector_columns(sample: Sample, spillover: Spillover) -> list[int]:
    """Return the file's column for each detector of a matrix."""
    columns = [find_detector(sample, name) for name in spillover.channels]
    if len(set(columns)) < len(columns):
        raise CytoruleError(
            f"The spillover matrix names a channel of {sample.name} twice.",
            code="invalid_matrix",
            sample=sample.name,
        )
    return columns
