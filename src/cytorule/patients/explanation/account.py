"""A study's explanation in words, tables, JSON and files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.findings import Finding
from cytorule.gating.flowjo.numbered import is_ours
from cytorule.gating.writing.documents import GateFormat
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.patients.explanation.search import MOST_POPULATIONS
from cytorule.patients.explanation.tube_cells import TubeCells
from cytorule.patients.explanation.wording import amount, gate_in_words
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.model import NamedPopulation
from cytorule.patients.validation.intervals import Estimate
from cytorule.result import Table
from cytorule.wording import joined, percent

SHARES_FILE = "population_shares.csv"


def file_names(number: int) -> dict[GateFormat, str]:
    """Return the names of the gate files of the first population, the second and so on."""
    return {"gatingml": f"population_{number}.xml", "flowjo": f"population_{number}.wsp"}


# Every file that an explanation may write, with the way to know an earlier one.
OUTPUTS: Mapping[str, Recogniser] = {
    SHARES_FILE: marked("^sample,subject,label,share of "),
    **{name: is_ours for number in range(1, MOST_POPULATIONS + 1) for name in file_names(number).values()},
}


@dataclass(frozen=True, eq=False)
class PopulationAccount:
    """A population whose share differs between one class and the rest.

    Attributes
    ----------
    saved, cells
        The population as the model holds it, and the pooled cells of its tube.
    also
        Markers outside the gate for which its cells are mostly positive.
    shares
        Of each sample's cells, within the parent gate if there is one.
    found_in, auc
        The share of the folds that found it, and the AUC of those folds' own gates on their test samples.
    files
        The contents of its gate files, by name.
    """

    saved: NamedPopulation
    cells: TubeCells
    of_class: int
    also: tuple[str, ...]
    shares: Floats
    found_in: float
    auc: Estimate
    files: Mapping[str, bytes]

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def title(self) -> str:
        return in_tube(self.name, self.cells.tube.name)

    @property
    def phenotype(self) -> str:
        """The name, and then the other markers that set these cells apart."""
        return f"{self.name}, mostly {' '.join(self.also)}" if self.also else self.name

    def limits(self) -> dict[str, tuple[float | None, float | None]]:
        """Return the gate's lower and upper limit by marker, in compensated instrument units. None is no limit."""
        tube, limits = self.cells.tube, {}
        for limit in tube.limits_of(self.saved.gate):
            low, high = (float(end) if np.isfinite(end) else None for end in tube.unscaled(limit))
            limits[tube.markers[limit.channel]] = (low, high)
        return limits

    def limits_in_words(self) -> str:
        return gate_in_words(self.cells.tube, self.saved.gate)

    def ranges(self, labels: Labels) -> dict[str, list[float]]:
        """Return each class's lowest, median and highest share."""
        return {
            name: np.quantile(self.shares[labels.class_of == index], [0, 0.5, 1]).tolist()
            for index, name in enumerate(labels.classes)
        }


@dataclass(frozen=True, eq=False)
class MarkerShift:
    """A marker that is higher or lower in one class's cells as a whole. The medians are in instrument units."""

    cells: TubeCells
    channel: int
    of_class: int
    higher: bool
    median: float
    median_of_rest: float

    @property
    def title(self) -> str:
        return in_tube(self.cells.tube.markers[self.channel], self.cells.tube.name)


@dataclass(frozen=True, eq=False)
class Explanation:
    """The populations and shifts of a study. It was not `searched` if it has no signal, or no gates."""

    labels: Labels
    roster: Roster
    populations: tuple[PopulationAccount, ...] = ()
    shifts: tuple[MarkerShift, ...] = ()
    notes: tuple[Finding, ...] = ()
    searched: bool = False

    def rest_of(self, of_class: int) -> str:
        """Return what to call the samples that are not of one class."""
        classes = self.labels.classes
        return classes[1 - of_class] if len(classes) == 2 else "the other classes"

    def sentence(self) -> str:
        """Return the answer for the headline, or "" if nothing was searched for."""
        if not self.searched:
            return ""
        if self.populations:
            first = self.populations[0]
            is_own = self.labels.class_of == first.of_class
            own, rest = (percent(float(np.median(first.shares[side]))) for side in (is_own, ~is_own))
            return (
                f"The population that differs most is {in_tube(first.phenotype, first.cells.tube.name)}: "
                f"{own} of cells in {self.labels.classes[first.of_class]} and {rest} in "
                f"{self.rest_of(first.of_class)} (medians)."
            )
        if self.shifts:
            changes = joined(f"{shift.title} is {self._direction(shift)}" for shift in self.shifts)
            return (
                f"No one population stands out. The signal includes a diffuse shift of the cells: {changes}."
            )
        return (
            "No one population stands out. The signal may be diffuse, spread over many small differences or over "
            "other cells in each subject, or the subjects may be too few to single one out."
        )

    def _direction(self, shift: MarkerShift) -> str:
        return f"{'higher' if shift.higher else 'lower'} in {self.labels.classes[shift.of_class]}"

    def tables(self) -> list[Table]:
        """Return those of the tables that have rows."""
        return [table for table in (self._populations(), self._shifts(), self._gates()) if table.rows]

    def _populations(self) -> Table:
        rows = []
        for each in self.populations:
            ranges = [
                f"{percent(median)} ({percent(low)} to {percent(high)})"
                for low, median, high in reversed(each.ranges(self.labels).values())
            ]
            auc = f"{each.auc.value:.2f} ({each.auc.lower:.2f} to {each.auc.upper:.2f})"
            rows.append([in_tube(each.phenotype, each.cells.tube.name), *ranges, each.found_in, auc])
        columns = ["Population", *(f"In {name}" for name in reversed(self.labels.classes))]
        columns += ["Found by the folds", "Held-out AUC alone"]
        note = (
            "Each class has its median share of cells and its range. The gates were chosen on these samples, so "
            "new ones will differ somewhat less."
        )
        if any(re.search(r"(hi|mid|dim|lo)\b", each.name) for each in self.populations):
            note += " The share of hi, mid, dim or lo cells also changes if that marker is only brighter or dimmer."
        formats = {"Found by the folds": "{:.0%}".format}
        return Table("populations", "Populations", columns, rows, formats, note, brief=True)

    def _shifts(self) -> Table:
        rows = [[each.title, self._direction(each), each.median, each.median_of_rest] for each in self.shifts]
        columns = ["Marker", "Cells as a whole are", "Median there", "Median in the rest"]
        note = "A change of stain or gain between the classes' samples would look the same."
        formats = dict.fromkeys(columns[2:], amount)
        return Table("shifts", "Diffuse shifts", columns, rows, formats, note, brief=True)

    def _gates(self) -> Table:
        rows = [[each.title, each.limits_in_words(), ", ".join(each.files)] for each in self.populations]
        note = "Limits are in the instrument's units, after compensation."
        return Table(
            "population_gates", "The populations' gates", ["Population", "Gate", "Files"], rows, note=note
        )

    def shares_table(self) -> Table:
        """Return each sample's share of each population."""
        titles = [f"share of {each.title}" for each in self.populations]
        shares = [each.shares.tolist() for each in self.populations]
        rows = list(zip(self.roster.samples, self.roster.subjects, self.roster.labels, *shares, strict=True))
        columns, formats = ["sample", "subject", "label", *titles], dict.fromkeys(titles, percent)
        return Table("population_shares", "Each sample's share of the populations", columns, rows, formats)

    def contents(self) -> dict[str, bytes]:
        """Return the bytes of those of OUTPUTS that this explanation has."""
        if not self.populations:
            return {}
        table = self.shares_table()
        files = {name: content for each in self.populations for name, content in each.files.items()}
        return {SHARES_FILE: csv_bytes([table.columns, *table.rows]), **files}

    def fields(self) -> dict[str, Any]:
        """Return the fields of the JSON result."""
        populations = []
        for number, each in enumerate(self.populations, 1):
            gate_file, workspace = (
                name if name in each.files else None for name in file_names(number).values()
            )
            populations.append(
                {
                    "name": each.name,
                    "phenotype": each.phenotype,
                    "tube": each.cells.tube.name,
                    "class": self.labels.classes[each.of_class],
                    "limits": each.limits(),
                    "ranges": each.ranges(self.labels),
                    "shares": dict(zip(self.roster.samples, each.shares.tolist(), strict=True)),
                    "found_in_folds": each.found_in,
                    "auc": each.auc.value,
                    "auc_interval": [each.auc.lower, each.auc.upper],
                    "gate_file": gate_file,
                    "workspace": workspace,
                }
            )
        shifts = [
            {
                "marker": each.cells.tube.markers[each.channel],
                "tube": each.cells.tube.name,
                "class": self.labels.classes[each.of_class],
                "higher": each.higher,
                "median": each.median,
                "median_of_rest": each.median_of_rest,
            }
            for each in self.shifts
        ]
        return {"explanation": self.sentence() or None, "populations": populations, "shifts": shifts}
