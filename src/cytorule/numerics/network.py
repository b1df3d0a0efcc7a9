"""Train a small network of rectified units with Adam (Kingma and Ba 2015).

At this size scikit-learn's MLPClassifier learns the same in over twice as long, most of it spent outside
the arithmetic. Here all parameters share one array, so that a step is a few calls.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints

BATCH = 256  # events in one step
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.0016  # the L2 penalty on the weights; the intercepts have none
# Adam's β₁ and β₂, as in the paper: what each step keeps of the running means of the gradient and its square.
BETA_1, BETA_2 = 0.9, 0.999
LOWEST_LOG_ODDS = (
    -30
)  # against the likeliest class; smaller probabilities would become slow subnormal numbers

Singles = NDArray[np.float32]
Layers = list[tuple[Singles, Singles]]  # each layer's weights (outputs by inputs) and column of intercepts


def train(
    X: Floats, labels: Ints, weights: Floats, sizes: Sequence[int], steps: int, rng: np.random.Generator
) -> list[tuple[Floats, Floats]]:
    """Return each layer's weights, inputs by outputs, and intercepts, averaged over the later half of the steps.

    `sizes` are the hidden layers' and then the number of classes, whose log posteriors are the outputs.
    """
    shapes = [(outputs, inputs) for inputs, outputs in pairwise([X.shape[1], *sizes])]
    count = sum(outputs * (inputs + 1) for outputs, inputs in shapes)
    parameters, slope, decay, mean, square, total = np.zeros((6, count), np.float32)
    layers, slopes = _layers(parameters, shapes), _layers(slope, shapes)
    for shape, layer, (decayed, _) in zip(shapes, layers, _layers(decay, shapes), strict=True):
        decayed[:] = WEIGHT_DECAY
        for array in layer:
            array[:] = rng.uniform(-1, 1, array.shape) * np.sqrt(6 / sum(shape))  # Glorot's start
    # An event is drawn in proportion to the square root of its weight, and then counts by that root again. This
    # gives it its full weight, with less noise in each step than if all were drawn equally often.
    roots = np.sqrt(weights)
    times_drawn = rng.multinomial(steps * BATCH, roots / roots.sum())
    drawn = rng.permutation(np.repeat(np.arange(len(X)), times_drawn))
    values, shares = X.astype(np.float32), (roots / roots[drawn].mean() / BATCH).astype(np.float32)
    for step, rows in enumerate(drawn.reshape(steps, BATCH), 1):
        gradient(layers, values.take(rows, axis=0), labels[rows], shares[rows], slopes)
        # Without the constant, the means of a unit that never fires would decay into slow subnormal numbers.
        slope += decay * parameters + 1e-12
        mean += (1 - BETA_1) * (slope - mean)
        square += (1 - BETA_2) * (slope * slope - square)
        rate = (
            LEARNING_RATE * (1 - BETA_2**step) ** 0.5 / (1 - BETA_1**step)
        )  # corrected for starting at zero
        parameters -= rate * mean / (np.sqrt(square) + 1e-8)
        if step > steps // 2:
            total += parameters
    total /= steps - steps // 2
    return [(w.T.astype(np.float64, "C"), b[:, 0].astype(np.float64)) for w, b in _layers(total, shapes)]


def gradient(layers: Layers, X: Singles, labels: Ints, shares: Singles, slopes: Layers) -> None:
    """Write into `slopes` the gradient of the sum of each event's share times its log loss."""
    inputs = [X.T]
    for weights, intercepts in layers[:-1]:
        inputs.append(np.maximum(weights @ inputs[-1] + intercepts, 0))
    logs = layers[-1][0] @ inputs[-1] + layers[-1][1]
    errors = np.exp(np.maximum(logs - logs.max(axis=0), LOWEST_LOG_ODDS))
    errors /= errors.sum(axis=0)
    errors[labels, np.arange(len(X))] -= 1
    errors *= shares
    for depth in reversed(range(len(layers))):
        np.matmul(errors, inputs[depth].T, out=slopes[depth][0])
        errors.sum(axis=1, keepdims=True, out=slopes[depth][1])
        if depth > 0:
            errors = layers[depth][0].T @ errors * (inputs[depth] > 0)


def _layers(flat: Singles, shapes: Sequence[tuple[int, int]]) -> Layers:
    """Return each layer's weights and intercepts as views of one flat array, where the intercepts come first."""
    parts = np.split(flat, np.cumsum([outputs * (inputs + 1) for outputs, inputs in shapes])[:-1])
    return [
        (part[outputs:].reshape(outputs, inputs), part[:outputs, None])
        for part, (outputs, inputs) in zip(parts, shapes, strict=True)
    ]
