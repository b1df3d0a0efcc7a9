"""Sentences that several methods paragraphs share."""

from collections.abc import Iterable, Sequence

from cytorule.data.spillover import Spillover
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.preprocessing.scales import plain
from cytorule.version import __version__
from cytorule.wording import counted, joined

PROGRAM = f"cytorule {__version__}"
MOST_NAMED = 12  # channels that a sentence lists; more are only counted
ON_SCALE = {
    "linear": "as recorded",
    "log": "on a log scale",
    "arcsinh": "on an arcsinh scale",
    "logicle": "on a logicle scale",
}


def the_classes(names: Sequence[str]) -> str:
    """Return words that read well whether a class is called `tumour`, `NK cells` or `1`."""
    noun = "classes" if len(names) > 1 else "class"
    return f"the {noun} {joined(f'“{name}”' for name in names)}"


def census(names: Iterable[str], counts: Iterable[int]) -> str:
    """Return each class with its size, as in "marrow: 30,000, tumour: 900"."""
    return ", ".join(f"{name}: {count:,}" for name, count in zip(names, counts, strict=True))


def excerpt(shown: int, total: int, things: str) -> str:
    """Return the sentence to end a caption with, if its figure leaves something out."""
    return f" The figure has {shown} of the {total:,} {things}." if shown < total else ""


def preparation(tubes: Sequence[Preprocessing]) -> str:
    """Return how events were compensated and scaled."""
    if isinstance(tubes[0].compensation, Spillover):
        compensation = "Events were compensated with a supplied spillover matrix"
    elif any(tube.compensated for tube in tubes):
        compensation = "Events not yet compensated were compensated with their file's own spillover matrix"
    else:
        compensation = "No further compensation was applied"
    markers: dict[str, list[str]] = {}
    for tube in tubes:
        for name, scale in zip(tube.names, tube.scales, strict=True):
            markers.setdefault(type(plain(scale)).__name__.lower(), []).append(name)
    scales = []
    for kind, names in markers.items():
        few = len(tubes) == 1 and len(names) <= MOST_NAMED
        which = joined(names) if few else counted(len(names), "channel")
        scales.append(f"{which} {ON_SCALE[kind]}")
    return f"{compensation}. The analysis used {'; '.join(scales)}."
