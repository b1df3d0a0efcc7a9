"""The tables of `populations fit`."""

from collections.abc import Sequence

import numpy as np

from cytorule.populations.commands.fit.verdicts import Verdict, known
from cytorule.populations.gated.examples import Examples
from cytorule.populations.hierarchy import Hierarchy
from cytorule.populations.methods.validation import Validation
from cytorule.populations.model import TRUSTED_F1
from cytorule.populations.numbering import Numbering
from cytorule.result import Table
from cytorule.wording import percent

TWO_DECIMALS = "{:.2f}".format


def f1_text(f1: float) -> str:
    """Return an F1 to two decimals, but never rounded up to the limit of trust."""
    return f"{f1 if f1 >= TRUSTED_F1 else min(f1, TRUSTED_F1 - 0.01):.2f}"


def populations(hierarchy: Hierarchy, verdicts: Sequence[Verdict]) -> Table:
    rows = [
        [
            name,
            each.cells,
            each.f1,
            each.lowest_f1,
            each.manual_share,
            each.named_share,
            f"{each.confused_with} ({percent(each.confused_share)})" if each.confused_share else None,
            "" if each.trusted else "no",
        ]
        for name, each in zip(hierarchy.outline, verdicts, strict=True)
    ]
    return Table(
        "populations",
        "Agreement on held-out cells",
        [
            "Population",
            "Cells",
            "F1",
            "Worst sample",
            "By hand",
            "By the model",
            "Missed cells go to",
            "Trusted",
        ],
        rows,
        {"F1": f1_text, "Worst sample": f1_text, "By hand": percent, "By the model": percent},
        note="F1 is 1 when the model and you pick exactly the same cells. Shares are of all events.",
        brief=True,
    )


def samples(examples: Examples, validation: Validation) -> Table:
    agreement, titles = validation.held_out, examples.hierarchy.titles
    unassigned = np.bincount(examples.sample_of, examples.weights * validation.unassigned) / agreement.events
    rows = []
    for each, name in enumerate(examples.samples):
        f1 = np.where(agreement.scored, np.nan_to_num(agreement.f1[each], nan=np.inf), np.inf)
        worst = f"{titles[f1.argmin()]} ({f1.min():.2f})" if f1.min() <= 1 else None
        rows.append(
            [name, round(agreement.events[each]), known(agreement.by_sample[each]), worst, unassigned[each]]
        )
    return Table(
        "samples",
        "Samples",
        ["Sample", "Events", "Mean F1", "Worst population", "Unassigned"],
        rows,
        {"Mean F1": TWO_DECIMALS, "Unassigned": percent},
        brief=len(rows) > 1,
    )


def shares(examples: Examples, validation: Validation) -> Table:
    agreement = validation.held_out
    rows = [
        [
            examples.hierarchy.titles[population],
            examples.samples[sample],
            float(agreement.manual[sample, population] / agreement.events[sample]),
            float(agreement.named[sample, population] / agreement.events[sample]),
            known(agreement.f1[sample, population]),
        ]
        for population, sample in np.argwhere(examples.drawn.T)
    ]
    return Table(
        "shares",
        "Shares of all events, sample by sample",
        ["Population", "Sample", "By hand", "By the model", "F1"],
        rows,
        {"By hand": percent, "By the model": percent, "F1": TWO_DECIMALS},
    )


def confusion(examples: Examples, validation: Validation) -> Table:
    words, counts = Numbering.of(examples.hierarchy).words, validation.confusion
    totals = counts.sum(axis=1)
    pairs = [(one, other) for one, other in np.argwhere(counts > 0) if one != other]
    pairs.sort(key=lambda pair: -counts[pair] / totals[pair[0]])
    rows = [
        [words[one], words[other], round(counts[one, other]), counts[one, other] / totals[one]]
        for one, other in pairs
    ]
    return Table(
        "confusion",
        "What is confused with what",
        ["By hand", "By the model", "Cells", "Share of the manual population"],
        rows[: 2 * len(words)],
        {"Share of the manual population": percent},
        note="The largest confusions. Here a cell counts only in its deepest population.",
    )


def recipes(validation: Validation) -> Table:
    rows = [
        [
            recipe.method,
            "follow the cells" if recipe.gates_follow else "stay put",
            f1,
            "yes" if recipe == validation.recipe else "",
        ]
        for recipe, f1 in validation.tried.items()
    ]
    return Table(
        "recipes",
        "What was tried",
        ["Classifier", "Gates", "Mean F1", "Chosen"],
        rows,
        {"Mean F1": "{:.3f}".format},
        note="Being chosen flatters the best. For the other figures, each fold chose without its own score.",
    )
