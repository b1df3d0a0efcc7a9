"""Find the gates that differ most between the classes, each holding other cells than the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.design import indicators
from cytorule.patients.explanation.tube_cells import TubeCells
from cytorule.patients.labels import Labels

MOST_POPULATIONS = 4
# When one population grows, the shares of all others fall. Those rank far lower, so a population is named only
# if it reaches this share of each earlier one's merit. A change by less than LARGE_CHANGE of all cells moves the
# others less, and asks that much less of them.
LEAST_MERIT, LARGE_CHANGE = 0.1, 0.1
# Two gates hold one population if this share of the smaller one's cells are in both.
SAME_CELLS = 0.3
# When a population grows, the rest must shrink. A gate that holds this share of the rest says no more than that.
OTHER_CELLS = 0.3
# A gate may miss a part of its population, such as the dim tail of one marker. That part's share goes up and down
# with the gate's from one sample to the next, and is set aside if their correlation is clearly above this.
IN_STEP = 0.8
# The best gate is often a corner of its population. It gives way to a gate that holds this share of its cells and
# has this share of its merit, if that takes in more of the cells that differ. Each side counts against a gate.
HELD_BY_WIDER = 0.7
MERIT_OF_WIDER = 0.4
COST_OF_SIDE = 0.9
SHUFFLES = 199  # that set the limit for a gate's t statistic
SIGNIFICANCE = 0.05  # the chance that any gate at all passes the limit when labels mean nothing


class Contrast:
    """Each column's difference between one class and the rest, within batches and pairs and given the covariates."""

    def __init__(self, values: Floats, labels: Labels) -> None:
        terms = np.hstack([indicators(labels.strata), labels.design.terms()])
        basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
        self._basis = basis[:, sizes > 1e-9 * sizes[0]]
        self._residuals = self._left_over(values)
        self._squares = np.einsum("sf,sf->f", self._residuals, self._residuals)
        self.freedom = max(len(values) - self._basis.shape[1] - 1, 1)

    def _left_over(self, columns: Floats) -> Floats:
        return columns - self._basis @ (self._basis.T @ columns)

    def of(self, targets: Mask) -> tuple[Floats, Floats]:
        """Return the differences and their standard errors, each as targets by columns, given targets by samples."""
        contrasts = self._left_over(targets.T.astype(np.float64)).T
        # The small constants keep these finite for a class that the design explains, and for a constant column.
        sizes = (contrasts**2).sum(axis=1, keepdims=True) + 1e-9
        differences = contrasts @ self._residuals / sizes
        unexplained = np.maximum(self._squares - differences**2 * sizes, 1e-9)
        return differences, np.sqrt(unexplained / self.freedom / sizes)


class Found(NamedTuple):
    """A gate whose share differs between one class and the rest."""

    cells: TubeCells
    gate: int
    of_class: int
    sign: int  # 1 if the class has more of these cells, and −1 if it has fewer
    t: float  # of the difference that a shift of all cells does not explain, in the population's best part

    @property
    def column(self) -> int:
        return int(self.cells.columns[self.gate])

    def is_like(self, other: "Found") -> bool:
        """Say whether two gates make the same claim about the same cells."""
        same_claim = self.cells is other.cells and (self.of_class, self.sign) == (other.of_class, other.sign)
        return same_claim and bool(self.cells.overlaps(self.gate)[other.gate] >= SAME_CELLS)


class Shifted(NamedTuple):
    """A channel in which one class's cells lie higher or lower as a whole."""

    cells: TubeCells
    channel: int
    of_class: int
    sign: int
    t: float


@dataclass(frozen=True, eq=False)
class _Differences:
    """One class against the rest in one tube. The arrays from `t` to `excess` have a value for each gate."""

    cells: TubeCells
    of_class: int
    shifts: Ints
    t: Floats
    own_t: Floats  # the size of t once the shifts' effect is taken off, and never more than before
    merit: Floats
    excess: Floats  # the size of the difference between the typical shares
    logits: Floats  # samples by gates
    target: Mask  # which of those samples are of the class

    def restating(self, found: Found) -> Mask:
        """Return the gates that would say the same again: those on its population, and those on all other cells.

        A part of its cells that goes the other way in the same class is news, and is not among them.
        """
        same_cells = self.cells.overlaps(found.gate)[: len(self.t)] >= SAME_CELLS
        if self.of_class != found.of_class:
            return same_cells
        the_rest = self.cells.held_of_rest(found.gate) >= OTHER_CELLS
        return np.where(self.t * found.sign > 0, same_cells | self._in_step_with(found), the_rest)

    def _in_step_with(self, found: Found) -> Mask:
        """Return the gates whose shares follow one gate's, among the samples on the side that has more of its cells."""
        own = self.logits[self.target == (found.sign > 0)]
        if len(own) <= 3:
            return np.zeros(len(self.t), dtype=bool)
        centred = own - own.mean(axis=0)
        norms = np.linalg.norm(centred, axis=0) + 1e-9
        correlations = centred[:, found.gate] @ centred / (norms * norms[found.gate])
        # By Fisher's transformation, this is the least correlation whose one-sided 95% limit is IN_STEP.
        return np.asarray(correlations > np.tanh(np.arctanh(IN_STEP) + 1.645 / np.sqrt(len(own) - 3)))

    def widened(self, gate: int) -> int:
        """Return the gate that best holds the whole population of which one gate may be a part."""
        holds_it = self.cells.held_of(gate) >= HELD_BY_WIDER
        as_telling = (self.merit >= MERIT_OF_WIDER * self.merit[gate]) & (self.t * self.t[gate] > 0)
        sides = np.bincount(self.cells.atlas.sides[:, 0])
        worth = np.where(holds_it & as_telling, self.excess * COST_OF_SIDE**sides, 0)
        return int(worth.argmax()) if worth.any() else gate


@dataclass(frozen=True, eq=False)
class Search:
    """Searches any part of a study's samples. `values` are samples by features."""

    tubes: Sequence[TubeCells]
    values: Floats
    labels: Labels

    def t_limit(self, seed: int) -> float:
        """Return the size of t that the best of all gates seldom reaches when the labels are shuffled."""
        rng = np.random.default_rng(seed)
        targets = np.vstack([self.labels.shuffled(rng).targets() for _ in range(SHUFFLES)])
        greatest = np.zeros(SHUFFLES)
        for cells in self.tubes:
            differences, errors = Contrast(self.values[:, cells.gate_columns], self.labels).of(targets)
            greatest = np.maximum(greatest, np.abs(differences / errors).reshape(SHUFFLES, -1).max(axis=1))
        return float(np.quantile(greatest, 1 - SIGNIFICANCE))

    def populations(self, rows: Ints) -> list[Found]:
        """Return the best gates in the samples at `rows`, the most important first."""
        compared = self._compare(rows)
        merits = [each.merit.copy() for each in compared]
        least = 0.0
        found: dict[Found, float] = {}  # with the merit of its gate
        for _ in range(2 * MOST_POPULATIONS):  # some turn out to be parts of an earlier one
            best = int(np.argmax([merit.max() for merit in merits]))
            own, gate = compared[best], int(merits[best].argmax())
            if merits[best][gate] <= least or len(found) == MOST_POPULATIONS:
                break
            wide = own.widened(gate)
            candidate = Found(own.cells, wide, own.of_class, int(np.sign(own.t[gate])), own.own_t[gate])
            if merits[best][wide] > 0:
                found[candidate] = own.merit[wide]
                least = max(least, LEAST_MERIT * own.merit[gate] * min(own.excess[wide] / LARGE_CHANGE, 1))
            for each, merit in zip(compared, merits, strict=True):
                if each.cells is own.cells:
                    merit[each.restating(candidate)] = 0
            merits[best][gate] = 0
        return sorted(found, key=lambda each: -found[each])

    def shifted_channels(self) -> list[Shifted]:
        """Return the channels whose best one-sided gate differs mostly because all cells moved, the clearest first."""
        found: dict[tuple[int, int], Shifted] = {}
        for each in self._compare(np.arange(len(self.labels))):
            best: dict[int, int] = {}
            for gate, (side, *others) in enumerate(each.cells.atlas.outlines):
                if not others and abs(each.t[gate]) >= abs(each.t[best.get(side.channel, gate)]):
                    best[side.channel] = gate
            for channel, gate in best.items():
                key, t = (each.cells.index, channel), abs(float(each.t[gate]))
                if (
                    each.shifts[channel]
                    and each.own_t[gate] < t / 2
                    and (key not in found or t > found[key].t)
                ):
                    found[key] = Shifted(
                        each.cells, channel, each.of_class, int(np.sign(each.shifts[channel])), t
                    )
        return sorted(found.values(), key=lambda shifted: -shifted.t)

    def _compare(self, rows: Ints) -> list[_Differences]:
        labels, compared = self.labels.take(rows), []
        for cells in self.tubes:
            values = self.values[np.ix_(rows, cells.gate_columns)]
            contrast = Contrast(values, labels)
            for of_class, target in zip(labels.scored_classes, labels.targets(), strict=True):
                (difference,), (error,) = contrast.of(target[None])
                shifts = cells.shifts(rows, target)
                beyond_shifts = np.sign(difference) * (difference - cells.effect_of(shifts))
                own_t = np.clip(beyond_shifts, 0, np.abs(difference)) / error
                # R² / (1.05 − R²), as in the classifier, times the log of the fold change. Of two gates that
                # separate the classes equally well, that prefers the purer, and a population to its complement.
                strength = own_t**2 / (1.05 * contrast.freedom + 0.05 * own_t**2)
                own, rest = _typical_shares(values, target)
                merit, excess = strength * np.abs(np.log(own / rest)), np.abs(own - rest)
                compared.append(
                    _Differences(
                        cells, of_class, shifts, difference / error, own_t, merit, excess, values, target
                    )
                )
        return compared


def _typical_shares(logits: Floats, target: Mask) -> Floats:
    """Return the shares at the mean logit of the `target` samples, and of the rest."""
    sides = np.array([target, ~target])
    return np.asarray(1 / (1 + np.exp(-(sides @ logits) / np.maximum(sides.sum(axis=1, keepdims=True), 1))))
