"""The `populations` commands, a file for each."""

from cytorule.cli.options import Commands, group
from cytorule.cli.populations import apply, fit


def register(commands: Commands) -> None:
    populations = group(
        commands, "populations", "learn your gating from a few samples, and gate the rest", fit.EXAMPLE
    )
    for module in (fit, apply):
        module.register(populations)
