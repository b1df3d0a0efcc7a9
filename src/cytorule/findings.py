"""What an analysis found that its reader should know, in a form that a program can act on too."""

from collections.abc import Iterable
from typing import Any, Literal

# note:    what was done or assumed. It needs no action.
# warning: a reason to check the result as a whole.
# flag:    the result for one sample may be wrong.
# error:   no result is given, for one sample (a withheld call) or at all (a refusal).
Severity = Literal["note", "warning", "flag", "error"]


class Finding(str):  # TRANSITIONAL: becomes a frozen dataclass with these fields. Use `.message`.
    """A message, with a stable `code` for its kind and the sample, channel or parameter that it concerns."""

    code: str
    severity: Severity
    message: str
    sample: str | None
    channel: str | None
    parameter: str | None

    def __new__(
        cls,
        code: str,
        severity: Severity,
        message: str,
        *,
        sample: str | None = None,
        channel: str | None = None,
        parameter: str | None = None,
    ) -> "Finding":
        self = super().__new__(cls, message)
        self.code, self.severity, self.message = code, severity, "".join(list(message))
        self.sample, self.channel, self.parameter = sample, channel, parameter
        return self

    def __getnewargs__(self) -> tuple[str, Severity, str]:  # type: ignore[override]
        return self.code, self.severity, self.message

    def summary(self) -> dict[str, Any]:
        return dict(vars(self))

    def changed(self, **fields: Any) -> "Finding":
        """Return this finding with other values in some fields."""
        return Finding(**(self.summary() | fields))

    def about(self, sample: str) -> "Finding":
        """Return this finding tied to a sample, whose name then starts the message."""
        return self.changed(sample=sample, message=f"{sample}: {self.message}")


def messages(findings: Iterable[Finding], *severities: Severity) -> list[str]:
    """Return the messages of the findings that have one of `severities`, or of all if none is given."""
    return [finding.message for finding in findings if not severities or finding.severity in severities]
