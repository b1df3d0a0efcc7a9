"""The refusal of an FCS file that cannot be read."""

from cytorule.errors import CytoruleError


def damaged(cause: str) -> CytoruleError:
    """Return the refusal of a file that breaks the standard. `read_fcs` puts its name before the cause."""
    return CytoruleError(cause, code="damaged_fcs")


def unsupported(cause: str) -> CytoruleError:
    """Return the refusal of a file that may be valid, but is of a kind or a size that is not read."""
    return CytoruleError(cause, code="unsupported_fcs")
