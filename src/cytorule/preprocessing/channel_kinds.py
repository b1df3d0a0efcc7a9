"""What kind of channel or instrument a name stands for."""

import re
from collections.abc import Sequence

from cytorule.data.channels import METAL, SCATTER
from cytorule.data.sample import Channel

_SCATTER_OR_WIDTH = re.compile(rf"{SCATTER}|^width$|[-_. ](?:w|width)$|^tof$", re.IGNORECASE)
_METAL_CHANNEL = re.compile(rf"(?:{METAL})\)?D[id]$|^(?:{METAL})(?:_|$)", re.IGNORECASE)
# Whole words only: a CytoFLEX measures fluorescence.
_MASS_CYTOMETER = re.compile(
    r"(?<![a-z])(?:cytof(?:xt)?|helios|dvs(?:sciences)?|fluidigm)(?![a-z])", re.IGNORECASE
)


def is_scatter(channel: Channel) -> bool:
    """Return whether a channel measures scatter or pulse width. Any other measurement is called a stain."""
    return bool(_SCATTER_OR_WIDTH.search(channel.name) or _SCATTER_OR_WIDTH.search(channel.label))


def is_mass_cytometer(channels: Sequence[Channel], instrument: str) -> bool:
    """Return whether the instrument is named as a mass cytometer, or most channels are named after metals."""
    metals = sum(bool(_METAL_CHANNEL.search(channel.name)) for channel in channels)
    return bool(_MASS_CYTOMETER.search(instrument)) or metals > len(channels) / 2
