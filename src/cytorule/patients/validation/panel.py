"""Ever smaller panels of markers with their held-out figures, and the smallest that does about as well."""

import shlex
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.patients.measurements.choices import TubeMarker
from cytorule.patients.measurements.features import in_tube

AUC_TOLERANCE = 0.01
ERROR_TOLERANCE = 0.01


@dataclass(frozen=True)
class Step:
    """One panel and its held-out figures. A marker counts once for each tube that it is in."""

    tubes: int
    markers: int
    dropped: tuple[str, ...]  # since the step before
    auc: float
    error: float
    rates: dict[str, float]  # each class's share of right calls, by its title

    def as_good_as(self, whole: "Step", *, by_class: bool) -> bool:
        """Say whether this panel is within the tolerances of the whole one.

        `by_class` holds each class to the tolerance, which bounds the error at any prevalence or costs.
        """
        if by_class:
            loss = max(whole.rates[title] - rate for title, rate in self.rates.items())
        else:
            loss = self.error - whole.error
        return self.auc >= whole.auc - AUC_TOLERANCE and loss <= ERROR_TOLERANCE + 1e-12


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
        return [names[index] for index in np.argsort(-self.importance, kind="stable") if self.kept[index]]

    @property
    def rates(self) -> dict[str, list[float]]:
        """The shares of calls that the steps were judged by beside their AUC, each with a value per step."""
        if self.by_class:
            return {title: [step.rates[title] for step in self.steps] for title in self.steps[0].rates}
        return {"Error": [step.error for step in self.steps]}

    @property
    def tolerance(self) -> str:
        """What counts as being as good, in words."""
        figure = "share of right calls in each class" if self.by_class else "error"
        return f"within {AUC_TOLERANCE} of the whole panel's AUC and {ERROR_TOLERANCE} of its {figure}"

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
