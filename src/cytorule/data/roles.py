"""What a column is for, going by its heading: one table for sample sheets, feature tables and event files.

A column that has no role is a measurement. `headings.py` explains the notation of the headings.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from cytorule.data.channels import METAL, channel_key
from cytorule.data.headings import compile_pattern
from cytorule.data.names import words
from cytorule.data.sample import Channel

WORD_LISTS = {
    "ID": "id identifier no nr num number code",
    "PERSON": "patient subject subj donor participant individual person volunteer mouse animal",
    "WORK": "run acq acquisition stain staining processing collection sample experiment assay analysis study "
    "visit",
    # What one row of an event file is called.
    "ROW": "event events cell object row index idx id unnamed indexlevel",
    # What events or samples are grouped by.
    "GROUP": "label class cluster metacluster leiden louvain population pop gate celltype truth diagnosis sample "
    "specimen file image subject patient donor individual mouse animal batch experiment rep replicate run well "
    "plate tube group condition treatment timepoint visit day",
    # Where a grouping came from, as in "manual gate" or "OrigSampleID".
    "SOURCE": "orig original true ground manual predicted sort omiq",
    "CODE": "id no nr num number index idx name code count counter",
    # The cadmium isotopes that carry barcodes in mass cytometry, which are spelt like antigens.
    "CADMIUM": "cd106 cd108 cd110 cd111 cd112 cd113 cd114 cd116",
}
_QUALIFIERS = "[ROW/GROUP/SOURCE] " * 3  # up to three words, as in "ground truth cell label"


@dataclass(frozen=True)
class Role:
    """A kind of column, with what becomes of it in each kind of file.

    Attributes
    ----------
    name
        What the code calls it.
    headings
        The patterns that its heading may match. Of several such columns, a sheet prefers the earliest pattern.
    in_sheet
        Whether a sample sheet, or a feature table, reads from it who or what a sample is.
    in_table
        What a feature table makes of its values. An "identifier" is never read as a number, in any table.
        "bookkeeping" is a number that no model learns from.
    in_events
        Why an event file's channel of this name is left out, in words that follow "it holds".
    fcs_type
        The $PnTYPE by which an FCS 3.2 file declares such a channel, whatever its name.
    """

    name: str
    headings: Sequence[str]
    in_sheet: bool = False
    in_table: Literal["identifier", "bookkeeping", "feature"] = "identifier"
    in_events: str = "a label or an identifier"
    fcs_type: str | None = None

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        return [compile_pattern(pattern, WORD_LISTS) for pattern in self.headings]


_PLACES = (
    "[WORK] site/centre/center/institution [ID/name], lab/laboratory/hospital [name], "
    "instrument/cytometer/cyt/machine [ID/name]"
)

# A heading has the first role that it matches.
ROLES = (
    Role("file", ["file", "file name", "file path", "path", "fcs file"], in_sheet=True),
    Role("sample", ["sample", "sample id", "sample name"], in_sheet=True),
    Role("label", ["label"], in_sheet=True, fcs_type="Classification"),
    Role("tube", ["tube"], in_sheet=True),
    Role(
        "subject",
        [
            "subject",
            "[study] PERSON [ID], pt/pat ID, pid, upn, usubjid",
            "[patient] mrn [ID], medicalrecord/hospital/nhs/chart no/nr/num/number",
            "PERSON/pt name",
        ],
        in_sheet=True,
    ),
    Role("batch", ["batch", "[WORK] batch [ID/name]", "run/plate/experiment [ID/name]"], in_sheet=True),
    Role(
        "technical covariate",  # checked for a link with the label, and never learnt from
        [
            "[WORK] date [time], WORK day, date [of] WORK/acquired/collected/stained, acquired",
            _PLACES,
            "operator/op/technician/analyst [ID/name]",
            "[reagent/antibody] lot [ID/name]",
        ],
        in_sheet=True,
        in_events="a record of how the sample was run",
    ),
    Role(
        "event count",  # checked in the same way, as a number
        [
            "[ungated/allevents/event/events] count, tot",
            "[total/all/acquired/no/noof/number/numberof] events [events/acquired]",
        ],
        in_sheet=True,
        in_table="bookkeeping",
        in_events="an event counter",
    ),
    Role(
        "identifier",  # may name the person, so a sheet warns of repeats in it
        [
            "case/specimen/accession [ID], record/lab/study/hospital ID, [...] id",
            "[first/last/sur/full] name, [PERSON] initials, [...] dob, [...] birth [date/day], date of birth",
            "ssn/socialsecurity/insurance/phone/telephone/zip [ID], post/postal code",
        ],
        in_sheet=True,
    ),
    Role(
        "clinical record",
        [
            "study/record/diagnosis/outcome/status/type/cohort/split/fold/date/dob/name [ID]",
            "no/nr/number [ID], ... label, [...] date [...]",
        ],
    ),
    Role("grouping", [f"{_QUALIFIERS} GROUP [CODE] [s] [dp/scattered]"]),
    Role(
        "row number",
        [f"{_QUALIFIERS} ROW [CODE] [s] [dp/scattered], level 0"],
        in_events="an event counter",
        fcs_type="Index",
    ),
    # In a feature table, cluster1, cluster2, ... hold a sample's share of each cluster.
    Role("numbered grouping", [f"{_QUALIFIERS} GROUP [CODE] [s] #"], in_table="feature"),
    Role(
        "numbered row", [f"{_QUALIFIERS} ROW [CODE] [s] #"], in_table="feature", in_events="an event counter"
    ),
    Role("barcode", ["*barcod*, bc id/separationdist/neg/pos, mahalanobis dist"], in_events="a barcode"),
    Role(
        "barcode channel", ["[CADMIUM] bc/mcb # [CADMIUM] [di/dd]"], in_table="feature", in_events="a barcode"
    ),
    Role(
        "time",
        [
            "[acq/acquisition/elapsed/delta/event] time [#/stamp/step/scaled/s/ms/sec/secs/seconds/min]",
            "time a/h/lsw/msw, tlsw, tmsw, hdr t/ce/se/v",  # as some instruments write the clock and its parts
        ],
        in_table="bookkeeping",
        in_events="time",
        fcs_type="Time",
    ),
    Role("our result", ["score, keep"], in_table="bookkeeping", in_events="a result of an earlier analysis"),
    Role(
        "other result",
        ["score/keep #/x/y, tsne*, umap*, visne*, optsne*, flowsom*, phenograph*"],
        in_table="feature",
        in_events="a result of an earlier analysis",
    ),
    Role(
        "instrument record",
        [
            # Mass cytometers
            "cell/event length, [phase] offset, residual, bead dist, doublet",
            # Sorters
            "sort [ed/classifier/result/enable] [bits], classifier bits, roi bits [#], drop phase/id",
            "tray/platelocation x/y, regions #, index sort, protocol, event width in drops",
            # Spectral and imaging cytometers
            "saturated [channels] [#], waveform present, spectral eventwidth/unmixingflags",
        ],
        in_table="feature",
        in_events="a sorter's or instrument's record",
    ),
)

# These match a role, but as the name of a channel they are more likely to be markers: the transcription
# factors Id1 to Id4, MHC class 1 and 2, nitric oxide, zinc transporters, cytochrome and osteopontin.
ALSO_MARKERS = {"id1", "id2", "id3", "id4", "class1", "class2", "no", "zip", "cyt", "op"}


class _Match(NamedTuple):
    role: Role
    rank: int  # which of the role's patterns matched


@lru_cache(maxsize=4096)
def _match(heading: str) -> _Match | None:
    """Return the first role that a heading matches. The heading is in lower case, without punctuation."""
    spellings = {heading, heading.replace(" ", "")}
    for role in ROLES:
        for rank, pattern in enumerate(role.patterns):
            if any(pattern.fullmatch(spelling) for spelling in spellings):
                return _Match(role, rank)
    return None


def role_of(heading: str) -> str | None:
    """Return the name of the role that a column has in a sample sheet, or None if a sheet has no use for it."""
    match = _match(words(heading))
    return match.role.name if match and match.role.in_sheet else None


def is_place(heading: str) -> bool:
    """Say whether a column names the site or the instrument where a sample was run."""
    match = _match(words(heading))
    return match is not None and match.role.headings[match.rank] == _PLACES


def naming_role(heading: str) -> str | None:
    """Return a column's role if it is one by which the row of headings can be recognised, or else None.

    The other roles would mislead, since a title or another worksheet may well mention a date and a patient.
    """
    role = role_of(heading)
    return role if role in ("file", "sample", "label") else None


def by_role(headings: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices of the columns that have each of a sheet's roles, the preferred column first."""
    matches = {index: match for index, heading in enumerate(headings) if (match := _match(words(heading)))}
    columns: dict[str, list[int]] = {role.name: [] for role in ROLES if role.in_sheet}
    for index, match in sorted(matches.items(), key=lambda item: (item[1].rank, headings[item[0]])):
        if match.role.in_sheet:
            columns[match.role.name].append(index)
    return columns


def use_in_table(heading: str) -> str:
    """Return what a feature table makes of a column: "identifier", "bookkeeping" or "feature"."""
    if not words(heading):
        return "identifier"  # the row names that R and pandas write
    match = _match(words(heading))
    return match.role.in_table if match else "feature"


def is_identifier(heading: str) -> bool:
    """Say whether a column surely tells who or what a row is, so that its cells are text even if they are digits."""
    return use_in_table(heading) == "identifier" and words(heading) not in ALSO_MARKERS


# These are matched with a `channel_key`. Mass cytometers add "Di" or "Dd" to an isotope, and R puts an "X"
# before a name that starts with a digit.
_ISOTOPES = rf"(?:(?:{METAL})(?:d[id])?)+"  # pd102di, 102pd, pd102di102pd
_METAL_TAG = re.compile(rf"^x?{_ISOTOPES}|{_ISOTOPES}$")  # the metal of X102Pd_BC1 or BC1(La139)Dd
_PALLADIUM_ALONE = re.compile(r"(?:x?1[01]\dpd|pd1[01]\d|d[id]|mcb)+")  # Pd105Di, 102Pd_MCB
_BARCODE_AFTER_METAL = re.compile(r"(?:cd45|cd298)?bc1?\d?")  # what 102Pd_BC and 89Y_CD45_BC leave


def named_as_bookkeeping(channel: Channel, fcs_type: str = "") -> str | None:
    """Return what an event file's channel holds if that is no measurement, such as "time", or else None.

    This goes by the detector's and the marker's names, with or without a metal, and then by the $PnTYPE.
    """
    names = [channel_key(channel.name), channel_key(channel.label)]
    without_metal = [_METAL_TAG.sub("", name) for name in names]
    # Palladium carries barcodes unless a marker is named.
    if "pd" in "".join(names) and _PALLADIUM_ALONE.fullmatch("".join(names)):
        return "a barcode"
    # "BC" is a barcode only beside a metal. Otherwise, as in "CD45 BC8", it may be the antibody's clone.
    if without_metal != names and any(map(_BARCODE_AFTER_METAL.fullmatch, without_metal)):
        return "a barcode"
    matches = [_match(name) for name in names + without_metal if name and name not in ALSO_MARKERS]
    roles = [match.role for match in matches if match]
    roles += [role for role in ROLES if role.fcs_type == fcs_type]
    if any(role.name == "time" for role in roles):
        return "time"  # whatever else it is called, since the clock may never be chosen
    return roles[0].in_events if roles else None
