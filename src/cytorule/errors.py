"""The one exception that cytorule raises to refuse its input."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from cytorule.findings import Finding
from cytorule.wording import listing


class CytoruleError(ValueError):
    """A refusal. Its message names the thing, the numbers and the way out.

    Attributes
    ----------
    code
        A stable name for the kind of refusal, such as "missing_channel".
    parameter, sample, channel
        What it concerns, or None. A parameter has its Python name, whichever face was used.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str,
        parameter: str | None = None,
        sample: str | None = None,
        channel: str | None = None,
    ):
        super().__init__(message)
        self.code = code
        self.parameter = parameter
        self.sample = sample
        self.channel = channel

    def __reduce__(self) -> tuple[Any, ...]:
        """Tell pickle of the keyword arguments, so that a refusal can come back from a Dask worker."""
        return partial(CytoruleError, code=self.code), self.args, vars(self)

    def finding(self) -> Finding:
        """Return this refusal as a finding, for work that goes on without the sample concerned."""
        return Finding(
            self.code, "error", str(self), parameter=self.parameter, sample=self.sample, channel=self.channel
        )

    def reworded(self, message: str) -> "CytoruleError":
        """Return the same refusal with another message, such as one that adds the file's name."""
        return CytoruleError(
            message, code=self.code, parameter=self.parameter, sample=self.sample, channel=self.channel
        )


def unknown(
    kind: str,
    name: str,
    choices: Iterable[str],
    *,
    owner: str | None = None,
    parameter: str | None = None,
) -> CytoruleError:
    """Return the refusal for a name that is not among `choices`, with the nearest ones.

    `kind` is a word such as "channel", and gives the code "unknown_channel". `owner` names the file that
    was searched.
    """
    by_lower_case = {choice.casefold(): choice for choice in choices}
    nearest = [by_lower_case[match] for match in get_close_matches(name.casefold(), by_lower_case)]
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    start = "There is" if owner is None else f"{owner} has"
    found = listing(by_lower_case.values(), 30) or "none"
    return CytoruleError(
        f"{start} no {kind} '{name}' (found {found}).{hint}",
        code=f"unknown_{kind.replace(' ', '_')}",
        parameter=parameter,
        sample=owner if kind == "channel" else None,
        channel=name if kind == "channel" else None,
    )


def refuse_all(problems: Sequence[str], *, where: str, code: str, parameter: str | None = None) -> None:
    """Raise one refusal that lists every problem, if there is any."""
    if not problems:
        return
    if len(problems) == 1:
        message = f"{where}: {problems[0]}"
    else:
        message = "\n  ".join([f"{where} has {len(problems)} problems:", *problems])
    raise CytoruleError(message, code=code, parameter=parameter)
