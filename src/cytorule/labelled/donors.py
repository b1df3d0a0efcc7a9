"""Say which donor each event came from, so that validation can leave whole donors out."""

from collections.abc import Sequence
from typing import Any

from cytorule.data.names import label_key
from cytorule.data.roles import role_of
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.outputs import distinct_names
from cytorule.io.sheets.reader import read_file_sheet
from cytorule.io.tables.grid import is_frame
from cytorule.labelled.events import POOLED
from cytorule.labelled.tubes import Naming, columns, distinct_labels, from_labels, is_label_file
from cytorule.wording import listing


def name_donors(
    samples: Sequence[Sample], labels: Sequence[Naming], group: Any
) -> tuple[list[Naming], list[Finding]]:
    """Return each file's naming of donors under the option `group`, and what had to be assumed."""
    pooled = [Naming.constant(POOLED)] * len(samples)
    if group is None:
        if not _files_share_a_class(labels):
            return pooled, []
        message = (
            f"The {len(samples)} files were taken as {len(samples)} separate donors. If some share a donor, the "
            f"held-out figures may be too good: give {option('group')} a sheet with the columns file and subject."
        )
        by_file = [Naming.constant(name) for name in distinct_names([sample.name for sample in samples])]
        return by_file, [Finding("files_taken_as_donors", "warning", message, parameter="group")]
    if _asks_to_pool(group):
        return pooled, []
    if len(samples) > 1 and (is_label_file(samples[0], group) or is_frame(group)):
        return _from_sheet(samples, group), []
    return from_labels(samples, group, "group"), []


def unused_donor_column(sample: Sample, label: Any, group: Any) -> list[Finding]:
    """Point to a column that would keep more of a donor's events together than `group` does, if there is one."""
    roles = {heading: role_of(heading) for heading in columns(sample)}
    if group is None:
        better_roles = ["subject", "sample"]
    elif any(_names_column(group, heading) and role != "subject" for heading, role in roles.items()):
        better_roles = ["subject"]
    else:
        return []
    for better in better_roles:
        for heading, role in roles.items():
            if role == better and not _names_column(label, heading):
                message = (
                    f"The column {heading} was not used. If it names donors, give {option('group', heading)}."
                )
                return [
                    Finding("unused_donor_column", "warning", message, channel=heading, parameter="group")
                ]
    return []


def _asks_to_pool(group: Any) -> bool:
    return isinstance(group, str) and group == "none"  # `group` may be an array, which compares by element


def _names_column(value: Any, heading: str) -> bool:
    return isinstance(value, str) and label_key(value) == label_key(heading)


def _files_share_a_class(labels: Sequence[Naming]) -> bool:
    """If none do, leaving a file out would leave a whole class out, so files cannot serve as donors."""
    return len(distinct_labels(labels)) < sum(len(distinct_labels([naming])) for naming in labels)


def _from_sheet(samples: Sequence[Sample], sheet: Any) -> list[Naming]:
    subjects = read_file_sheet(sheet).subjects_by_file()
    found = [subjects.get(sample.path.resolve(), "") if sample.path else "" for sample in samples]
    missing = [sample.name for sample, subject in zip(samples, found, strict=True) if not subject]
    if missing:
        raise CytoruleError(
            f"The sheet in {option('group')} gives no subject for {listing(missing)}. Each file needs a row "
            "with its path, starting from the sheet's folder, and its subject.",
            code="invalid_sheet",
            parameter="group",
            sample=missing[0],
        )
    return [Naming.constant(subject) for subject in found]
