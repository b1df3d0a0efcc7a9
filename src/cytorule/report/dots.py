"""Density dot plots of scaled events, with axes in the instrument's units."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.ticker import EngFormatter

from cytorule.arrays import Floats, Ints, Mask
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.preprocessing.scales import Linear, Scale
from cytorule.report.charts import GREY, WIDTH, class_colours, dot, draw_histogram, name_ticks, short

PIXELS = 160  # along each side of a dot plot
MOST_TICKS = 8  # with labels, along each side
LABEL_WIDTH = 0.28  # inches that a tick's label needs
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def class_key(classes: Sequence[str], wanted: Mask) -> list[tuple[str, dict[str, Any]]]:
    """Return the legend of a dot plot, with the wanted classes marked."""
    return [
        (f"{short(name)} (keep)" if kept else short(name), dot(shade))
        for name, kept, shade in zip(classes, wanted, class_colours(wanted), strict=True)
    ]


def extents(values: Floats) -> Floats:
    """Return each channel's low and high end (channels x 2), which a few stray events do not stretch."""
    low, high = np.quantile(values, [0.001, 0.999], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1.0)
    return np.column_stack([low - margin, high + margin])


def bins_of(values: Floats, limits: Floats, count: int) -> Ints:
    """Return each value's bin among `count`. Those beyond `limits` pile up on the edge, as on a cytometer."""
    low, high = limits.T
    return np.clip((values - low) / (high - low) * count, 0, count - 1).astype(np.int64)


def telling_pairs(values: Floats, wanted: Mask, limits: Floats) -> list[tuple[int, ...]]:
    """Return up to three pairs of channels on which wanted and other events overlap least, or the only one.

    Each pair brings in a new channel, while there is one. Near copies, such as a pulse's area and height, count once.
    """
    bins = bins_of(values, limits, 16).T
    weights = np.where(wanted, 1 / wanted.sum(), -1 / (~wanted).sum())

    def separation(pair: tuple[int, ...]) -> float:
        """Return how much the two groups' shares differ over a 16 by 16 grid, from 0 to 2."""
        return float(np.abs(np.bincount(16 * bins[pair[0]] + bins[pair[-1]], weights)).sum())

    best = sorted(range(len(bins)), key=lambda channel: -separation((channel,)))[:12]
    covariance = np.atleast_2d(np.cov(bins[best]))
    correlated = covariance**2 > 0.9 * np.outer(covariance.diagonal(), covariance.diagonal())  # r² above 0.9
    copies = np.tril(correlated, -1).any(axis=1)  # of a channel that separates the groups better
    if np.sum(~copies) > 2:
        best = np.array(best)[~copies].tolist()
    left = sorted(combinations(sorted(best), 2), key=separation, reverse=True)
    pairs: list[tuple[int, ...]] = []
    while left and len(pairs) < 3:
        shown = {channel for pair in pairs for channel in pair}
        with_new_channel = [pair for pair in left if not set(pair) <= shown]
        pairs.append((with_new_channel or left)[0])
        left = [pair for pair in left if pair not in pairs]
    return pairs or [(0,)]


def draw_lines(
    panel: Axes, values: Floats, channels: Sequence[int], weights: Floats, intercepts: Floats, **style: Any
) -> None:
    """Draw where linear scores (rows of `weights`) are zero, with unseen channels regressed on those seen."""
    seen = np.column_stack([values[:, list(channels)], np.ones(len(values))])
    lines = weights @ np.linalg.lstsq(seen, values)[0].T
    # Each line is found with the panel as a unit square about the origin: its normal, the point on it nearest
    # the centre (its foot), and a step each way from there. Lines that pass far from the panel are dropped.
    spans = np.array([panel.get_xlim(), panel.get_ylim()])
    centre, size = spans.mean(axis=1), np.ptp(spans, axis=1)
    slopes = np.pad(lines[:, :-1], ((0, 0), (0, 2 - len(channels))))
    normals, heights = slopes * size, slopes @ centre + lines[:, -1] + intercepts
    lengths = np.hypot(*normals.T)
    near = np.abs(heights) < lengths
    normals = normals[near] / lengths[near, None]
    feet, along = -normals * (heights[near] / lengths[near])[:, None], normals[:, ::-1] * (1, -1)
    ends = centre + size * np.stack([feet - along, feet + along], axis=1)
    panel.add_collection(LineCollection(list(ends), **style), autolim=False)


def draw_events(
    panel: Axes, values: Floats, labels: Ints, colours: Sequence[str], channels: Sequence[int], limits: Floats
) -> None:
    """Draw two channels as dots, darker where dense, or one as a histogram per class.

    Where classes share a pixel one event is drawn at random, so that neither hides the other.
    """
    low, high = limits[list(channels)].T
    places = bins_of(values, limits, PIXELS)[:, list(channels)]
    panel.grid(False)
    if len(channels) == 1:
        for label in np.unique(labels):
            counts = np.bincount(places[labels == label, 0] // 2, minlength=PIXELS // 2)
            draw_histogram(
                panel, counts / counts.max(), np.linspace(low[0], high[0], len(counts) + 1), colours[label]
            )
        panel.set(xlim=(low[0], high[0]), ylim=(0, 1.05), yticks=[], ylabel="Cells, scaled to the mode")
        return
    x, y = places.T
    # An event is shaded by the log of the number of events in the 5 by 5 pixels around it.
    near = np.zeros((PIXELS + 4, PIXELS + 4))
    np.add.at(near, (y + 2, x + 2), 1)
    crowd = np.log(sum(near[y + up, x + across] for up in range(5) for across in range(5))) / 6
    crowd = np.round(crowd * 12) / 12  # with few distinct shades, the image compresses well
    dots = to_rgba_array(colours)[labels]
    dots[:, :3] *= 1 - 0.6 * np.minimum(crowd, 1)[:, None] ** 2
    dots[:, 3] = np.minimum(0.6 + crowd, 1)
    order = np.random.default_rng(0).permutation(len(labels))
    image = np.zeros((PIXELS, PIXELS, 4), dtype=np.uint8)
    image[y[order], x[order]] = 255 * dots[order]
    extent = (low[0], high[0], low[1], high[1])
    panel.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
    panel.set_autoscale_on(False)


def label_channels(
    panel: Axes, preprocessing: Preprocessing, channels: Sequence[int], limits: Floats
) -> None:
    """Name each axis by marker and detector, and put its ticks at round values of the instrument's units."""
    for axis, channel in zip((panel.xaxis, panel.yaxis), channels, strict=False):
        axis.set_label_text(short(preprocessing.channels[channel].title))
        scale, (low, high) = preprocessing.scales[channel], limits[channel]
        if not isinstance(scale, Linear):
            room = MOST_TICKS if axis is panel.yaxis else panel.get_position().width * WIDTH / LABEL_WIDTH
            name_ticks(axis, decade_ticks(scale, low, high, min(room, MOST_TICKS)))
            _draw_minor_ticks(panel, axis is panel.yaxis, scale, low, high)
        elif high > 1000:
            axis.set_major_formatter(EngFormatter(sep=""))


def _draw_minor_ticks(panel: Axes, upright: bool, scale: Scale, low: float, high: float) -> None:
    """Mark 1 to 9 of each decade that has room. One line of markers is far quicker than real ticks."""
    values = np.outer([*10.0 ** np.arange(-4, 9), *-(10.0 ** np.arange(-4, 9))], np.arange(1, 10))
    places = scale.forward(values)
    places = places[np.ptp(places, axis=1) > (high - low) / 12]
    places = places[(places >= low) & (places <= high)]
    style: dict[str, Any] = {
        "color": GREY,
        "ls": "",
        "ms": 2,
        "mew": 0.5,
        "clip_on": False,
        "scalex": False,
        "scaley": False,
    }
    if upright:
        panel.plot(0 * places, places, marker=TICKLEFT, transform=panel.get_yaxis_transform(), **style)
    else:
        panel.plot(places, 0 * places, marker=TICKDOWN, transform=panel.get_xaxis_transform(), **style)


def decade_ticks(scale: Scale, low: float, high: float, most: float = MOST_TICKS) -> dict[float, str]:
    """Return labels by place: zero and the powers of ten that have room, with 2 and 5 over a short span."""
    ends = scale.inverse([low, high])
    top = int(np.log10(np.abs(ends).max())) + 1
    ticks: dict[float, str] = {}
    for steps in ((1,), (5, 2), (3, 4, 6, 8)):
        powers = [(step, power) for power in range(top, top - 12, -1) for step in steps]
        names = {0.0: "0"} | {
            sign * step * 10.0**power: prefix + _power(step, power)
            for step, power in powers
            for sign, prefix in ((1, ""), (-1, "−"))
        }
        for value, place in zip(names, scale.forward(list(names)).tolist(), strict=True):
            roomy = all(
                abs(place - other) > (high - low) / (most if steps == (1,) else 4.5) for other in ticks
            )
            # A log scale puts every value below its floor in one place, where no such label would be true.
            exact = np.isclose(scale.inverse([place])[0], value, rtol=1e-6, atol=1e-9)
            if low <= place <= high and roomy and exact:
                ticks[place] = names[value]
        if len(ticks) > 1:
            break
    return ticks


def _power(step: int, power: int) -> str:
    """Return 10³ or 2×10³."""
    ten = f"10{str(power).translate(SUPERSCRIPTS)}"
    return f"{step}×{ten}" if step > 1 else ten
