"""From a model to gates that other programs can read: their axes, ranges and vertices."""
