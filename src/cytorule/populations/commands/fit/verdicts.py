"""What validation showed of each population."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.agreement import mean_of_known
from cytorule.populations.methods.validation import Validation
from cytorule.populations.model import TRUSTED_F1
from cytorule.populations.numbering import Numbering

NOTABLE_LOSS = 0.02  # a smaller share of a population's cells is not worth naming as a confusion


@dataclass(frozen=True)
class Verdict:
    """One population's held-out agreement with the manual gates. A figure is None if it had no cells to rest on.

    Attributes
    ----------
    cells
        The number that were gated by hand.
    f1, lowest_f1
        The mean over the samples, and that of the worst.
    manual_share, named_share
        Its mean share of all events, by hand and by the model.
    confused_with, confused_share
        What its missed cells were most often named, and the share of all its cells that went there.
    """

    name: str
    path: str
    number: int
    cells: int
    f1: float | None
    lowest_f1: float | None
    recall: float | None
    precision: float | None
    manual_share: float | None
    named_share: float | None
    confused_with: str | None
    confused_share: float | None
    trusted: bool

    def summary(self) -> dict[str, Any]:
        return asdict(self)


def known(value: Any) -> float | None:
    """Return a number, or None for NaN."""
    return None if np.isnan(value) else float(value)


def verdicts(examples: Examples, validation: Validation) -> list[Verdict]:
    """Return a verdict for each population, in the order of the tree."""
    tree, agreement = examples.hierarchy.tree, validation.held_out
    numbering = Numbering.of(examples.hierarchy)
    found = []
    for each, own_numbers in enumerate(numbering.ranges):
        manual, named, both = (
            float(np.nansum(counts[:, each]))
            for counts in (agreement.manual, agreement.named, agreement.both)
        )
        same_column = [n for n in own_numbers if numbering.columns[n - 1] == numbering.columns[each]]
        lost = validation.confusion[same_column].sum(axis=0)
        lost[own_numbers] = 0
        notable = lost.max() > NOTABLE_LOSS * manual
        f1 = known(agreement.by_population[each])
        verdict = Verdict(
            name=tree.names[each],
            path=tree.paths[each],
            number=each + 1,
            cells=round(manual),
            f1=f1,
            lowest_f1=None if f1 is None else float(np.nanmin(agreement.f1[:, each])),
            recall=both / manual if manual else None,
            precision=both / named if named else None,
            manual_share=known(mean_of_known(agreement.manual[:, each] / agreement.events)),
            named_share=known(mean_of_known(agreement.named[:, each] / agreement.events)),
            confused_with=numbering.words[lost.argmax()] if notable else None,
            confused_share=float(lost.max() / manual) if notable else None,
            trusted=f1 is not None and f1 >= TRUSTED_F1,
        )
        found.append(verdict)
    return found
