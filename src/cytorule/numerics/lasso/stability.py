"""How alike the features chosen in repeated runs are. `chosen` is runs by features; NaN means undefined."""

import numpy as np

from cytorule.arrays import Mask


def dice(chosen: Mask) -> float:
    """Return the mean of 2 |A ∩ B| / (|A| + |B|) over pairs of runs, leaving out pairs of empty sets.

    Random sets of k features out of P score about k / P, so large models look stable.
    """
    sets = chosen.astype(np.float64)
    sizes = sets.sum(axis=1)
    together = sizes[:, None] + sizes
    pairs = np.triu(together > 0, 1)
    if not pairs.any():
        return np.nan
    in_common = sets @ sets.T
    return float(np.mean(2 * in_common[pairs] / together[pairs]))


def empty_pairs(chosen: Mask) -> int:
    """Return the number of pairs that `dice` leaves out."""
    empty = int(np.count_nonzero(~chosen.any(axis=1)))
    return empty * (empty - 1) // 2


def nogueira(chosen: Mask) -> tuple[float, float]:
    """Return the stability of Nogueira et al. (2018), 0 by chance and 1 for equal sets, and its standard error."""
    runs = len(chosen)
    if runs < 2 or chosen.all() or not chosen.any():
        return np.nan, np.nan
    frequency, sizes, mean = chosen.mean(axis=0), chosen.mean(axis=1), chosen.mean()
    chance = mean * (1 - mean)
    stability = 1 - runs / (runs - 1) * np.mean(frequency * (1 - frequency)) / chance
    # The variance is that of each run's influence on the estimate.
    overlap = (chosen * frequency).mean(axis=1) - sizes * mean
    influence = (overlap + stability / 2 * (2 * mean * sizes - sizes - mean + 1)) / chance
    return float(stability), float(2 * influence.std() / np.sqrt(runs))
