"""What a column of a sample sheet or feature table is for, going by its heading."""

import re
from collections.abc import Sequence

from cytorule.data.channels import METAL, channel_key
from cytorule.data.names import (
    words,
)
from cytorule.data.sample import Channel

_ID = "(id|identifier|no|nr|num|number|code)"
_PERSON = "(patient|subject|subj|donor|participant|individual|person|volunteer|mouse|animal)"
_WORK = (
    "(run|acq|acquisition|stain|staining|processing|collection|sample|experiment|assay|analysis|study|visit)"
)

ROLES = {  # the headings that each may have, the first being preferred
    "file": ("file", "filename", "filepath", "path", "fcsfile"),
    "sample": ("sample", "sampleid", "samplename"),
    "label": ("label",),
    "tube": ("tube",),
    "subject": (
        "subject",
        f"(study)?{_PERSON}{_ID}?|(pt|pat){_ID}|pid|upn|usubjid",
        f"(patient)?mrn{_ID}?|(medicalrecord|hospital|nhs|chart)(no|nr|num|number)",
        f"({_PERSON}|pt)name",
    ),
    "batch": ("batch", f"{_WORK}?batch({_ID}|name)?", f"(run|plate|experiment)({_ID}|name)?"),
    "circumstance": (
        f"{_WORK}?date(time)?|{_WORK}day|date(of)?({_WORK}|acquired|collected|stained)|acquired",
        f"{_WORK}?(site|cent(re|er)|institution)({_ID}|name)?|(lab|laboratory|hospital)(name)?",
        f"(instrument|cytometer|cyt|machine|operator|op|technician|analyst|(reagent|antibody)?lot)({_ID}|name)?",
    ),
    "event count": (
        "(ungated|allevents|events?)?count|tot|(total|all|acquired|(no|number)(of)?)?events(events|acquired)?",
    ),
    "identifier": (  # which may tell a person, but need not
        f"(case|specimen|accession|record|lab|study|hospital){_ID}|case|specimen|accession|id|.* id",
        f"(first|last|sur|full)?name|{_PERSON}?initials|(.* )?(dob|birth ?(date|day)?)|dateofbirth",
        f"(ssn|socialsecurity|insurance|(tele)?phone|zip){_ID}?|post(al)?code",
    ),
}
NAMING = ("file", "sample", "label")


def _match(heading: str) -> tuple[str, int]:
    """Return a heading's role, or "", and its rank among that role's headings."""
    forms = words(heading), words(heading).replace(" ", "")
    for name, patterns in ROLES.items():
        for rank, pattern in enumerate(patterns):
            if any(re.fullmatch(pattern, form) for form in forms):
                return name, rank
    return "", 0


def role_of(heading: str) -> str | None:
    """Return which of `ROLES` a column has, if any."""
    return _match(heading)[0] or None


def naming_role(heading: str) -> str | None:
    """Return only a role that marks the table: a title or another worksheet may well name a date and a patient."""
    return role if (role := role_of(heading)) in NAMING else None


def by_role(headings: Sequence[str]) -> dict[str, list[int]]:
    """Return the places of each role's columns, the preferred first."""
    places: dict[str, list[int]] = {name: [] for name in ROLES}
    for (name, _), place in sorted((_match(heading), place) for place, heading in enumerate(headings)):
        if name:
            places[name].append(place)
    return places


_ROW = r"events?|cell|object|row|index|idx|id|unnamed|indexlevel"
_WHO = (
    r"label|class|cluster|metacluster|leiden|louvain|population|pop|gate|celltype|truth|diagnosis|sample|specimen"
    r"|file|image|subject|patient|donor|individual|mouse|animal|batch|experiment|rep|replicate|run|well|plate"
    r"|tube|group|condition|treatment|timepoint|visit|day"
)
_PREFIX = rf"(?:{_ROW}|{_WHO}|orig|original|true|ground|manual|predicted|sort|omiq){{0,3}}"
_SUFFIX = r"(?:id|no|nr|num|number|index|idx|name|code|count(?:er)?)?s?(?:\d*|dp|scattered)"
_BOOKKEEPING = {
    reason: re.compile(pattern)
    for reason, pattern in {
        "time": r"(?:acq|acquisition|elapsed|delta|event)?time(?:\d+|[ah]|stamp|[lm]sw|m?s|secs?|seconds|min|step"
        r"|scaled)?|t[lm]sw|hdr(?:t|ce|se|v)",
        # Barcodes may ride on cadmium, which is spelt like an antigen.
        "a barcode": r"(?:cd1[01]\d)?(?:bc|mcb)\d+(?:cd1[01]\d(?:d[id])?)?|.*barcod.*|mahalanobisdist"
        r"|bc(?:id|separationdist|neg|pos)",
        "a label or an identifier": rf"{_PREFIX}(?:{_WHO}){_SUFFIX}",
        "an event counter": rf"{_PREFIX}(?:{_ROW}){_SUFFIX}",
        "a result of an earlier analysis": r"(?:score|keep)[\dxy]?|(?:tsne|umap|visne|optsne|flowsom|phenograph).*",
        "a sorter's or instrument's record": r"(?:cell|event)length|center|(?:phase)?offset|residual|beaddist"
        r"|doublet|sort(?:ed|classifier|result|enable)?(?:bits)?|classifierbits|roibits\d*|drop(?:phase|id)"
        r"|(?:tray|platelocation)[xy]|saturated(?:channels\d?)?|regions\d|indexsort|protocol|waveformpresent"
        r"|spectral(?:eventwidth|unmixingflags)|eventwidthindrops",
    }.items()
}
_LOOKALIKES = re.compile(r"id[1-4]|class[12]")  # transcription factors and MHC molecules
_ISOTOPES = rf"(?:(?:{METAL})(?:d[id])?)+"
_METAL_TAG = re.compile(rf"^x?{_ISOTOPES}|{_ISOTOPES}$")  # R puts an X before a leading digit
_PALLADIUM = re.compile(r"(?:x?1[01]\dpd|pd1[01]\d|d[id]|mcb)+")  # with no marker named, it is a barcode
_TAGGED_BARCODE = re.compile(r"(?:cd45|cd298)?bc1?\d?")  # without a metal, BC8 may be the antibody's clone


def named_as_bookkeeping(channel: Channel) -> str | None:
    """Return what a channel is if its name, with or without a metal, says that it is no measurement."""
    whole = [channel_key(channel.name), channel_key(channel.label)]
    if "pd" in "".join(whole) and _PALLADIUM.fullmatch("".join(whole)):
        return "a barcode"
    bare = [_METAL_TAG.sub("", name) for name in whole]
    if bare != whole and any(map(_TAGGED_BARCODE.fullmatch, bare)):
        return "a barcode"
    names = [name for name in {*whole, *bare} if name and not _LOOKALIKES.fullmatch(name)]
    return next((why for why, pattern in _BOOKKEEPING.items() if any(map(pattern.fullmatch, names))), None)


_RECORD = re.compile(  # what a clinic's or a laboratory's records add to the bookkeeping of an event file
    r"(case|specimen|accession|mrn|participant|animal|mouse|lab|study|record|diagnosis|outcome|status|type"
    r"|cohort|site|split|fold|date|dob|name|no|nr|number) ?(id|no|nr|number|code)?|.* (id|label)|level 0"
    r"|(.* )?date( .*)?"
)
_NAMING = ("a label or an identifier", "an event counter", "a barcode")


def is_identifier(name: str) -> bool:
    """Say whether a column of this name tells who or what a row is, and so is no measurement."""
    key = words(name)
    if not key or _RECORD.fullmatch(key):
        return True
    numbered = key[-1].isdigit()  # cluster1, cluster2, ... hold a sample's share of each
    return not numbered and named_as_bookkeeping(Channel(name)) in _NAMING
