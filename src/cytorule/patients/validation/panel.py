"""Ever smaller panels of markers with their held-out figures, and the smallest that is shown to do about as well."""

import shlex
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.patients.measurements.choices import TubeMarker
from cytorule.patients.measurements.features import in_tube

AUC_TOLERANCE = 0.03  # among twenty cases, one that drops to the middle of the controls costs 0.025
# The calls of a panel that is named were also no worse than this on the held-out subjects. That is not promised
# of new ones, since bounding it would take hundreds of subjects.
ERROR_TOLERANCE = 0.01


@dataclass(frozen=True)
class Step:
    """One panel and its held-out figures. A marker counts once for each tube that it is in."""

    tubes: int
    markers: int
    dropped: tuple[str, ...]  # since the step before
    auc: float
    most_auc_lost: float  # on new subjects, as an upper 95% bound
    error: float
    rates: dict[str, float]  # each class's share of right calls, by its title

    @property
    def keeps_the_auc(self) -> bool:
        return self.most_auc_lost <= AUC_TOLERANCE

    def calls_as_well_as(self, whole: "Step", *, by_class: bool) -> bool:
        """Say whether this panel's held-out calls were within the tolerance of the whole one's.

        `by_class` holds each class to the tolerance, which bounds the error at any prevalence or costs.
        """
        if by_class:
            loss = max(whole.rates[title] - rate for title, rate in self.rates.items())
        else:
            loss = self.error - whole.error
        return loss <= ERROR_TOLERANCE + 1e-12


@dataclass(frozen=True, eq=False)
class Panel:
    """The outcome of reducing a panel.

    Attributes
    ----------
    steps, chosen
        The panels, starting with the whole one, and the index of the smallest that is as good.
    by_class
        Whether the steps were judged by each class's right calls, and not by their error.
    markers
        Every marker of the whole panel. The other attributes have a value for each.
    counted
        Whether it counts as a marker. Scatter, which stays with its tube, and isotype controls do not.
    kept
        Whether it is in the chosen panel.
    importance
        Its share of the spread of the saved rule's score.
    selected, survived
        The share of the folds whose rule gave it any weight, and that still had it at the chosen step.
    """

    steps: tuple[Step, ...]
    chosen: int
    by_class: bool
    markers: tuple[TubeMarker, ...]
    counted: Mask
    kept: Mask
    importance: Floats
    selected: Floats
    survived: Floats

    @property
    def names(self) -> list[str]:
        return [in_tube(marker, tube) for tube, marker in self.markers]

    @property
    def kept_names(self) -> list[str]:
        """The chosen panel's markers, the most important first."""
        names = self.names
        order = np.argsort(-self.importance, kind="stable")
        return [names[index] for index in order if self.kept[index] and self.counted[index]]

    @property
    def rates(self) -> dict[str, list[float]]:
        """The shares of calls that the steps were judged by beside their AUC, each with a value per step."""
        if self.by_class:
            return {title: [step.rates[title] for step in self.steps] for title in self.steps[0].rates}
        return {"Error": [step.error for step in self.steps]}

    @property
    def tolerance(self) -> str:
        """What counts as being as good, in words."""
        return f"within {AUC_TOLERANCE} of the whole panel's AUC"

    @property
    def settings(self) -> dict[str, list[str]]:
        """The parameters that make `patients.fit` use the chosen panel."""
        kept = [pair for pair, is_kept in zip(self.markers, self.kept, strict=True) if is_kept]
        tubes = {pair.tube for pair in kept}
        if len(tubes) == 1 and "" not in tubes:
            return {"tubes": list(tubes), "channels": [pair.marker for pair in kept]}
        return {"channels": [f"{tube}:{marker}" if tube else marker for tube, marker in kept]}

    @property
    def options(self) -> str:
        """`settings` as they are typed on the command line, for the JSON field of this name."""
        return " ".join(f"--{name} {_quoted(','.join(values))}" for name, values in self.settings.items())


def _quoted(text: str) -> str:
    """Double quotes suit every shell, unless the text has a character that is special inside them."""
    if any(character in text for character in '"$`!\\'):
        return shlex.quote(text)
    return f'"{text}"'
