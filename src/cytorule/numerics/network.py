"""Train a small network of rectified units with Adam (Kingma and Ba 2015).

All the units of a network are the rows of one table: first the inputs, and then each layer. In the table of
parameters a unit's row has its weights, and last of all its intercept. In those of values and errors it has a column
for each event of a batch. So the whole of the training is one kernel, which works in single precision.
"""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats, Ints, Singles
from cytorule.jit import exact_inner_kernel, inner_kernel, kernel
from cytorule.numerics.products import ROWS, aligned, multiply
from cytorule.numerics.vectors import LANES

BATCH = 256  # events in one step
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.0016  # the L2 penalty on the weights; the intercepts have none
# Adam's β₁ and β₂, as in the paper: what each step keeps of the running means of the gradient and its square.
BETA_1, BETA_2 = 0.9, 0.999
# Against the likeliest class. Smaller probabilities would become slow subnormal numbers.
LOWEST_LOG_ODDS = -30


def train(
    X: Floats, labels: Ints, weights: Floats, sizes: Sequence[int], steps: int, rng: np.random.Generator
) -> list[tuple[Floats, Floats]]:
    """Return each layer's weights, inputs by outputs, and intercepts, averaged over the later half of the steps.

    `sizes` are the hidden layers' and then the number of classes, whose log posteriors are the outputs.
    """
    widths = np.array([X.shape[1], *sizes])
    parameters = table(widths)
    for layer in layers_in(parameters, widths):
        for array in layer:
            array[:] = rng.uniform(-1, 1, array.shape) * np.sqrt(6 / sum(layer[0].shape))  # Glorot's start
    # An event is drawn in proportion to the square root of its weight, and then counts by that root again. This
    # gives it its full weight, with less noise in each step than if all were drawn equally often.
    roots = np.sqrt(weights)
    times_drawn = rng.multinomial(steps * BATCH, roots / roots.sum())
    drawn = rng.permutation(np.repeat(np.arange(len(X)), times_drawn))
    values, shares = X.astype(np.float32, "C"), (roots / roots[drawn].mean() / BATCH).astype(np.float32)
    batches = drawn.reshape(steps, BATCH)
    average = _descend(parameters, widths, first_rows(widths), values, labels, shares, batches)
    return [(w.T.astype(np.float64, "C"), b[:, 0].astype(np.float64)) for w, b in layers_in(average, widths)]


def first_rows(widths: Ints) -> Ints:
    """Return the row at which the inputs and each layer begin, and last the number of rows."""
    return np.cumsum([0, *(widths + -widths % ROWS)])


def table(widths: Ints) -> Singles:
    """Return room for the parameters of a network, or for their slopes."""
    return aligned(int(first_rows(widths)[-1]), int(widths.max()) + LANES)


def layers_in(parameters: Singles, widths: Ints) -> list[tuple[Singles, Singles]]:
    """Return views of each layer's weights, outputs by inputs, and of its column of intercepts."""
    rows = [
        parameters[start : start + width] for start, width in zip(first_rows(widths), widths, strict=False)
    ]
    return [(own[:, :inputs], own[:, -1:]) for own, inputs in zip(rows[1:], widths, strict=False)]


@kernel
def _descend(
    parameters: Singles, widths: Ints, starts: Ints, X: Singles, labels: Ints, shares: Singles, batches: Ints
) -> Singles:
    """Take a step for each batch of rows, and return the parameters' average over the later half of the steps."""
    (steps, size), (count, columns) = batches.shape, parameters.shape
    slopes, means, squares = aligned(count, columns), aligned(count, columns), aligned(count, columns)
    average, units, errors = aligned(count, columns), aligned(count, size), aligned(count, size)
    own_labels, own_shares = np.empty(size, np.int64), np.empty(size, np.float32)
    for step in range(1, steps + 1):
        for i in range(size):
            row = np.uint64(batches[step - 1, i])
            own_labels[i], own_shares[i] = labels[row], shares[row]
            for j in range(X.shape[1]):
                units[j, i] = X[row, j]
        gradient(parameters, widths, starts, units, errors, own_labels, own_shares, slopes)
        # The rate is corrected for the running means' start at zero.
        rate = np.float32(LEARNING_RATE * np.sqrt(1 - BETA_2**step) / (1 - BETA_1**step))
        share = np.float32((step > steps // 2) / (steps - steps // 2))
        for unit in range(starts[1], count):
            u = np.uint64(unit)
            for j in range(columns):
                decay = np.float32(WEIGHT_DECAY if j < columns - 1 else 0)
                # Without the constant, the means of a unit that never fires would decay into slow subnormal numbers.
                slope = slopes[u, j] + decay * parameters[u, j] + np.float32(1e-12)
                means[u, j] += np.float32(1 - BETA_1) * (slope - means[u, j])
                squares[u, j] += np.float32(1 - BETA_2) * (slope * slope - squares[u, j])
                parameters[u, j] -= rate * means[u, j] / (np.sqrt(squares[u, j]) + np.float32(1e-8))
                average[u, j] += share * parameters[u, j]
    return average


@kernel
def gradient(
    parameters: Singles,
    widths: Ints,
    starts: Ints,
    units: Singles,
    errors: Singles,
    labels: Ints,
    shares: Singles,
    slopes: Singles,
) -> None:
    """Write into `slopes` the gradient of the sum of each event's share times its log loss.

    The first rows of `units` hold the events, whose number is a multiple of LANES. `errors` is room to work in.
    """
    size, last, zero = len(labels), len(widths) - 1, np.float32(0)
    for layer in range(1, last + 1):
        weights, outputs = parameters[starts[layer] :], units[starts[layer] :]
        multiply(weights, units[starts[layer - 1] :], outputs, widths[layer], widths[layer - 1], size)
        floor = zero if layer < last else np.float32(-np.inf)
        for u in range(widths[layer]):
            intercept = weights[u, -1]
            for i in range(size):
                outputs[u, i] = max(outputs[u, i] + intercept, floor)
    _output_errors(units[starts[last] :], widths[last], labels, shares, errors[starts[last] :])
    by_event = aligned(size, parameters.shape[1])
    for layer in range(last, 0, -1):
        inputs, width = units[starts[layer - 1] :], widths[layer - 1]
        own, earlier, found = errors[starts[layer] :], errors[starts[layer - 1] :], slopes[starts[layer] :]
        for i in range(size):
            for j in range(width):
                by_event[i, j] = inputs[j, i]
        multiply(own, by_event, found, widths[layer], size, width)
        for u in range(widths[layer]):
            found[u, -1] = _total(own[u])
        if layer > 1:
            multiply(parameters[starts[layer] :].T, own, earlier, width, widths[layer], size)
            for j in range(width):
                for i in range(size):
                    earlier[j, i] *= np.float32(inputs[j, i] > 0)


@inner_kernel
def _total(values: Singles) -> np.float32:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return total


@exact_inner_kernel
def _output_errors(logs: Singles, classes: int, labels: Ints, shares: Singles, errors: Singles) -> None:
    """Fill `errors`, classes by events, with each event's share times its posteriors less the truth."""
    highest, totals = logs[0].copy(), np.zeros(len(labels), np.float32)
    for k in range(classes):
        for i in range(len(labels)):
            highest[i] = max(highest[i], logs[k, i])
    for k in range(classes):
        for i in range(len(labels)):
            errors[k, i] = _exp(max(logs[k, i] - highest[i], np.float32(LOWEST_LOG_ODDS)))
            totals[i] += errors[k, i]
    for k in range(classes):
        for i in range(len(labels)):
            errors[k, i] = shares[i] * (errors[k, i] / totals[i] - np.float32(labels[i] == k))


@exact_inner_kernel
def _exp(log: np.float32) -> np.float32:
    """Return e to a power from −30 to 0, as (e^(x/64))^64. Unlike libm's, this runs in vector registers."""
    x, value = log * np.float32(1 / 64), np.float32(1)
    for power in range(6, 0, -1):  # Taylor's series
        value = np.float32(1) + value * x * np.float32(1 / power)
    for _ in range(6):
        value *= value
    return value
