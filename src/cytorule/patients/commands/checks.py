"""What the commands share in refusing a study."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cytorule.errors import CytoruleError
from cytorule.findings import Finding, messages


@contextmanager
def explained_by(notes: Sequence[Finding]) -> Iterator[None]:
    """Add the notes to any refusal inside the block.

    A class may be too small only because samples were left out or taken for replicates, as the notes say.
    """
    try:
        yield
    except CytoruleError as error:
        raise error.reworded("\n  ".join([str(error), *messages(notes)])) from None
