"""How an explanation writes its numbers."""


def amount(value: float) -> str:
    """Return a value in the instrument's units, to three digits or as a whole number."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
