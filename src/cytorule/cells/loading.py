"""Read labelled cells, and mark the classes that are wanted."""

from dataclasses import replace
from typing import Any

from cytorule.arrays import Mask
from cytorule.cells.targets import wanted_classes
from cytorule.data.names import as_list, label_key, text
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.labelled.events import cells_of
from cytorule.labelled.loading import Labelled, empty_class_refusal, load
from cytorule.labelled.source import Source

# With fewer cells of a class than this, a fold or a test set would hold only one or two of them.
FEWEST_CELLS = 10


def load_cells(
    source: Source, *, keep: Any, purge: Any, seed: int, at_least: int = 0
) -> tuple[Labelled, Mask]:
    """Return the labelled cells, and whether each of their classes is wanted.

    `keep` and `purge` are as for `cells.fit`, and `seed` and `at_least` as for `labelled.loading.load`.
    """
    keep, purge = _sorted_names(keep), _sorted_names(purge)
    if purge and not source.labels_from_gates:
        raise CytoruleError(
            f"{option('purge')} names gates. With other labels, every class that is not kept is purged.",
            code="conflicting_options",
            parameter="purge",
        )
    labelled = load(source, gate_names=keep + purge, seed=seed, at_least=at_least)
    events, empty = labelled.events, labelled.empty_classes
    wanted = wanted_classes([*events.classes, *empty], keep)
    wanted, wanted_but_empty = wanted[: len(events.classes)], wanted[len(events.classes) :]
    if wanted_but_empty.any() or wanted.all():
        raise empty_class_refusal(empty)
    for name, count in zip(events.classes, events.counts(), strict=True):
        if count < FEWEST_CELLS:
            raise CytoruleError(
                f"There are only {count} {cells_of([name])}, and fitting and testing a rule takes at least "
                f"{FEWEST_CELLS} of each class. Record more, or merge that class with another.",
                code="too_few_cells",
            )
    return replace(labelled, settings={**labelled.settings, "keep": keep, "purge": purge}), wanted


def _sorted_names(names: Any) -> list[str]:
    return sorted(map(text, as_list(names)), key=label_key)
