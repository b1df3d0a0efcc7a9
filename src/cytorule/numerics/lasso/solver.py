"""An active-set quasi-Newton method that follows the penalised logistic path.

A column is "active" if its coefficient may be non-zero. With the active columns and their signs held fixed
the objective is smooth, so each penalty takes three moves:

1. Guess the solution by extrapolating the earlier ones in log λ.
2. Take Newton steps. A step stops where a coefficient reaches zero, and that column is dropped.
3. Admit the inactive columns that break the optimality condition |gradient| ≤ `l1`, and return to 2 if any do.

The inverse Hessian is held as ``basis.T @ basis / scale``. Admitting a feature is a Gram-Schmidt step on
that basis, dropping one is a reflection, and every Newton step corrects it by the BFGS formula, so it is
seldom rebuilt. `scale` follows the total weight, which shrinks with λ once the classes are separated.

The objective is summed over samples, so `l1` and `l2` are n λ α and n λ (1 − α). `k` counts the active
columns, of which the first is the intercept. A "slot" is a position among them, and `a` runs over slots,
`i` over samples and `j` over columns.
"""

import math
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.small_matrix import (
    Rows,
    add_outer,
    combine,
    decay,
    dot,
    padded,
    padded_zeros,
    project,
)

TOLERANCE = 8e-5  # of the optimality conditions, relative to λ
STRIDE = 0.7  # a penalty below this share of the last one is approached in stages, so that guesses stay good
MOST_STEPS = 5000  # Newton steps for one penalty, after which the fit is refused
MOST_SHORTENINGS = 200  # of one Newton step
ROUNDING = 2e-16  # the relative error of one operation in double precision


class Work(NamedTuple):
    """The arrays that the kernels read and write. They are allocated once, for the whole path."""

    columns: Floats  # ones, then the centred features, each as a row
    basis: Floats  # a square root of the inverse Hessian, slots by slots
    history: Floats  # by slot: the last solution, and its first and second backward differences
    # By sample:
    label: Floats  # ±1, and 0 in the padding
    score: Floats  # the log odds
    residual: Floats  # probability less outcome
    weight: Floats  # p (1 − p), the curvature of the loss
    screened: Floats  # the residual when `bound` was last brought up to date
    spare: Floats  # scratch space
    # By column:
    mean: Floats
    norm: Floats
    bound: Floats  # an upper bound on the size of the gradient; −∞ for an active column
    # By slot:
    beta: Floats  # the coefficients, the intercept first
    sign: Floats
    gradient: Floats
    whitened: Floats  # basis @ gradient
    step: Floats
    u: Floats  # scratch space
    v: Floats  # scratch space
    active: Rows  # the column in each slot
    every: Rows  # 0, 1, 2, ..., to pass as `rows` when all the rows of `basis` are meant
    # By candidate, an inactive column that may break its optimality condition:
    candidates: Rows
    candidate_gradient: Floats


def follow_path(X: Floats, y: Mask, lambdas: Floats, order: Ints, alpha: float) -> tuple[Floats, Floats, int]:
    """Return coefficients, intercepts and how many penalties converged, taking them in falling `order`."""
    n, width = X.shape
    # A lasso solution has at most n features, but a few more may be active on the way to it.
    most_features = min(width, n + n // 4 + 8) if alpha == 1 else width
    extra = 4  # the intercept, and the three spare entries that `small_matrix` needs
    slots = most_features + extra
    label, score, residual, weight, screened, spare = padded_zeros(6, n)
    mean, norm, bound, beta, sign, gradient, whitened, step, u, v, candidate_gradient = padded_zeros(
        11, width + extra
    )
    active, candidates = np.zeros((2, width + extra), np.uint64)
    columns, basis, history = padded_zeros(width + 1, n), padded_zeros(slots, slots), np.zeros((slots, 3))
    every = np.arange(slots, dtype=np.uint64)
    work = Work(
        columns, basis, history,
        label, score, residual, weight, screened, spare,
        mean, norm, bound,
        beta, sign, gradient, whitened, step, u, v, active, every,
        candidates, candidate_gradient,
    )  # fmt: skip
    coefficients, intercepts = np.zeros((len(lambdas), width)), np.empty(len(lambdas))
    solved = _follow(work, X, y, lambdas, order, alpha, coefficients, intercepts)
    return coefficients, intercepts, solved


@summing_kernel
def _follow(
    work: Work,
    X: Floats,
    y: Mask,
    lambdas: Floats,
    order: Ints,
    alpha: float,
    slopes: Floats,
    intercepts: Floats,
) -> int:
    """Fill in `slopes` and `intercepts`, and return the number of penalties that converged."""
    n = len(y)
    largest_gradient, largest_mean = _start(work, X, y)
    # The penalty last solved. At first it is the least that keeps every slope zero; ridge has no such penalty.
    last = largest_gradient / (n * max(alpha, 1e-3))
    k = int(np.int64(1))  # numba gives a literal 1 a type of its own, and would compile every callee twice
    stride = 1.0  # the distance in log λ between the last two solutions
    settled = 0  # the number of evenly spaced penalties since the active columns last changed
    for done in range(len(order)):
        row, penalty = order[done], 0.0
        while penalty != lambdas[row]:
            penalty = max(lambdas[row], STRIDE * last)
            ratio = math.log(last / penalty) / stride
            settled = settled + 1 if abs(ratio - 1) < 1e-6 else 0
            _extrapolate(work, k, min(max(ratio, 0.0), 2.0), settled > 2)
            l1, l2, limit = n * penalty * alpha, n * penalty * (1 - alpha), n * penalty * TOLERANCE
            scale = _evaluate(work, k, l1, l2) + l2
            # The last solution is off by at most 0.43 n λ, given STRIDE. Return to it from a far worse guess.
            if not _converged(work, k, 4 * n * penalty, 0.0, 0.0):
                for a in range(k):
                    work.beta[a] = work.v[a]
                scale = _evaluate(work, k, l1, l2) + l2
            _whiten(work, k)
            for steps in range(1, MOST_STEPS + 1):
                # The allowance for rounding error grows with the steps, so it matters only if progress stalls.
                noise = _rounding_error(work, k) * (steps / 30) ** 2
                # The limit tightens with the steps: a column that was only just admitted may be unable to
                # move until the others are nearer their optimum.
                if _converged(work, k, limit / (1 + steps // 16), noise, largest_mean):
                    k, optimal = _admit(work, k, l1, l2, scale, limit, noise)
                    if optimal:
                        break
                    settled = 0
                    _whiten(work, k)
                if steps == MOST_STEPS:
                    return done
                # Still not converged, so replace the BFGS approximation with an exact one.
                if steps % (10 + k // 2) == 0:
                    scale = _rebuild(work, k, l2)
                    _whiten(work, k)
                _set_step(work, k, scale)
                if _descend(work, k, l1, l2):
                    k, settled = k - 1, 0
                    _whiten(work, k)
            _set_step(work, k, scale)
            _remember(work, k)
            stride, last = max(math.log(last / penalty), 1e-6), penalty
        intercepts[row] = work.beta[0]  # for centred columns; the loop corrects it for the columns as given
        for a in range(1, k):
            slopes[row, np.int64(work.active[a]) - 1] = work.beta[a]
            intercepts[row] -= work.beta[a] * work.mean[work.active[a]]
    return len(order)


@inner_kernel
def _start(work: Work, X: Floats, y: Mask) -> tuple[float, float]:
    """Centre the columns and fit the intercept alone. Return the columns' largest gradient and largest mean."""
    n, width = X.shape
    positives = largest_gradient = largest_mean = 0.0
    for i in range(n):
        positives += y[i]
        work.columns[0, i], work.label[i] = 1.0, 1.0 if y[i] else -1.0
        for j in range(width):
            work.mean[j + 1] += X[i, j] - X[0, j]  # so that a constant column centres to exactly zero
    for j in range(width):
        mean, squares, gradient = X[0, j] + work.mean[j + 1] / n, 0.0, 0.0
        for i in range(n):
            value = work.columns[j + 1, i] = X[i, j] - mean
            squares += value * value
            gradient += value * work.label[i]
        work.mean[j + 1], work.norm[j + 1] = mean, math.sqrt(squares)
        largest_gradient, largest_mean = (
            max(largest_gradient, abs(gradient) / 2),
            max(largest_mean, abs(mean)),
        )
    work.norm[0], work.bound[0], work.basis[0, 0] = math.sqrt(n), -math.inf, 1.0
    work.beta[0] = work.history[0, 0] = math.log(positives / (n - positives))
    return largest_gradient, largest_mean


@inner_kernel
def _extrapolate(work: Work, k: int, ratio: float, curved: bool) -> None:
    """Move `beta` to a guess at the next solution, and leave the last solution in `v`.

    The guess goes `ratio` times the last stride along a line through two solutions or, if `curved`, along a
    parabola through three. A coefficient that would change sign stops at zero.
    """
    for a in range(k):
        work.v[a] = work.beta[a]
        guess = work.history[a, 0] + ratio * work.history[a, 1]
        if curved:
            guess += work.history[a, 2]
        work.beta[a] = guess if guess * work.sign[a] >= 0 else 0.0


@inner_kernel
def _remember(work: Work, k: int) -> None:
    """Record the solution with one more Newton step, since extrapolation magnifies what error is left."""
    for a in range(k):
        value = work.beta[a] + work.step[a]
        for order in range(3):
            value, work.history[a, order] = value - work.history[a, order], value


@inner_kernel
def _evaluate(work: Work, k: int, l1: float, l2: float) -> float:
    """Bring scores, residuals, weights and the gradient up to date with `beta`. Return the total weight."""
    length, total = len(work.score), 0.0
    combine(work.columns, work.active, k, length, work.beta, work.score)
    for i in range(length):
        label, score = work.label[i], work.score[i]
        odds = decay(score)  # of the less likely class
        likelier = 1.0 / (1.0 + odds)  # the probability of the more likely class
        work.residual[i] = -label * (odds * likelier if label * score > 0 else likelier)
        work.weight[i] = weight = abs(label) * odds * likelier * likelier
        total += weight
    project(work.columns, work.active, k, length, work.residual, work.gradient)
    for a in range(1, k):
        work.gradient[a] += l1 * work.sign[a] + l2 * work.beta[a]
    return total


@inner_kernel
def _rounding_error(work: Work, k: int) -> float:
    """Return about the rounding error in the gradient of a column of norm 1."""
    terms = 0.0
    for a in range(k):
        terms += abs(work.beta[a]) * work.norm[work.active[a]]
    return (
        ROUNDING
        * math.sqrt(dot(work.residual, work.residual, len(work.residual)))
        * (4 + terms / work.norm[0])
    )


@inner_kernel
def _converged(work: Work, k: int, limit: float, noise: float, largest_mean: float) -> bool:
    """Say whether every active column's gradient is within `limit`, or within its rounding error."""
    for a in range(k):
        # The caller's columns are not centred, so their gradients include their mean times the intercept's
        # gradient. The intercept therefore has a tighter limit, by the largest mean.
        allowed = limit / (1 + 8 * largest_mean) if a == 0 else limit
        if not abs(work.gradient[a]) <= max(allowed, noise * work.norm[work.active[a]]):
            return False
    return True


@inner_kernel
def _whiten(work: Work, k: int) -> None:
    """Bring `whitened` up to date with the gradient and the basis."""
    project(work.basis, work.every, k, padded(k), work.gradient, work.whitened)


@inner_kernel
def _set_step(work: Work, k: int, scale: float) -> None:
    """Set the Newton step."""
    combine(work.basis, work.every, k, padded(k), work.whitened, work.step)
    for a in range(k):
        work.step[a] *= -1 / scale


@inner_kernel
def _descend(work: Work, k: int, l1: float, l2: float) -> bool:
    """Move along the step. Return whether a coefficient reached zero and was dropped."""
    t = 1.0  # the share of the step to take
    blocker = int(np.int64(0))  # the slot that reaches zero first; 0, the intercept's, stands for none
    for a in range(1, k):
        if work.sign[a] * (work.beta[a] + t * work.step[a]) < 0:
            t, blocker = -work.beta[a] / work.step[a], a
    if t > 0:
        slope = dot(work.gradient, work.step, k)
        for a in range(k):
            work.u[a] = work.beta[a]
        for i in range(len(work.score)):
            work.spare[i] = work.score[i]
        for _ in range(MOST_SHORTENINGS):
            for a in range(k):
                value = work.u[a] + t * work.step[a]
                work.beta[a] = value if value * work.sign[a] >= 0 else 0.0
            _evaluate(work, k, l1, l2)
            after, moved = dot(work.gradient, work.step, k), 0.0
            for i in range(len(work.score)):
                moved += (work.score[i] - work.spare[i]) ** 2
            # `slope` and `after` are the objective's derivatives along the step, at its start and its end. The
            # logistic curvature changes by a factor of at most exp(distance that the scores moved), so this
            # test proves that the objective fell, without a logarithm to compute it.
            if after * (2 + math.sqrt(moved)) <= -slope:
                break
            # Shorten the step to about where the derivative is zero, which is short of any blocker.
            t *= min(max(slope / (slope - after), 0.1), 0.9)
            blocker = 0
        _correct_basis(work, k, t, slope, after)
    if blocker:
        _drop(work, k, blocker)
    return blocker > 0


@inner_kernel
def _correct_basis(work: Work, k: int, t: float, slope: float, after: float) -> None:
    """Apply the BFGS correction, in product form, for `t` steps over which `slope` became `after`."""
    project(work.basis, work.every, k, padded(k), work.gradient, work.v)
    rise = after - slope
    informative = rise > -1e-4 * slope > 0  # otherwise the change of slope may be rounding error
    for a in range(k):
        work.u[a] = (
            ((1 - math.sqrt(t * rise / -slope)) * work.whitened[a] - work.v[a]) / rise if informative else 0.0
        )
        work.whitened[a] = work.v[a] + work.u[a] * after
    add_outer(work.basis, k, padded(k), work.u, work.step)


@inner_kernel
def _drop(work: Work, k: int, slot: int) -> None:
    """Reflect the basis so that only its last row moves `slot`, then remove both."""
    last = k - 1
    for a in range(k):
        work.u[a] = work.basis[a, slot]
    work.u[last] += math.copysign(math.sqrt(dot(work.u, work.u, k)), work.u[last])
    combine(work.basis, work.every, k, padded(k), work.u, work.v)
    factor = -2 / dot(work.u, work.u, k)
    for a in range(k):
        work.u[a] *= factor
    add_outer(work.basis, last, padded(k), work.u, work.v)
    for a in range(last):
        work.basis[a, slot] = work.basis[a, last]
        work.basis[a, last] = 0.0
    work.bound[work.active[slot]] = math.inf  # so that the next screening looks at this column
    work.active[slot], work.beta[slot], work.sign[slot] = work.active[last], work.beta[last], work.sign[last]
    work.gradient[slot] = work.gradient[last]
    for order in range(3):
        work.history[slot, order] = work.history[last, order]


@inner_kernel
def _extend(work: Work, k: int, l2: float, scale: float) -> None:
    """Add to the basis the direction that moves slot `k` and leaves the gradient of earlier slots alone.

    This is a Gram-Schmidt step in which the Hessian gives the inner product.
    """
    j, length = work.active[k], len(work.score)
    for i in range(length):
        work.spare[i] = work.weight[i] * work.columns[j, i]
    project(work.columns, work.active, k + 1, length, work.spare, work.u)
    least = 1e-14 * work.u[k] * scale**2  # keeps the step finite for a column that the others span
    project(work.basis, work.every, k, padded(k), work.u, work.v)
    combine(work.basis, work.every, k, padded(k), work.v, work.u)
    work.u[k] = -scale
    combine(work.columns, work.active, k + 1, length, work.u, work.spare)
    curvature = least + l2 * dot(work.u[1:], work.u[1:], k)
    for i in range(length):
        curvature += work.weight[i] * work.spare[i] ** 2
    factor = math.sqrt(scale / curvature)
    for a in range(work.basis.shape[1]):
        work.basis[k, a] = factor * work.u[a] if a <= k else 0.0


@inner_kernel
def _rebuild(work: Work, k: int, l2: float) -> float:
    """Make the basis exact for the present weights, and return its scale."""
    scale = l2 + dot(work.weight, work.columns[0], len(work.weight))
    for a in range(k):
        _extend(work, a, l2, scale)
    return scale


@inner_kernel
def _screen(work: Work, l1: float) -> int:
    """List the columns whose gradient may exceed `l1`, and return their number.

    Write the residual as `share` times the last one plus a rest. A column's gradient is its product with the
    residual, so by Cauchy and Schwarz it is at most `share` times its last bound plus the column's norm times
    the rest's. Most columns need therefore never be read, and none is missed.
    """
    length, squares = len(work.residual), 0.0
    share = max(
        dot(work.residual, work.screened, length) / (dot(work.screened, work.screened, length) + 1e-300), 1e-9
    )
    for i in range(length):
        squares += (work.residual[i] - share * work.screened[i]) ** 2
        work.screened[i] = work.residual[i]
    count, rest = 0, math.sqrt(squares)
    for j in range(len(work.columns)):
        work.bound[j] = bound = share * work.bound[j] + rest * work.norm[j]
        work.candidates[count] = j  # overwritten unless it is counted; a branch here would be slower
        count += bound > l1
    return count


@inner_kernel
def _admit(
    work: Work, k: int, l1: float, l2: float, scale: float, limit: float, noise: float
) -> tuple[int, bool]:
    """Activate columns that break the optimality conditions. Return the new `k`, and whether none did."""
    count, optimal = _screen(work, l1), True
    project(work.columns, work.candidates, count, len(work.score), work.residual, work.candidate_gradient)
    for c in range(count):
        j, gradient = work.candidates[c], work.candidate_gradient[c]
        work.bound[j] = abs(gradient)
        if abs(gradient) > l1 + max(limit, noise * work.norm[j]):
            optimal = False
            has_room = k + 3 < len(work.basis)
            if has_room and (l2 > 0 or not _repeats_active_column(work, k, l1, abs(gradient))):
                work.active[k], work.bound[j] = j, -math.inf
                work.beta[k], work.sign[k] = 0.0, -math.copysign(1.0, gradient)
                work.gradient[k] = gradient + l1 * work.sign[k]
                work.history[k, 0] = work.history[k, 1] = work.history[k, 2] = 0.0
                _extend(work, k, l2, scale)
                k += 1
    return k, optimal


@inner_kernel
def _repeats_active_column(work: Work, k: int, l1: float, gradient: float) -> bool:
    """Say whether an active column has a gradient of exactly this size, as a copy of the candidate would.

    Two equal columns would make the lasso's Hessian singular, so such a candidate is not admitted for now.
    """
    found = False
    for a in range(1, k):
        found |= abs(l1 - work.sign[a] * work.gradient[a] - gradient) <= 1e-9 * gradient
    return found
