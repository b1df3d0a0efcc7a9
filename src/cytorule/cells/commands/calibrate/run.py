"""`cells calibrate`: from a model and today's files to a model for today."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from cytorule.cells.commands.calibrate.controls import (
    Tube,
    as_aim,
    kept_apart,
    read_controls,
    with_todays_cutoff,
)
from cytorule.cells.commands.calibrate.following import follow
from cytorule.cells.commands.calibrate.result import CellCalibration, Outcome
from cytorule.cells.commands.export.sample_checks import sample_flags
from cytorule.cells.model import Calibration, CellModel
from cytorule.cells.targets import Target, make_target
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.result import Provenance

SAMPLE_EVENTS = 100_000  # spread evenly over the sample, which gives 100 of a class that is one cell in 1,000


def calibrate(
    model: CellModel | str | os.PathLike[str],
    *,
    sample: Source | None = None,
    classes: Mapping[str, Any] | None = None,
    max_leak: float | Mapping[str, float] | None = None,
    min_yield: float | None = None,
    min_purity: float | None = None,
    prevalence: float | None = None,
    confidence: float | None = None,
    seed: int = 0,
) -> CellCalibration:
    """Return a model for today, as `.model`. Give `sample`, `classes` or both.

    Parameters
    ----------
    model
        From `cells.fit` or `cytorule.load`, or the path of a model file.
    sample
        An unlabelled file from today. The rule and its parent gate are moved to its gains and staining. This alone
        gives no guarantee.
    classes
        Control tubes from today: each class's file or files. They set the cutoff again, and the guarantee then
        holds for today. A limit on the leak needs unwanted cells, and a limit on the yield needs wanted ones.
    max_leak, min_yield, min_purity, prevalence, confidence
        The target for `classes`, as in `cells.fit`. By default it is the one that the model was fitted for.
    seed
        For every random draw.
    """
    before, inputs = given_model(model, CellModel)
    asked = {"max_leak": max_leak, "min_yield": min_yield, "min_purity": min_purity}
    asked |= {"prevalence": prevalence, "confidence": confidence}
    asked = {name: value for name, value in asked.items() if value is not None}
    _check_options(sample, classes, asked)
    target = _target(before, asked) if classes else None
    controls = read_controls(before, classes, target) if classes and target else []

    after, followed, tubes, flags = before, None, [], []
    if sample is None:
        _refuse_reuse(before, controls)
    else:
        file = read(sample, dataset=before.preprocessing.dataset)
        steering = Tube(file, file.preview(SAMPLE_EVENTS))
        tubes.append(steering)
        if target is not None:
            steering, controls = kept_apart(steering, controls, target, seed)
        after, followed = follow(before, file, steering.raw, seed)
    if target is not None:
        after = _with_controls(after, controls, target)
    if sample is not None:
        flags = [flag.about(file.name) for flag in sample_flags(after, file)]

    tubes += controls
    settings = {
        "sample": None if sample is None else file.name,
        "classes": after.calibration.controls if after.calibration else {},
        **asked,
    }
    inputs = [*inputs, *(tube.sample.path for tube in tubes if tube.sample.path)]
    return CellCalibration(
        model=after,
        before=before,
        followed=followed,
        outcomes=tuple(Outcome.of(tube, before, after) for tube in tubes),
        input_findings=(
            *flags,
            *(note.about(tube.sample.name) for tube in tubes for note in tube.sample.notes),
        ),
        provenance=Provenance(settings, inputs, seed),
    )


def _check_options(
    sample: Source | None, classes: Mapping[str, Any] | None, asked: Mapping[str, Any]
) -> None:
    if sample is None and not classes:
        raise CytoruleError(
            f"Give {option('sample')} an unlabelled file from today to move the rule, {option('classes')} a "
            "control tube to set its cutoff again, or both.",
            code="missing_option",
            parameter="sample",
        )
    if asked and not classes:
        raise CytoruleError(
            f"{option(next(iter(asked)))} needs labelled cells, so give {option('classes')} a control tube too.",
            code="missing_option",
            parameter="classes",
        )


def _target(model: CellModel, asked: Mapping[str, Any]) -> Target:
    """Return the target that was asked for now, or else the one that the model was made for."""
    earlier = (model.calibration and model.calibration.target) or model.guarantee
    limits = ("max_leak", "min_yield", "min_purity")
    options = {} if earlier is None else {"confidence": earlier.confidence, "prevalence": earlier.prevalence}
    if earlier is not None and not asked.keys() & limits:
        options |= {name: getattr(earlier, name) for name in limits}
    target = make_target(model.classes, model.wanted, **{**options, **asked})
    if not target.is_guaranteed:
        raise CytoruleError(
            "This model was fitted without a limit on leak, yield or purity, so say what the new cutoff should "
            f"guarantee, such as {option('max_leak', 0.01)}.",
            code="missing_option",
            parameter="max_leak",
        )
    return target


def _refuse_reuse(model: CellModel, controls: list[Tube]) -> None:
    """Cells that moved the rule in an earlier run are not new to it, and can no longer be kept apart."""
    for tube in controls:
        if model.calibration and tube.sample.path and tube.sample.name == model.calibration.sample:
            raise CytoruleError(
                f"This rule was moved to {tube.sample.name}, so the same cells cannot also guarantee its cutoff. "
                f"Give {option('sample')} and {option('classes')} in one run, which divides the cells between them.",
                code="duplicate_file",
                parameter="classes",
                sample=tube.sample.name,
            )


def _with_controls(model: CellModel, controls: list[Tube], target: Target) -> CellModel:
    """Return the model with today's cutoff, and a record of how that was set."""
    names: dict[str, tuple[str, ...]] = {}
    for tube in controls:
        assert tube.label is not None
        name = model.classes[tube.label]
        names[name] = (*names.get(name, ()), tube.sample.name)
    earlier = model.calibration or Calibration()
    overlapping = earlier.overlapping or model.reference.classes_overlap
    record = replace(earlier, controls=names, target=as_aim(target, model.classes), overlapping=overlapping)
    return replace(with_todays_cutoff(model, controls, target), calibration=record)
