"""A gate that was adjusted for each sample, and the choice of the one form that a model carries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating.population import Population
from cytorule.gating.sample_gates import fingerprint
from cytorule.wording import percent

# Each candidate is tried on each file, so both are limited. These many events give an overlap to about 1%.
MOST_CANDIDATES = 24
EVENTS_COMPARED = 10_000


class AdjustedGate(NamedTuple):
    """A population in several training files."""

    own: list[Population]  # for each sample, in order
    carried: Population  # for new files
    findings: list[Finding]


def most_typical(name: str, own: Sequence[Population], samples: Sequence[Sample]) -> AdjustedGate:
    """Return the samples' gates, with the one that best reproduces every sample's own population.

    Agreement is the share of the events in either gate that are in both.
    """
    # Sorting keeps the choice from depending on the order of the files.
    owners: dict[bytes, int] = {}
    for number in sorted(
        range(len(own)), key=lambda number: (samples[number].name, fingerprint(own[number]))
    ):
        owners.setdefault(fingerprint(own[number]), number)
    candidates = list(owners.values())[:: -(-len(owners) // MOST_CANDIDATES)]

    agreement = np.zeros((len(candidates), len(samples)))
    for column, sample in enumerate(samples):
        events = sample.preview(EVENTS_COMPARED)
        wanted = own[column].bind(sample)(events)
        for row, candidate in enumerate(candidates):
            try:
                found = own[candidate].bind(sample)(events)
            except CytoruleError:  # it is drawn on a channel that this file lacks
                agreement[row, column] = -len(samples)  # so it loses to any gate that suits every file
                continue
            either = np.count_nonzero(found | wanted)
            agreement[row, column] = np.count_nonzero(found & wanted) / either if either else 1

    best = int(np.sort(agreement, axis=1).sum(axis=1).argmax())
    chosen, worst = candidates[best], int(agreement[best].argmin())
    message = (
        f"'{name}' is adjusted per sample, and each training file was gated with its own. The model carries "
        f"that of {samples[chosen].name}, which is most like the others, and applies it to new files. It "
        f"agrees least with that of {samples[worst].name}: of the events in either gate, "
        f"{percent(max(agreement[best, worst], 0))} are in both."
    )
    finding = Finding("gate_adjusted_per_sample", "warning", message, sample=samples[chosen].name)
    return AdjustedGate(list(own), own[chosen], [finding])
