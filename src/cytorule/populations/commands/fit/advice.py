"""Which populations cannot be trusted, and whether gating more samples would help."""

from collections.abc import Iterator

import numpy as np

from cytorule.findings import Finding
from cytorule.populations.commands.fit.tables import f1_text
from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.validation import Validation
from cytorule.populations.model import TRUSTED_F1, PopulationModel
from cytorule.wording import listing

FEW_CELLS = 100  # with fewer, it is the number of examples that limits how well an edge is placed
WORTHWHILE_GAIN = 0.02  # in F1


def findings(model: PopulationModel, examples: Examples, validation: Validation) -> Iterator[Finding]:
    """Yield the warnings about the model, and then what more gating would do."""
    yield from _untrusted(model, examples, validation)
    if not validation.by_sample:
        more = "Add a second tube of each class" if examples.pure else "Gate two more samples"
        message = (
            "No whole sample could be left out, so the figures are for further cells of the same tubes, and a new "
            f"sample may do worse. {more}, from other days, to find out."
        )
        yield Finding("not_validated_across_samples", "warning", message)
    else:
        yield _more_samples(examples, validation)
    if len(examples.samples) > 1 and not examples.pure:  # pure tubes have no gates
        yield _habit(model)


def _untrusted(model: PopulationModel, examples: Examples, validation: Validation) -> Iterator[Finding]:
    """Yield a warning for each cause of poor agreement, with the populations that it affects."""
    cells = np.nansum(validation.held_out.manual, axis=0)
    familiar = validation.familiar.by_population
    by_cause: dict[tuple[str, str], list[str]] = {}
    for each in model.untrusted:
        if cells[each] < FEW_CELLS:
            cause = (
                "too_few_cells",
                f"Under {FEW_CELLS} cells were gated. Gate samples that have more of them.",
            )
        elif examples.pure and not (validation.by_sample and familiar[each] >= TRUSTED_F1):
            cause = (
                "populations_overlap",
                (
                    "They overlap other classes in these channels, so single cells are often misnamed. More cells "
                    "would not mend that, but another stain may."
                ),
            )
        elif examples.pure:
            cause = (
                "gate_varies",
                "They are found well in the tubes that were learnt from, so their tubes differ. Add more tubes.",
            )
        elif validation.by_sample and familiar[each] >= TRUSTED_F1:
            cause = (
                "gate_varies",
                (
                    "They are found well in the samples that were learnt from, so they or their gates differ from "
                    "sample to sample. Check that they were gated alike, and gate more samples."
                ),
            )
        else:
            cause = (
                "populations_overlap",
                (
                    "They are missed even in the samples that were learnt from, so they overlap other cells in these "
                    "channels, or the samples were gated too differently. More samples would not mend that."
                ),
            )
        f1 = f1_text(model.held_out_f1[each])
        by_cause.setdefault(cause, []).append(f"{examples.hierarchy.titles[each]} ({f1})")
    for (code, reason), names in by_cause.items():
        yield Finding(
            code, "warning", f"Not to be trusted, with an F1 under {TRUSTED_F1}: {listing(names)}. {reason}"
        )


def _more_samples(examples: Examples, validation: Validation) -> Finding:
    """With ever more samples, a new one is gated about as well as one that was learnt from, and no better."""
    common = examples.hierarchy.scored & (np.nansum(validation.held_out.manual, axis=0) >= FEW_CELLS)
    pairs = np.array([validation.held_out.by_population, validation.familiar.by_population])[:, common]
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if not pairs.size:
        return Finding(
            "more_samples_help", "note", "Every population has few cells, so more samples would help."
        )
    new, familiar = pairs.mean(axis=1)
    figures = (
        f"populations with {FEW_CELLS} cells or more had a mean F1 of {new:.2f} in a sample that was left out, and "
        f"{familiar:.2f} on unseen cells of the samples that were learnt from"
    )
    if familiar - new >= WORTHWHILE_GAIN:
        message = f"More samples may help: {figures}, which is about the most that they could bring."
        return Finding("more_samples_help", "note", message)
    message = (
        f"More samples like these would help little: {figures}. One from another site or instrument may help."
    )
    return Finding("more_samples_help_little", "note", message)


def _habit(model: PopulationModel) -> Finding:
    if model.gates_follow:
        message = (
            "Your gates were matched best by following the cells, so each new sample is aligned in full."
        )
        return Finding("gates_follow", "note", message)
    message = (
        "Your gates were matched best by staying put, so a new sample is aligned only if it has moved far more "
        "than these samples differ."
    )
    return Finding("gates_stay", "note", message)
