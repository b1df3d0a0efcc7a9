"""The table and the sentence that say what the clean-up left out of training."""

from cytorule.labelled.cleaning import Cleaning
from cytorule.qc.cleanup.channels import limits_in_words
from cytorule.result import Table
from cytorule.wording import joined, percent


def table(cleaning: Cleaning) -> list[Table]:
    """Return the table of counts by file, or none if nothing was left out."""
    if not cleaning.removed:
        return []
    rows = [
        [file.sample, file.events, file.debris, file.doublets, file.unstable, 1 - file.total / file.events]
        for file in cleaning.removed
    ]
    columns = ["File", "Events", "Debris", "Doublets", "Unstable flow", "Remaining"]
    note = ""
    if cleaning.gates is not None:
        note = f"The model keeps only events with {limits_in_words(cleaning.gates)}, in new files and exports too."
    return [Table("cleanup", "Clean-up", columns, rows, {"Remaining": percent}, note, brief=True)]


def sentence(cleaning: Cleaning) -> str:
    """Return a sentence for the methods, with a space after it, or nothing if nothing was left out."""
    if not cleaning.removed:
        return ""
    conditions = [] if cleaning.gates is None else [f"with {limits_in_words(cleaning.gates)}"]
    if any(file.unstable for file in cleaning.removed):
        conditions.append("in steady flow")
    lost = sum(file.total for file in cleaning.removed) / sum(file.events for file in cleaning.removed)
    return f"Only events {joined(conditions)} were used, which left out {percent(lost)}. "
