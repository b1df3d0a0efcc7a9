"""Setting the cutoff again on today's control tubes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from cytorule.arrays import Floats, Mask, Values
from cytorule.cells.cutoff import cells_needed, decide, rounded_up
from cytorule.cells.decision import Guarantee
from cytorule.cells.model import CellModel
from cytorule.cells.targets import Target
from cytorule.data.names import as_list, index_of
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.events import read
from cytorule.labelled.events import Events, cells_of
from cytorule.qc.duplicates import refuse_duplicates
from cytorule.wording import percent

MOST_EVENTS = 500_000  # of a tube, spread evenly over it, unless the target needs more


@dataclass(frozen=True)
class Tube:
    """Raw events of one file. `label` is the class of a control tube, and None for the unlabelled sample."""

    sample: Sample
    raw: Values
    label: int | None = None
    divided: bool = False  # whether it shares its events with the sample, and so gave up some of them

    def scored(self, model: CellModel) -> tuple[Floats, Floats]:
        """Return the scaled values and the scores, which are NaN for events that the model would never keep."""
        values = model.preprocessing.bind(self.sample).scaled(self.raw)
        scores = model.score(values)
        if model.parent is not None:
            scores[~model.parent.bind(self.sample)(self.raw)] = np.nan
        return values, scores


def read_controls(model: CellModel, classes: Mapping[str, Any], target: Target) -> list[Tube]:
    """Return the control tubes in a fixed order, or refuse them if they cannot serve the target."""
    files = [
        (index_of(name, model.classes, parameter="classes"), read(file, dataset=model.preprocessing.dataset))
        for name, given in classes.items()
        for file in as_list(given)
    ]
    files.sort(key=lambda file: (file[0], file[1].name))
    refuse_duplicates([sample for _, sample in files])
    given = np.isin(range(len(model.classes)), [label for label, _ in files])
    if not (given.all() if target.min_purity is not None else (given & target.bounded).any()):
        names = [name for name, needed in zip(model.classes, target.bounded & ~given, strict=True) if needed]
        raise CytoruleError(
            f"This target is set on {cells_of(names)}, so it needs a control tube of those. Give "
            f"{option('classes', dict.fromkeys(names, 'FILE'))}.",
            code="missing_control",
            parameter="classes",
        )
    return [
        Tube(sample, sample.preview(max(MOST_EVENTS, 2 * _cells_needed(target, label))), label)
        for label, sample in files
    ]


def kept_apart(
    steering: Tube, controls: Sequence[Tube], target: Target, seed: int
) -> tuple[Tube, list[Tube]]:
    """Return the sample and the controls with no event in common.

    The guarantee needs cells that played no part in making the rule, and a control is often gated out of the
    sample itself. Such a tube leaves half of its events to the sample, or as many as it can spare.
    """
    rng, apart = np.random.default_rng(seed), []
    for control in controls:
        assert control.label is not None
        if not target.bounded[control.label]:  # it is only counted
            apart.append(control)
            continue
        in_sample, in_control = _rows_as_keys(steering, control)
        if np.isin(in_control, in_sample).sum() > min(len(in_control), len(in_sample)) / 2:
            count = max(len(in_control) // 2, 2 * _cells_needed(target, control.label))
            rows = np.sort(rng.permutation(len(in_control))[:count])
            control, in_control = changed(control, raw=control.raw[rows], divided=True), in_control[rows]
        # One copy of each is dropped, since whole-number values of different cells can agree by chance.
        _, shared, _ = np.intersect1d(in_sample, in_control, return_indices=True)
        steering = changed(steering, raw=np.delete(steering.raw, shared, axis=0))
        apart.append(control)
    return steering, apart


def _rows_as_keys(*tubes: Tube) -> list[NDArray[np.void]]:
    """Return each tube's events as values that are equal if the events are, in the channels that all tubes have."""
    places = [{channel.name: j for j, channel in enumerate(tube.sample.channels)} for tube in tubes]
    names = [name for name in places[0] if all(name in own for own in places)]
    width = min(len(own) for own in places)  # if no names agree, the columns are compared in their order
    keys = []
    for tube, own in zip(tubes, places, strict=True):
        columns = [own[name] for name in names] or list(range(width))
        rows = np.ascontiguousarray(tube.raw[:, columns], dtype=np.float32)
        keys.append(rows.view(f"V{4 * len(columns)}").ravel())
    return keys


def _cells_needed(target: Target, label: int) -> int:
    if target.min_purity is not None or not target.bounded[label]:
        return 0
    return cells_needed(target.allowed_error(label), target.risk)


def with_todays_cutoff(model: CellModel, controls: Sequence[Tube], target: Target) -> CellModel:
    """Return the model with the cutoff that guarantees the target in each control tube, or refuse."""
    parts = []
    for number, tube in enumerate(controls):
        values, scores = tube.scored(model)
        usable = ~np.isnan(scores)
        _refuse_small(model, tube, int(usable.sum()), target)
        parts.append((values[usable], scores[usable], np.full((usable.sum(), 2), (tube.label, number))))
    values, scores, places = (np.concatenate(part) for part in zip(*parts, strict=True))
    labels, groups = places.T
    names = tuple(tube.sample.name for tube in controls)
    decision = decide(
        target, scores, Events.from_arrays(values, labels, model.classes, groups=groups, samples=names)
    )
    if without_control(target, controls).any():
        # The classes that had no tube still need the cutoff that was set for them.
        stricter = max if target.max_leak is not None else min
        decision = replace(decision, cutoff=stricter(decision.cutoff, model.cutoff))
    reference = model.reference.with_controls(values, labels, model.rule.score)
    return replace(model, decision=decision, reference=reference)


def without_control(target: Target, controls: Sequence[Tube]) -> Mask:
    """Return the classes that the target concerns, and of which there is no tube."""
    given = {tube.label for tube in controls}
    return target.bounded & ~np.array([label in given for label in range(len(target.wanted))])


def _refuse_small(model: CellModel, tube: Tube, cells: int, target: Target) -> None:
    assert tube.label is not None
    needed = _cells_needed(target, tube.label)
    if cells >= max(needed, 1):
        return
    where = "" if model.parent is None else " in the parent gate"
    message = f"{tube.sample.name} has {cells:,} usable {cells_of([model.classes[tube.label]])}{where}"
    if cells:
        error = rounded_up(1 - target.risk ** (1 / cells))
        limit = option("max_leak", error) if target.max_leak is not None else option("min_yield", 1 - error)
        message += (
            f", and the target needs {needed:,} at {percent(target.confidence)} confidence. Record more"
        )
        message += f", or ask for {limit}." if error < 1 else "."
    else:
        message += f". Check the file. If the cells have moved, also give {option('sample')}."
    raise CytoruleError(message, code="too_few_cells", parameter="classes", sample=tube.sample.name)


def as_aim(target: Target, classes: Sequence[str]) -> Guarantee:
    """Return the target in the form that a model saves, with no bound achieved."""
    max_leak = None
    if target.max_leak is not None:
        max_leak = {
            classes[label]: target.allowed_error(label) for label in np.flatnonzero(target.bounded).tolist()
        }
    return Guarantee(
        target.confidence, 0, {}, max_leak, target.min_yield, target.min_purity, target.prevalence
    )
