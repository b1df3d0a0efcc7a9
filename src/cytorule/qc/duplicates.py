"""Tubes that were given twice. A rule that is tested on a copy of its training data looks better than it is.

A sample sheet's files are compared as the sheet is read, so that the message can name its rows.
"""

from collections.abc import Sequence

from cytorule.data.duplicates import identical_samples
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.wording import joined


def refuse_duplicates(samples: Sequence[Sample]) -> None:
    """Refuse samples that hold the same events, whatever their names and keywords say."""
    groups = [[samples[index].name for index in group] for group in identical_samples(samples)]
    if groups:
        faults = " ".join(f"{joined(names)} hold the same events." for names in groups)
        raise CytoruleError(f"{faults} Give each file once.", code="duplicate_file", sample=groups[0][-1])
