"""An active-set quasi-Newton method that follows the penalised logistic path.

With the non-zero features and their signs held fixed the objective is smooth, so each penalty takes three
moves: extrapolate the earlier solutions in log λ, take Newton steps that stop where a coefficient reaches
zero, and admit the features that break the optimality conditions.

The inverse Hessian is held as ``basis.T @ basis / scale``. Admitting a feature is a Gram-Schmidt step on
that basis, dropping one is a reflection, and every Newton step corrects it by the BFGS formula, so it is
seldom rebuilt. `scale` follows the total weight, which shrinks with λ once the classes are separated.

The objective is summed over samples, so `l1` and `l2` are n λ α and n λ (1 − α). `k` counts the active
columns, of which the first is the intercept; a slot is a position among them.
"""

import math
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.small_matrix import (
    Rows,
    add_outer,
    aligned_zeros,
    combine,
    decay,
    dot,
    padded,
    project,
)

TOLERANCE = 8e-5  # of the optimality conditions, relative to λ
STRIDE = 0.7  # a penalty further below the last than this is approached in stages
MOST_STEPS = 5000  # for one penalty


class Work(NamedTuple):
    """Everything the kernels read and write."""

    columns: Floats  # ones, then the centred features, each as a row
    basis: Floats
    history: Floats  # by slot: the last solution, and its first and second backward differences
    # By sample:
    label: Floats  # ±1, and 0 in the padding
    score: Floats
    residual: Floats  # probability less outcome
    weight: Floats
    screened: Floats  # the residual when `bound` was last brought up to date
    spare: Floats
    # By column:
    mean: Floats
    norm: Floats
    bound: Floats  # on the size of the gradient; −∞ for an active column
    # By slot:
    b: Floats
    sign: Floats
    gradient: Floats
    whitened: Floats  # basis @ gradient
    step: Floats
    u: Floats  # scratch
    v: Floats  # scratch
    pull: Floats  # the gradient of each suspect
    suspects: Rows
    active: Rows
    every: Rows  # 0, 1, 2, ...


def follow_path(X: Floats, y: Mask, lambdas: Floats, order: Ints, alpha: float) -> tuple[Floats, Floats, int]:
    """Return coefficients, intercepts and how many penalties converged, taking them in falling `order`."""
    n, width = X.shape
    slots = 4 + (min(width, n + n // 4 + 8) if alpha == 1 else width)  # a lasso solution needs at most n
    work = Work._make(
        (
            aligned_zeros(width + 1, n),
            aligned_zeros(slots, slots),
            np.zeros((slots, 3)),
            *aligned_zeros(6, n),
            *aligned_zeros(11, width + 4),
            *np.zeros((2, width + 4), np.uint64),
            np.arange(slots, dtype=np.uint64),
        )
    )
    coefficients, intercepts = np.zeros((len(lambdas), width)), np.empty(len(lambdas))
    return coefficients, intercepts, _follow(work, X, y, lambdas, order, alpha, coefficients, intercepts)


@summing_kernel
def _follow(
    w: Work,
    X: Floats,
    y: Mask,
    lambdas: Floats,
    order: Ints,
    alpha: float,
    slopes: Floats,
    intercepts: Floats,
) -> int:
    n = len(y)
    steepest, farthest = _start(w, X, y)
    last = steepest / (n * max(alpha, 1e-3))
    k, stride = int(np.int64(1)), 1.0  # for a literal 1, numba would compile every callee twice
    settled = 0  # evenly spaced penalties since the active set last changed
    for done in range(len(order)):
        row, penalty = order[done], 0.0
        while penalty != lambdas[row]:
            penalty = max(lambdas[row], STRIDE * last)
            ratio = math.log(last / penalty) / stride
            settled = settled + 1 if abs(ratio - 1) < 1e-6 else 0
            _extrapolate(w, k, min(max(ratio, 0.0), 2.0), settled > 2)
            l1, l2, limit = n * penalty * alpha, n * penalty * (1 - alpha), n * penalty * TOLERANCE
            scale = _evaluate(w, k, l1, l2) + l2
            if not _converged(w, k, 4 * n * penalty, 0.0, 0.0):  # ten times worse than not moving at all
                for a in range(k):
                    w.b[a] = w.v[a]
                scale = _evaluate(w, k, l1, l2) + l2
            _whiten(w, k)
            for steps in range(1, MOST_STEPS + 1):
                noise = _noise(w, k) * (steps / 30) ** 2  # blamed only once progress has stalled
                # A column that only just qualifies may need the others nearer their optimum before it can move.
                if _converged(w, k, limit / (1 + steps // 16), noise, farthest):
                    k, optimal = _admit(w, k, l1, l2, scale, limit, noise)
                    if optimal:
                        break
                    settled = 0
                    _whiten(w, k)
                if steps == MOST_STEPS:
                    return done
                if steps % (10 + k // 2) == 0:
                    scale = _rebuild(w, k, l2)
                    _whiten(w, k)
                _aim(w, k, scale)
                if _descend(w, k, l1, l2):
                    k, settled = k - 1, 0
                    _whiten(w, k)
            _aim(w, k, scale)
            _remember(w, k)
            stride, last = max(math.log(last / penalty), 1e-6), penalty
        intercepts[row] = w.b[0]
        for a in range(1, k):
            slopes[row, np.int64(w.active[a]) - 1] = w.b[a]
            intercepts[row] -= w.b[a] * w.mean[w.active[a]]
    return len(order)


@inner_kernel
def _start(w: Work, X: Floats, y: Mask) -> tuple[float, float]:
    """Centre the columns and fit the intercept alone. Return the largest gradient and the largest mean."""
    n, width = X.shape
    events = steepest = farthest = 0.0
    for i in range(n):
        events += y[i]
        w.columns[0, i], w.label[i] = 1.0, 1.0 if y[i] else -1.0
        for j in range(width):
            w.mean[j + 1] += X[i, j] - X[0, j]  # so that a constant column centres to exactly zero
    for j in range(width):
        mean, squares, pull = X[0, j] + w.mean[j + 1] / n, 0.0, 0.0
        for i in range(n):
            value = w.columns[j + 1, i] = X[i, j] - mean
            squares += value * value
            pull += value * w.label[i]
        w.mean[j + 1], w.norm[j + 1] = mean, math.sqrt(squares)
        steepest, farthest = max(steepest, abs(pull) / 2), max(farthest, abs(mean))
    w.norm[0], w.bound[0], w.basis[0, 0] = math.sqrt(n), -math.inf, 1.0
    w.b[0] = w.history[0, 0] = math.log(events / (n - events))
    return steepest, farthest


@inner_kernel
def _extrapolate(w: Work, k: int, ratio: float, curved: bool) -> None:
    """Move `b` to a guess at the next solution, and leave the last solution in `v`."""
    for a in range(k):
        w.v[a] = w.b[a]
        guess = w.history[a, 0] + ratio * w.history[a, 1] + curved * w.history[a, 2]
        w.b[a] = guess if guess * w.sign[a] >= 0 else 0.0


@inner_kernel
def _remember(w: Work, k: int) -> None:
    """Record the solution with one more Newton step, since extrapolation magnifies what error is left."""
    for a in range(k):
        value = w.b[a] + w.step[a]
        for order in range(3):
            value, w.history[a, order] = value - w.history[a, order], value


@inner_kernel
def _evaluate(w: Work, k: int, l1: float, l2: float) -> float:
    """Bring scores, residuals, weights and the gradient up to date with `b`. Return the total weight."""
    length, total = len(w.score), 0.0
    combine(w.columns, w.active, k, length, w.b, w.score)
    for i in range(length):
        label, score = w.label[i], w.score[i]
        odds = decay(score)
        likelier = 1.0 / (1.0 + odds)
        w.residual[i] = -label * (odds * likelier if label * score > 0 else likelier)
        w.weight[i] = weight = abs(label) * odds * likelier * likelier
        total += weight
    project(w.columns, w.active, k, length, w.residual, w.gradient)
    for a in range(1, k):
        w.gradient[a] += l1 * w.sign[a] + l2 * w.b[a]
    return total


@inner_kernel
def _noise(w: Work, k: int) -> float:
    """Return about the rounding error in the gradient of a column of norm 1."""
    terms = 0.0
    for a in range(k):
        terms += abs(w.b[a]) * w.norm[w.active[a]]
    return 2e-16 * math.sqrt(dot(w.residual, w.residual, len(w.residual))) * (4 + terms / w.norm[0])


@inner_kernel
def _converged(w: Work, k: int, limit: float, noise: float, farthest: float) -> bool:
    for a in range(k):
        # An uncentred column's gradient also holds its mean times the intercept's.
        allowed = limit if a else limit / (1 + 8 * farthest)
        if not abs(w.gradient[a]) <= max(allowed, noise * w.norm[w.active[a]]):
            return False
    return True


@inner_kernel
def _whiten(w: Work, k: int) -> None:
    project(w.basis, w.every, k, padded(k), w.gradient, w.whitened)


@inner_kernel
def _aim(w: Work, k: int, scale: float) -> None:
    """Set the Newton step."""
    combine(w.basis, w.every, k, padded(k), w.whitened, w.step)
    for a in range(k):
        w.step[a] *= -1 / scale


@inner_kernel
def _descend(w: Work, k: int, l1: float, l2: float) -> bool:
    """Move along the step. Return whether a coefficient reached zero and was dropped."""
    t, blocker = 1.0, int(np.int64(0))
    for a in range(1, k):
        if w.sign[a] * (w.b[a] + t * w.step[a]) < 0:
            t, blocker = -w.b[a] / w.step[a], a
    if t > 0:
        slope = dot(w.gradient, w.step, k)
        for a in range(k):
            w.u[a] = w.b[a]
        for i in range(len(w.score)):
            w.spare[i] = w.score[i]
        for _ in range(200):
            for a in range(k):
                value = w.u[a] + t * w.step[a]
                w.b[a] = value if value * w.sign[a] >= 0 else 0.0
            _evaluate(w, k, l1, l2)
            after, moved = dot(w.gradient, w.step, k), 0.0
            for i in range(len(w.score)):
                moved += (w.score[i] - w.spare[i]) ** 2
            # Logistic curvature changes by at most exp(distance moved), so this proves that the objective fell.
            if after * (2 + math.sqrt(moved)) <= -slope:
                break
            t, blocker = t * min(max(slope / (slope - after), 0.1), 0.9), 0
        _learn(w, k, t, slope, after)
    if blocker:
        _drop(w, k, blocker)
    return blocker > 0


@inner_kernel
def _learn(w: Work, k: int, t: float, slope: float, after: float) -> None:
    """Apply the BFGS correction, in product form, for `t` steps over which `slope` became `after`."""
    project(w.basis, w.every, k, padded(k), w.gradient, w.v)
    rise = after - slope
    telling = rise > -1e-4 * slope > 0
    for a in range(k):
        w.u[a] = ((1 - math.sqrt(t * rise / -slope)) * w.whitened[a] - w.v[a]) / rise if telling else 0.0
        w.whitened[a] = w.v[a] + w.u[a] * after
    add_outer(w.basis, k, padded(k), w.u, w.step)


@inner_kernel
def _drop(w: Work, k: int, slot: int) -> None:
    """Reflect the basis so that only its last row moves `slot`, then remove both."""
    last = k - 1
    for a in range(k):
        w.u[a] = w.basis[a, slot]
    w.u[last] += math.copysign(math.sqrt(dot(w.u, w.u, k)), w.u[last])
    combine(w.basis, w.every, k, padded(k), w.u, w.v)
    factor = -2 / dot(w.u, w.u, k)
    for a in range(k):
        w.u[a] *= factor
    add_outer(w.basis, last, padded(k), w.u, w.v)
    for a in range(last):
        w.basis[a, slot] = w.basis[a, last]
        w.basis[a, last] = 0.0
    w.bound[w.active[slot]] = math.inf
    w.active[slot], w.b[slot], w.sign[slot] = w.active[last], w.b[last], w.sign[last]
    w.gradient[slot] = w.gradient[last]
    for order in range(3):
        w.history[slot, order] = w.history[last, order]


@inner_kernel
def _extend(w: Work, k: int, l2: float, scale: float) -> None:
    """Add to the basis the direction that moves slot `k` and leaves the gradient of earlier slots alone."""
    j, length = w.active[k], len(w.score)
    for i in range(length):
        w.spare[i] = w.weight[i] * w.columns[j, i]
    project(w.columns, w.active, k + 1, length, w.spare, w.u)
    least = 1e-14 * w.u[k] * scale**2  # keeps the step finite for a column that the others span
    project(w.basis, w.every, k, padded(k), w.u, w.v)
    combine(w.basis, w.every, k, padded(k), w.v, w.u)
    w.u[k] = -scale
    combine(w.columns, w.active, k + 1, length, w.u, w.spare)
    curvature = least + l2 * dot(w.u[1:], w.u[1:], k)
    for i in range(length):
        curvature += w.weight[i] * w.spare[i] ** 2
    factor = math.sqrt(scale / curvature)
    for a in range(w.basis.shape[1]):
        w.basis[k, a] = factor * w.u[a] if a <= k else 0.0


@inner_kernel
def _rebuild(w: Work, k: int, l2: float) -> float:
    """Make the basis exact for the present weights, and return its scale."""
    scale = l2 + dot(w.weight, w.columns[0], len(w.weight))
    for a in range(k):
        _extend(w, a, l2, scale)
    return scale


@inner_kernel
def _screen(w: Work, l1: float) -> int:
    """List the columns whose gradient may exceed `l1`, and return their number.

    If the residual is `share` times the last one plus a rest, no gradient can exceed `share` times its
    last bound plus the product of the two norms. So most columns are never read, and none is missed.
    """
    length, squares = len(w.residual), 0.0
    share = max(dot(w.residual, w.screened, length) / (dot(w.screened, w.screened, length) + 1e-300), 1e-9)
    for i in range(length):
        squares += (w.residual[i] - share * w.screened[i]) ** 2
        w.screened[i] = w.residual[i]
    count, rest = 0, math.sqrt(squares)
    for j in range(len(w.columns)):
        w.bound[j] = bound = share * w.bound[j] + rest * w.norm[j]
        w.suspects[count] = j
        count += bound > l1
    return count


@inner_kernel
def _admit(
    w: Work, k: int, l1: float, l2: float, scale: float, limit: float, noise: float
) -> tuple[int, bool]:
    """Activate columns that break the optimality conditions. Return the new `k`, and whether none did."""
    count, optimal = _screen(w, l1), True
    project(w.columns, w.suspects, count, len(w.score), w.residual, w.pull)
    for c in range(count):
        j, pull = w.suspects[c], w.pull[c]
        w.bound[j] = abs(pull)
        if abs(pull) > l1 + max(limit, noise * w.norm[j]):
            optimal = False
            if k + 3 < len(w.basis) and (l2 > 0 or not _has_twin(w, k, l1, abs(pull))):
                w.active[k], w.bound[j], w.b[k], w.sign[k] = j, -math.inf, 0.0, -math.copysign(1.0, pull)
                w.gradient[k] = pull + l1 * w.sign[k]
                w.history[k, 0] = w.history[k, 1] = w.history[k, 2] = 0.0
                _extend(w, k, l2, scale)
                k += 1
    return k, optimal


@inner_kernel
def _has_twin(w: Work, k: int, l1: float, pull: float) -> bool:
    """Whether an active column has this very gradient, as a duplicate would. The newcomer can then wait."""
    twin = False
    for a in range(1, k):
        twin |= abs(l1 - w.sign[a] * w.gradient[a] - pull) <= 1e-9 * pull
    return twin
