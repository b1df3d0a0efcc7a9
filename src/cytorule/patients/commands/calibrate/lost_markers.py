"""Markers that have no usable signal at a site. No gain brings them back, so the model does without them."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from cytorule.arrays import Mask
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.from_files import FAULTS
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.home import home_of, levels_per_channel
from cytorule.patients.sites.saved import Adjustment, Site
from cytorule.wording import listing, percent

MOST_LOST = 1 / 3  # of what tells the classes apart; a model that loses more has to be trained again


def lost_markers(model: PatientModel, checked: CheckedSamples) -> tuple[str, ...]:
    """Return the markers that look dead or saturated in most local files, or refuse if the model needs them."""
    counts = Counter(
        marker
        for own in checked.findings
        for marker in {each.channel for each in own if each.code in FAULTS and each.channel}
    )
    lost = tuple(sorted(marker for marker, count in counts.items() if count > len(checked.findings) / 2))
    if not lost or not model.tubes:
        return ()
    if (share := share_of_score(model, lost)) > MOST_LOST:
        raise CytoruleError(
            f"Most local samples have no usable signal for {listing(lost)}, on which {percent(share)} of the model's "
            f"evidence rests. Check the staining and the detector, or fit again with other {option('channels')}.",
            code="dead_channel",
            parameter="source",
            channel=lost[0],
        )
    return lost


def share_of_score(model: PatientModel, markers: Collection[str]) -> float:
    """Return these markers' part of the difference between the classes' scores, among features that name markers."""
    parts = np.ptp(model.rule.contributions(home_of(model).means), axis=0).sum(axis=0)
    every = {marker for tube in model.tubes for marker in tube.markers}
    total = parts[_features_of(model, every)].sum()
    return float(parts[_features_of(model, markers)].sum() / total) if total else 1.0


def without(model: PatientModel, site: Site) -> Site:
    """Return the site with every feature and level of its lost markers held half-way between the classes."""
    is_lost = np.repeat(
        [marker in site.lost for tube in model.tubes for marker in tube.markers], levels_per_channel(model)
    )
    features = site.features.holding(_features_of(model, site.lost), home_of(model).means.mean(axis=0))
    levels = site.levels.holding(is_lost, home_of(model).level_means.mean(axis=0))
    return Site(site.subjects, features, levels, site.fingerprints, site.lost)


def only_without(model: PatientModel, markers: tuple[str, ...]) -> Site:
    """Return a site that adjusts nothing yet, but whose files are not refused for these markers."""
    features, levels = Adjustment.none(len(model.features)), Adjustment.none(model.level_count)
    return Site(1, features, levels, lost=markers)


def _features_of(model: PatientModel, markers: Collection[str]) -> Mask:
    """Clusters and rare features use all markers alike, and so belong to none."""
    return np.array(
        [
            feature.kind not in ("clusters", "rare") and not set(feature.markers).isdisjoint(markers)
            for feature in model.features
        ]
    )
