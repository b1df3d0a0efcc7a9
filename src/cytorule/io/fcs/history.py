"""What an FCS file's keywords say about the programs that have written it."""

from collections.abc import Mapping

OUR_NAME = "cytorule"  # as $LAST_MODIFIER, in copies whose measurements are still the instrument's


def names_its_instrument(keywords: Mapping[str, str]) -> bool:
    """Return whether a cytometer, or the program that acquired the events, is named."""
    return any(keywords.get(keyword) for keyword in ("$CYT", "$CYTSN", "CREATOR"))


def was_rewritten(keywords: Mapping[str, str]) -> bool:
    """Return whether a program that can change values has saved the file since it was acquired."""
    declared = keywords.get("$ORIGINALITY", "").casefold() == "datamodified"
    by_flowcore = "FCSVERSION" in keywords or "TRANSFORMATION" in keywords  # R's flowCore adds these
    return by_flowcore or (declared and keywords.get("$LAST_MODIFIER") != OUR_NAME)


def was_transformed(keywords: Mapping[str, str]) -> bool:
    """Return whether flowCore transformed the values. It writes "applied" where it only undid the amplifiers."""
    return keywords.get("TRANSFORMATION") == "custom"
