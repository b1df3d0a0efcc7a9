"""The notation in which `roles.py` lists the headings that a column may have.

A pattern is a row of words, such as "[study] PERSON [ID]". Case, spaces and punctuation in a heading do not
count, so that one matches "Patient", "study_subject_no" and "DonorID".

========  =========================================================================
a/b       either word
[a]       a word that may be left out
PERSON    in capitals: any word of the list with that name
#         a number
...       one or more whole words: "... id" matches "Sponsor ID" and not "lipid"
*         any letters or none, within a word too: "*barcod*" matches "debarcoded"
a, b      either pattern
========  =========================================================================
"""

import re
from collections.abc import Mapping

_WILDCARDS = {"#": r"\d+", "...": r"\b.+\b", "*": ".*"}


def compile_pattern(patterns: str, word_lists: Mapping[str, str]) -> re.Pattern[str]:
    """Return the regular expression that matches, in full, the lower-case headings that `patterns` describes.

    Examples
    --------
    >>> pattern = compile_pattern("PERSON [id], mrn", {"PERSON": "patient donor"})
    >>> [bool(pattern.fullmatch(heading)) for heading in ("donor id", "patientid", "mrn", "id")]
    [True, True, True, False]
    """
    alternatives = [
        " ?".join(_word(word, word_lists) for word in pattern.split()) for pattern in patterns.split(",")
    ]
    return re.compile("|".join(alternatives))


def _word(word: str, word_lists: Mapping[str, str]) -> str:
    """Return the regular expression for one word of a pattern."""
    choices = []
    for choice in word.strip("[]").split("/"):
        choices += word_lists[choice].split() if choice.isupper() else [choice]
    expression = "|".join(choices)
    expression = re.sub(r"#|\.\.\.|\*", lambda wildcard: _WILDCARDS[wildcard[0]], expression)
    return f"(?:{expression})?" if word.startswith("[") else f"(?:{expression})"
