"""Finding a sample's drift: roughly on a few events, and then exactly on a few of every kind."""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.description import Description
from cytorule.numerics.alignment.mixture import shuffled
from cytorule.numerics.alignment.newcomers import folded_in
from cytorule.numerics.alignment.search import Ending, Fit, Search
from cytorule.numerics.alignment.shapes import BRIGHT_STAIN, GAIN, SHAPES

FEWEST_EVENTS = 50  # with fewer, nothing is corrected
FIRST_EVENTS = 600
EVENTS_PER_COMPONENT = 80  # so many place a component twice as exactly as it is trusted
# The change to other events moves the cells by about 0.05 spreads, so the first climb need be no more exact.
ROUGHLY, EXACTLY = Ending(rounds=6, settled=0.05), Ending(rounds=10, settled=0.005)
# A gain can move the cells so far that they would be taken for other populations. So the search also starts from
# the best of these logs of the gain in each channel, which reach from a fifth to five times.
TRIED_GAINS = np.linspace(-1.6, 1.6, 21)
LEAST_GAIN_FOR_SECOND_START = 0.2
# A change of the bright cells' stain by more than this must raise the sample's log likelihood by a fixed amount,
# beyond chance, and by a little for each cell whose class it changes, beyond the misfit of the description.
CHECKED_STAIN = 0.3
PROOF, PROOF_PER_CELL = 15.0, 0.25


@dataclass(frozen=True)
class Alignment:
    """What `align` found in one sample.

    Attributes
    ----------
    correction
        Puts the sample's values on the training scale.
    class_shares
        The share of each class in the corrected sample, as the description sees it.
    unlike_share
        The share of the corrected events that lie beyond the edge of the training events. In training it is 0.001.
    """

    correction: Correction
    class_shares: Floats
    unlike_share: float


def align(description: Description, values: Floats) -> Alignment:
    """Return the alignment of one sample's events. See `Aligner.align`."""
    return Aligner(description).align(values)


class Aligner:
    """Aligns any number of samples with one description."""

    def __init__(self, description: Description) -> None:
        self._description, self._search = description, Search(description)
        self._under_gains = _under_gains(description)

    def align(self, values: Floats) -> Alignment:
        """Return the alignment of a sample's events, given on the model's scale as events by channels.

        It depends only on the events, and not on their order. Those with a value that is not finite are ignored.
        The time grows with their number, so give no more than it takes to hold some dozens of the rarest class.
        """
        description, values = self._description, np.asarray(values, dtype=np.float64)
        order = shuffled(values)
        values = values[order[np.asarray(np.isfinite(values).all(axis=1))[order]]]
        if len(values) < FEWEST_EVENTS:
            return Alignment(Correction.none(description.channels), description.class_shares, 0.0)
        return self._without_newcomers(description.drifts.pulled_in(values))

    def _without_newcomers(self, values: Floats) -> Alignment:
        """Align the events, and do so again without any new population that this has folded in among the others."""
        description = self._description
        fit, counts = self._likeliest(values)
        correction = description.drifts.correction(fit.amounts)
        is_new = folded_in(description, fit.sharing.shares, correction, values)
        if is_new.any() and np.count_nonzero(~is_new) >= FEWEST_EVENTS:
            rest = self._without_newcomers(values[~is_new])
            unlike = description.is_beyond(rest.correction.apply(values), 1.0)
            return replace(rest, unlike_share=float(unlike.mean()))
        unlike = fit.sharing.distances.min(axis=0) > description.edge**2
        return Alignment(
            correction, self._search.class_shares(fit), float(np.average(unlike, weights=counts))
        )

    def _likeliest(self, values: Floats) -> tuple[Fit, Floats]:
        """Return the fit to some of these shuffled events, and the number of events that each stands for."""
        description, search = self._description, self._search
        first = values[:FIRST_EVENTS]
        counts = np.full(len(first), len(values) / len(first))
        still, matched = np.zeros((description.channels, SHAPES)), _matching_gains(self._under_gains, first)
        starts = [still, matched] if np.abs(matched).max() > LEAST_GAIN_FOR_SECOND_START else [still]
        fits = [search.climb(first, counts, start, description.shares, ROUGHLY) for start in starts]
        fit = max(fits, key=lambda fit: fit.log_posterior)

        rows, counts = _some_of_each(description, values, fit)
        # A class that the first events missed must not start out as absent.
        shares = (fit.sharing.shares + description.shares) / 2
        fit = search.climb(values[rows], counts, fit.amounts, shares, EXACTLY)
        return _without_unproven_stains(search, values[rows], counts, fit), counts


def _without_unproven_stains(search: Search, values: Floats, counts: Floats, fit: Fit) -> Fit:
    """Return the fit without any large change of stain that the events do not bear out.

    If a class is absent, the brightest of the other cells can be stretched to fill its place. That hardly makes
    the sample likelier, whereas a class that is there but dim fits badly without the stretch.
    """
    for channel in np.flatnonzero(np.abs(fit.amounts[:, BRIGHT_STAIN]) > CHECKED_STAIN):
        amounts = fit.amounts.copy()
        amounts[channel, BRIGHT_STAIN] = 0
        plainer = search.fit(values, counts, amounts, fit.sharing.shares, rounds=15)
        renamed = np.maximum(search.class_shares(fit) - search.class_shares(plainer), 0).sum()
        if fit.log_likelihood - plainer.log_likelihood < PROOF / counts.sum() + PROOF_PER_CELL * renamed:
            fit = plainer
    return fit


def _under_gains(description: Description) -> Floats:
    """Return the mean and the spread that the training cells would have: tried gains by those two by channels."""
    points = np.concatenate(
        [description.means - description.spreads, description.means + description.spreads]
    )
    weights = np.tile(description.shares, 2) / (2 * description.shares.sum())
    amounts, moments = np.zeros((description.channels, SHAPES)), []
    for gain in TRIED_GAINS:
        amounts[:, GAIN] = gain
        moved = description.drifts.correction(amounts).undo(points)
        centre = weights @ moved
        moments.append([centre, np.sqrt(weights @ (moved - centre) ** 2)])
    return np.array(moments)


def _matching_gains(under_gains: Floats, values: Floats) -> Floats:
    """Return the amounts of gain that best give the training cells the sample's mean and spread in each channel."""
    values = np.clip(values, *np.quantile(values, [0.005, 0.995], axis=0))
    misfits = ((under_gains - [values.mean(axis=0), values.std(axis=0)]) ** 2).sum(axis=1)
    amounts = np.zeros((values.shape[1], SHAPES))
    amounts[:, GAIN] = TRIED_GAINS[misfits.argmin(axis=0)]
    return amounts


def _some_of_each(description: Description, values: Floats, fit: Fit) -> tuple[Ints, Floats]:
    """Return a few events of each component, however rare, and the number of events that each stands for."""
    nearest, _ = description.nearest(description.drifts.correction(fit.amounts).apply(values))
    order, sizes = np.argsort(nearest, kind="stable"), np.bincount(nearest)
    places = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)  # of each within its component
    rows = order[places < EVENTS_PER_COMPONENT]
    return rows, np.maximum(sizes / EVENTS_PER_COMPONENT, 1)[nearest[rows]]
