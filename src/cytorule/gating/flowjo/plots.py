"""How a workspace shows each channel of one sample: its compensation, its units and its scale."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cytorule.data.channels import channel_key
from cytorule.data.sample import Sample, is_time
from cytorule.data.spillover import Spillover
from cytorule.gating.flowjo.clock import Clock
from cytorule.gating.flowjo.derived import derived_parameters, ratio_channels
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, TRANSFORMS, Element, child, kind, number, text
from cytorule.gating.markup.rulers import Ruler, read_ruler
from cytorule.io.fcs.reader import channel_from_keywords

ACQUISITION_MATRIX = "Acquisition-defined"  # FlowJo's name for the matrix that came with the file
# Ellipses, unlike other gates, are stored in the plot's coordinates, which run from 0 to this.
PLOT_SIZE = 256


@dataclass(frozen=True)
class PlotAxis:
    """One axis of a FlowJo plot."""

    axis: Axis
    ruler: Ruler | None  # None if the plot has no range
    unit: float  # what to multiply the workspace's coordinates by, to get values as we read them
    time_gain: float = 0.0  # on a time axis, FlowJo's seconds for a stored 1


class Plots:
    """The axes of one <Sample> element, by the names that its gates give them, such as Comp-FITC-A."""

    def __init__(self, element: Element, keywords: Mapping[str, str]):
        self._element = element
        self._keywords = keywords
        self._matrix_element = element.find(TRANSFORMS + "spilloverMatrix")
        self._derived = derived_parameters(element)
        self._axes: dict[str, PlotAxis] = {}  # those that gates have asked for

    def axis(self, name: str) -> PlotAxis:
        """Return the axis on which a channel is shown."""
        if name not in self._axes:
            element = self._scale_element(name)
            if element is None:
                raise ValueError(f"the workspace does not say on which scale '{name}' is shown")
            self._axes[name] = self._read_axis(name, element)
        return self._axes[name]

    def axis_for_range(self, name: str) -> PlotAxis:
        """Return the same, or a bare axis if the scale is missing or unusable.

        A range or rectangle can do without a scale, which only says where the edges of the plot are.
        """
        try:
            return self.axis(name)
        except (ValueError, ArithmeticError):
            return PlotAxis(Axis(self._source(name)), None, 1.0 if is_time(name) else self.stored_unit(name))

    def _source(self, name: str) -> Signal | Ratio:
        """Return what an axis's name stands for."""
        if name not in self._derived:
            return self._signal(name)
        above, below = ratio_channels(name, self._derived[name], {*self._parameters, *self._dyes})
        factor = self.stored_unit(below) / self.stored_unit(above)  # FlowJo divides the numbers as stored
        return Ratio(self._signal(above), self._signal(below), factor, 0.0, 0.0)

    def _signal(self, name: str) -> Signal:
        """A sample has one matrix at most, so its number is 0."""
        if name in self._dyes:
            return Signal(self.matrix.dyes[self._dyes[name]], 0)
        lists_all_channels = f"$P{self._keywords.get('$PAR')}N" in self._keywords
        # A group's gate, on another panel.
        if lists_all_channels and channel_key(name) not in self._parameters:
            raise ValueError(f"it is drawn on '{name}', which the workspace does not list for this sample")
        return Signal(name)

    def _detector(self, name: str) -> str:
        """Return the detector after which a compensated channel's row is named. Any other name stays."""
        return text(self._rows[self._dyes[name]], DATA + "parameter") if name in self._dyes else name

    def stored_unit(self, name: str) -> float:
        """Return the value that our FCS reader gives for a stored 1, once it has applied $PnG or $TIMESTEP."""
        detector = self._detector(name)
        parameter = self._parameters.get(detector) or self._parameters.get(channel_key(detector), 0)
        keywords = {**self._keywords, f"$P{parameter}N": detector}
        return 1 / channel_from_keywords(keywords, parameter, keywords.get("$DATATYPE", "I"), []).gain

    def clock(self, sample: Sample) -> Clock | None:
        """Return the clock that FlowJo stored for the sample, if a gate that has been read is drawn on time."""
        for name, plot in self._axes.items():
            if not plot.axis.signals[0].flowjo_time:
                continue
            if plot.time_gain in (0, 1):  # as in FlowJo 10.0, whose limits are in plain seconds
                unit = 1.0
            else:
                # Prefer the file's own $TIMESTEP. A file that was written again in seconds no longer has one,
                # and then the workspace's copy of the keywords gives the step that FlowJo saw.
                steps = [1 / each.gain for each in sample.channels if is_time(each.name) and each.gain != 1]
                unit = (steps[0] if steps else self.stored_unit(name)) / plot.time_gain
            if plot.ruler is None:
                return Clock(unit)
            return Clock.between(unit, unit * plot.ruler.bottom, unit * plot.ruler.top)
        return None

    @property
    def matrix_came_with_file(self) -> bool:
        return self._matrix_element is not None and self._matrix_element.get("name") == ACQUISITION_MATRIX

    @cached_property
    def matrix(self) -> Spillover:
        element = child(self._element, TRANSFORMS + "spilloverMatrix")
        if elements.flag(element, "spectral") and element.get("weightOptAlgorithmType", "OLS") != "OLS":
            raise ValueError(
                "weighted spectral unmixing is not supported; export unmixed files and gate those"
            )
        rows = self._rows
        detectors = {tuple(text(cell, DATA + "parameter") for cell in row) for row in rows}
        if len(detectors) != 1:
            raise ValueError("the rows of its compensation matrix name different detectors")
        spectra = elements.grid(rows, TRANSFORMS + "coefficient", TRANSFORMS + "value")
        dyes = [text(row, DATA + "parameter") for row in rows]
        if len(rows) < spectra.shape[1]:  # a spectral row's detector may say nothing of its dye
            dyes = [self._own_name(row) or dye for row, dye in zip(rows, dyes, strict=True)]
        matrix = Spillover(detectors.pop(), spectra, tuple(dyes))
        matrix.unmixing_matrix()  # refuses a matrix that cannot be inverted
        return matrix

    def _read_axis(self, name: str, element: Element) -> PlotAxis:
        """FlowJo plots the numbers as they are stored, times the `gain` attribute of a linear scale."""
        signal, unit = self._source(name), self.stored_unit(name)
        if kind(element) == "linear":
            gain = max(number(element, "gain", 0), 0)
            unit = unit / gain if gain else 1.0
            # FlowJo sometimes saves a range from 0 to 0. Such a plot piles no event on its edges.
            has_range = number(element, TRANSFORMS + "minRange") < number(element, TRANSFORMS + "maxRange")
            if is_time(name):
                ruler = read_ruler(element) if has_range else None
                return PlotAxis(Axis(Signal(name, flowjo_time=True)), ruler, unit=1.0, time_gain=gain)
            if not has_range:
                return PlotAxis(Axis(signal), None, unit)
        ruler = read_ruler(element).times(unit)
        return PlotAxis(Axis(signal, ruler.scale, ruler.bottom, ruler.top), ruler, unit)

    def _scale_element(self, name: str) -> Element | None:
        """A compensated channel that has no scale of its own uses its detector's."""
        if name in self._scale_elements:
            return self._scale_elements[name]
        return self._scale_elements.get(self._detector(name))

    @cached_property
    def _scale_elements(self) -> dict[str | None, Element]:
        return {
            parameter.get(DATA + "name"): scale
            for path in ("DerivedParameters//Transform/*", "Transformations/*")
            for scale in self._element.iterfind(path)
            for parameter in scale.iterchildren(DATA + "parameter")
        }

    @cached_property
    def _parameters(self) -> dict[str, int]:
        """The n of each channel's $PnN keyword, by its name and by its `channel_key`.

        The lowest n wins, because FlowJo lists its Comp- channels after the file's own, and without their gains.
        """
        names = []
        for keyword, name in self._keywords.items():
            if found := re.fullmatch(r"\$P(\d{1,4})N", keyword):
                names.append((int(found[1]), name))
        parameters: dict[str, int] = {}
        for parameter, name in sorted(names):
            parameters.setdefault(name, parameter)
            parameters.setdefault(channel_key(name), parameter)
        return parameters

    @cached_property
    def _rows(self) -> list[Element]:
        return self._element.findall(f"{TRANSFORMS}spilloverMatrix[1]/{TRANSFORMS}spillover")

    def _usual_name(self, row: Element) -> str:
        """Return the name that FlowJo gives a row of the matrix by itself, such as Comp-FITC-A."""
        matrix = child(self._element, TRANSFORMS + "spilloverMatrix")
        name = matrix.get("prefix", "") + text(row, DATA + "parameter") + matrix.get("suffix", "")
        return elements.checked_name(name)

    def _own_name(self, row: Element) -> str:
        """Return the name that the user or the instrument gave a row of the matrix instead, or ""."""
        name = elements.checked_name(row.get("userProvidedCompInfix", ""))
        return "" if name in (self._usual_name(row), row.get(DATA + "parameter")) else name

    @cached_property
    def _dyes(self) -> dict[str, int]:
        """The number of each row of the matrix, by each name that gates may use for it."""
        usual = {self._usual_name(row): number for number, row in enumerate(self._rows)}
        own = {self._own_name(row): number for number, row in enumerate(self._rows) if self._own_name(row)}
        return usual | own
