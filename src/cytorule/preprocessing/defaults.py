"""TRANSITIONAL: goes once the export has moved."""

from cytorule.arrays import Floats
from cytorule.data.sample import TRANSFORMED_TOP, Channel, is_small
from cytorule.preprocessing.channel_kinds import is_scatter
from cytorule.preprocessing.scale_choice import TRANSFORMED

__all__ = ["TRANSFORMED", "TRANSFORMED_TOP", "looks_transformed"]


def looks_transformed(channel: Channel, column: Floats) -> bool:
    return not (channel.integer or channel.range == 1000 or is_scatter(channel)) and is_small(column)
