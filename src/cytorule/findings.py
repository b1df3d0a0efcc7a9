"""What an analysis found that its reader should know, in a form that a program can act on too."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, Literal

# note:    what was done or assumed. It needs no action.
# warning: a reason to check the result as a whole.
# flag:    the result for one sample may be wrong.
# error:   no result is given, for one sample (a withheld call) or at all (a refusal).
Severity = Literal["note", "warning", "flag", "error"]


@dataclass(frozen=True)
class Finding:
    """A message, with a stable `code` for its kind and the sample, channel or parameter that it concerns."""

    code: str
    severity: Severity
    message: str
    _: KW_ONLY
    sample: str | None = None
    channel: str | None = None
    parameter: str | None = None

    def __str__(self) -> str:
        return self.message

    def summary(self) -> dict[str, Any]:
        """Return the finding's entry in a command's JSON."""
        return asdict(self)

    def changed(self, **fields: Any) -> "Finding":
        """Return this finding with other values in some fields."""
        return replace(self, **fields)

    def about(self, sample: str) -> "Finding":
        """Return this finding tied to a sample, whose name then starts the message."""
        return self.changed(sample=sample, message=f"{sample}: {self.message}")


def messages(findings: Iterable[Finding], *severities: Severity) -> list[str]:
    """Return the messages of the findings that have one of `severities`, or of all if none is given."""
    return [finding.message for finding in findings if not severities or finding.severity in severities]
