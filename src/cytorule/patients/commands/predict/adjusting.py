"""Adjust new samples for the site that the model was calibrated for, or for their training batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.findings import Finding
from cytorule.patients import rules
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.mixes import Comparison
from cytorule.patients.sites.saved import Home, Site
from cytorule.wording import listing

UNKNOWN_BATCH = Finding(
    "unknown_batch",
    "flag",
    "it is from no training batch, and its call depends on which of them it is most like; name its batch, or "
    "calibrate the model for it",
)
# Another site may also call its batches 1 and 2. So a name is not believed if another correction, or none, raises the
# samples' log likelihood by this much in all, and by as much for each as a misfit of one SD costs.
LEAST_PROOF, LEAST_PROOF_EACH = 5.0, 0.5


@dataclass(frozen=True, eq=False)
class Places:
    """The site or training batch of each measured sample, or None, and what there is to say about that."""

    sites: Sequence[Site | None]
    notes: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, model: PatientModel, roster: Roster, rows: Sequence[int], levels: Floats) -> Self:
        """Return the places of the samples at `rows`, whose `levels` have not been adjusted."""
        home = model.home
        if model.site or not (home and home.batches and roster.batches):
            return cls([model.site] * len(rows))
        names = np.array(roster.batches)[list(rows)]
        known = [name for name in home.batches if name in names]
        believed = [name for name in known if _fits(home, name, levels[names == name])]
        notes = []
        if believed:
            message = (
                f"Samples of batch {listing(believed)} were corrected as the training batch of that name was. If "
                "theirs is another batch, give it a new name."
            )
            notes.append(Finding("training_batch", "note", message))
        if doubted := [name for name in known if name not in believed]:
            message = (
                f"The samples of batch {listing(doubted)} do not read like the training batch of that name, so they "
                "were taken for a new batch."
            )
            notes.append(Finding("other_batch", "warning", message))
        return cls([home.batches[name] if name in believed else None for name in names], tuple(notes))

    def features(self, values: Floats) -> Floats:
        """Return the samples' features as they would have read in training."""
        pairs = zip(self.sites, values, strict=True)
        return np.reshape([site.features.apply(own) if site else own for site, own in pairs], values.shape)

    def levels(self, levels: Floats) -> Floats:
        """Return the samples' levels as they would have read in training."""
        pairs = zip(self.sites, levels, strict=True)
        return np.reshape([site.levels.apply(own) if site else own for site, own in pairs], levels.shape)

    def least_known(self, among: Sequence[int]) -> Site | None:
        """Return the site with the fewest subjects among these samples', unless one of them has none."""
        sites = [site for place in among if (site := self.sites[place])]
        return min(sites, key=lambda site: site.subjects) if len(sites) == len(among) else None


def _fits(home: Home, name: str, levels: Floats) -> bool:
    def log_fit(adjusted: Floats) -> float:
        return Comparison(adjusted, home.level_means, home.level_spreads, home.subjects).log_fit_in_place()

    by_name = {each: log_fit(site.levels.apply(levels)) for each, site in home.batches.items()}
    lead = max(log_fit(levels), *by_name.values()) - by_name[name]
    return lead < max(LEAST_PROOF, LEAST_PROOF_EACH * len(levels))


def depends_on_batch(model: PatientModel, places: Places, values: Floats) -> list[int]:
    """Return which samples were not adjusted, and would be called otherwise under some training batch's adjustment."""
    if model.home is None or not model.home.batches or not len(values):
        return []
    ways = [values, *(site.features.apply(values) for site in model.home.batches.values())]
    calls = np.array([model.decision.calls(rules.scores(model.rule, way)) for way in ways])
    return [place for place in np.flatnonzero(np.ptp(calls, axis=0)).tolist() if not places.sites[place]]
