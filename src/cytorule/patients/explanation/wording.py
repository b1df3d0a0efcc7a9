"""How an explanation writes its numbers."""

import math

from cytorule.patients.model import Tube


def amount(value: float) -> str:
    """Return a value in the instrument's units, to three digits or as a whole number."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def gate_in_words(tube: Tube, gate: int) -> str:
    """Return the limits of one of a tube's gates, in compensated instrument units."""
    parts = []
    for limit in tube.limits_of(gate):
        ends = [
            f"{sign} {amount(end)}"
            for sign, end in zip("≥<", tube.unscaled(limit), strict=True)
            if math.isfinite(end)
        ]
        parts.append(f"{tube.markers[limit.channel]} {' and '.join(ends)}")
    return "; ".join(parts)
