"""Format 1 of a model of patients, brought to format 2."""

from typing import Any

# Format 1 saved each warning as bare text. These are words from each kind, and the code that it has now.
WARNING_CODES = {
    "alone predicted the label": "confounded",
    "no better than chance": "no_signal",
    "probabilities are more extreme": "overconfident_probabilities",
    "looks like a dead or saturated channel": "class_looks_like_fault",
}


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the model with its `cautions` as `warnings`, each with a code."""
    model = dict(saved)
    model["warnings"] = [{"code": _code_of(text), "message": text} for text in model.pop("cautions", [])]
    return model


def _code_of(message: str) -> str:
    for words, code in WARNING_CODES.items():
        if words in message:
            return code
    return "training_warning"
