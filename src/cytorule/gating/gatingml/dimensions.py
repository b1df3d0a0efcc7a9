"""Read the dimensions of Gating-ML gates, with the scales, ratios and matrices that they refer to."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.sample import is_time
from cytorule.data.spillover import Spillover
from cytorule.gating.gatingml import cytobank
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.geometry.regions import Interval
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import (
    DATA,
    GATING,
    TRANSFORMS,
    Element,
    by_id,
    child,
    look_up,
    number,
    text,
)
from cytorule.gating.markup.rulers import Ruler, read_ruler
from cytorule.preprocessing.scales import Linear, Log

UNSCALED = Ruler(Linear(), 0.0, 1.0)
ROUNDING = 1e-12  # undoing a scale moves a limit by less than this share of it


@dataclass(frozen=True)
class Dimension:
    """An axis, and the ruler that relates the file's coordinates to it."""

    axis: Axis
    ruler: Ruler

    def interval(self, limits: Floats) -> Interval:
        """Return a lower and an upper limit in the file's coordinates as unscaled values."""
        values = self.ruler.values(limits)
        if self.ruler is not UNSCALED:
            # Lower both limits a little, so that an event which lies exactly on one still reaches it.
            values = values * (1 - ROUNDING * np.sign(values))
        low, high = values
        if isinstance(self.ruler.scale, Log) and self.axis.low is None:
            low = max(low, 0)  # a negative value has no logarithm, and so lies in no range
        return Interval(self.axis, low, high)


class Dimensions:
    """Reads <dimension> and <divider> elements, for a sample whose stored unit of time is `timestep` seconds.

    Attributes
    ----------
    matrices
        Those that have been referred to so far, by id. A signal's number for its matrix is its place here.
    assumed_seconds
        Whether a dimension on time has been read as seconds.
    """

    def __init__(self, root: Element, timestep: float):
        self._timestep = timestep
        self._transformations = _definitions(root, "transformation")
        self._matrix_elements = _definitions(root, "spectrumMatrix")
        self.matrices: dict[str, Spillover] = {}
        self.assumed_seconds = False

    def read(self, element: Element) -> Dimension:
        gate = next(element.iterancestors())
        reference = text(element, GATING + "compensation-ref")
        compensation = cytobank.compensation(gate, reference, self._matrix_elements)

        source: Signal | Ratio
        if names := elements.channel_names(element):
            source = self._signal(names[0], compensation)
            bounds = np.array([-np.inf, np.inf])
        else:
            key = text(child(element, DATA + "new-dimension"), DATA + "transformation-ref")
            transformation = look_up(self._transformations, key, "transformation")
            source = self._ratio(child(transformation, TRANSFORMS + "fratio"), compensation)
            bounds = _bounds(transformation)

        ruler = UNSCALED
        if scale_key := element.get(GATING + "transformation-ref"):
            transformation = look_up(self._transformations, scale_key, "transformation")
            ruler = read_ruler(child(transformation, TRANSFORMS + "*"))
            bounds = np.clip(bounds, *ruler.values(_bounds(transformation)))

        if self._timestep != 1 and isinstance(source, Signal) and is_time(source.name):
            if cytobank.gate_id(gate):  # Cytobank gates on time as it is stored
                ruler, bounds = ruler.times(self._timestep), bounds * self._timestep
            else:
                self.assumed_seconds = True
        low, high = (bound if math.isfinite(bound) else None for bound in bounds.tolist())
        return Dimension(Axis(source, ruler.scale, low, high), ruler)

    def _ratio(self, element: Element, compensation: str) -> Ratio:
        signals = [self._signal(name, compensation) for name in elements.channel_names(element)]
        if len(signals) != 2:
            raise ValueError("a ratio needs two channels")
        a, b, c = (number(element, TRANSFORMS + name) for name in "ABC")
        return Ratio(signals[0], signals[1], a, b, c)

    def _signal(self, name: str, compensation: str) -> Signal:
        """`compensation` is "uncompensated", "FCS" for the file's own matrix, or the id of a matrix."""
        if compensation == "uncompensated":
            return Signal(name)
        if compensation == "FCS":
            return Signal(name, "file")
        if compensation not in self.matrices:
            self.matrices[compensation] = _matrix(
                look_up(self._matrix_elements, compensation, "spectrumMatrix")
            )
        matrix = self.matrices[compensation]
        if name in matrix.channels and name not in matrix.dyes:  # several programs name the dye's detector
            if not matrix.is_square:
                raise ValueError(f"'{name}' is a detector of its spectral matrix, where a dye is needed")
            name = matrix.dyes[matrix.channels.index(name)]
        if name not in matrix.dyes:  # such as scatter, which the matrix leaves alone
            return Signal(name)
        return Signal(name, list(self.matrices).index(compensation))


def _definitions(root: Element, tag: str) -> dict[str, Element]:
    return by_id((text(each, TRANSFORMS + "id"), each) for each in root.iterchildren(TRANSFORMS + tag))


def _matrix(element: Element) -> Spillover:
    dyes = elements.channel_names(child(element, TRANSFORMS + "fluorochromes"))
    if not dyes:
        raise ValueError("its compensation matrix names no dye")
    detectors = elements.channel_names(child(element, TRANSFORMS + "detectors"))
    rows = element.iterchildren(TRANSFORMS + "spectrum")
    values = elements.grid(rows, TRANSFORMS + "coefficient", TRANSFORMS + "value")
    if elements.flag(element, TRANSFORMS + "matrix-inverted-already"):  # it then has a row for each detector
        values = np.linalg.pinv(values).astype(np.float64)
    matrix = Spillover(detectors, values, dyes)
    matrix.unmixing_matrix()  # refuses a matrix that cannot be inverted
    return matrix


def _bounds(transformation: Element) -> Floats:
    """Return the two coordinates on which a transformation piles the events that lie beyond them."""
    low = number(transformation, TRANSFORMS + "boundMin", -math.inf)
    high = number(transformation, TRANSFORMS + "boundMax", math.inf)
    if not low < high:
        raise ValueError("its scale's boundMin is not below boundMax")
    return np.array([low, high])
