"""Sentences that several methods paragraphs share."""

from collections.abc import Iterable, Sequence

from cytorule.data.spillover import Spillover
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.version import __version__

PROGRAM = f"cytorule {__version__}"


def joined(items: Sequence[str]) -> str:
    """Return `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def the_classes(names: Sequence[str]) -> str:
    """Return words that read well whether a class is called `tumour`, `NK cells` or `1`."""
    return f"the class{'es' * (len(names) > 1)} {joined([f'“{name}”' for name in names])}"


def census(names: Iterable[str], counts: Iterable[int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in zip(names, counts, strict=True))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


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
            markers.setdefault(type(scale).__name__.lower(), []).append(name)
    scales = [
        f"{joined(names) if len(tubes) == 1 and len(names) <= 12 else counted(len(names), 'channel')} "
        + ("as recorded" if kind == "linear" else f"on {'an' if kind == 'arcsinh' else 'a'} {kind} scale")
        for kind, names in markers.items()
    ]
    return f"{compensation}. The analysis used {'; '.join(scales)}."
