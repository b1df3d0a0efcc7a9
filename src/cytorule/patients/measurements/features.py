"""What a feature is called, and which tube and markers it needs."""

import re
from collections.abc import Sequence
from itertools import combinations

from msgspec import Struct

from cytorule.data.names import label_key

KINDS = ("mean", "sd", "quantiles", "correlations", "rare", "gates", "clusters")
SHARE_KINDS = ("gates", "clusters")  # the shares of cells in a tube's atlas; see shares/
PAPER_KINDS = ("mean", "sd")  # those of Hassan et al. (2015)
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
RARE_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)  # of a tube's events; see sketches.py

# How a feature's name ends, for the kinds that describe one marker.
_SUFFIXES = {"mean": ["mean"], "sd": ["sd"], "quantiles": [f"q{100 * share:02.0f}" for share in QUANTILES]}
# The same the other way round, with the spellings that other programs use.
_KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_KIND_OF_SUFFIX |= {"std": "sd", "median": "quantiles", "cor": "correlations"}
_HEADING = re.compile(rf"(?P<stem>.+)_(?P<suffix>{'|'.join(_KIND_OF_SUFFIX)})", re.IGNORECASE)


class Feature(Struct, frozen=True):
    """One number per sample. `kind` is one of KINDS, or "" for a table's column whose heading names none."""

    name: str
    tube: str
    markers: tuple[str, ...]
    kind: str

    def __post_init__(self) -> None:
        if not self.markers:
            raise ValueError(f"feature '{self.name}' has no marker")

    @property
    def topics(self) -> list[str]:
        """What the feature is about, in a scientist's words: each of its markers, or "unusual cells"."""
        if self.kind == "rare":
            return [in_tube("unusual cells", self.tube)]
        return [in_tube(marker, self.tube) for marker in self.markers]


def in_tube(what: str, tube: str) -> str:
    """Return `CD34 (tube 6)`, or `CD34` where tubes have no names."""
    return f"{what} ({tube_title(tube)})" if tube else what


def tube_title(tube: str) -> str:
    """Return `tube 6` for the name 6. A name such as Tube6 stays as it is."""
    return tube if tube.casefold().startswith("tube") else f"tube {tube}".strip()


def heading_key(name: str) -> str:
    """Return a name without its case, spacing and underscores, for comparing with another."""
    return label_key(name.replace("_", " "))


def tube_key(name: str) -> str:
    """Return what 3, Tube3 and 'tube 03' have in common."""
    if not name.strip("0"):  # without its leading zeros, tube 0 would be taken for a tube with no name
        return name
    return heading_key(name).removeprefix("tube").strip(" -").lstrip("0")


def tube_features(tube: str, markers: Sequence[str], kinds: Sequence[str]) -> list[Feature]:
    """Return a tube's features in the order they are computed: by marker, then the correlations."""
    prefix = f"{tube}_" if tube else ""
    features = []
    for marker in markers:
        for kind in kinds:
            for suffix in _SUFFIXES.get(kind, []):
                features.append(Feature(f"{prefix}{marker}_{suffix}", tube, (marker,), kind))
    if "correlations" in kinds:
        for first, second in combinations(markers, 2):
            features.append(Feature(f"{prefix}{first}~{second}_cor", tube, (first, second), "correlations"))
    return features


def rare_features(tube: str, markers: Sequence[str]) -> list[Feature]:
    """Return a tube's features that measure its cells against the controls' cells."""
    prefix = f"{tube}_" if tube else ""
    return [Feature(f"{prefix}rare_{100 * share:g}%", tube, tuple(markers), "rare") for share in RARE_SHARES]


def from_headings(headings: Sequence[str]) -> list[Feature]:
    """Return the features of a table whose headings have the form [TUBE_]MARKER_STATISTIC.

    Any other heading stands for a marker of its own.
    """
    matches = [_HEADING.fullmatch(heading) for heading in headings]
    has_tubes = _start_with_tubes({match["stem"] for match in matches if match and "~" not in match["stem"]})
    features = []
    for heading, match in zip(headings, matches, strict=True):
        if match is None:
            features.append(Feature(heading, "", (heading,), ""))
            continue
        tube, markers = "", match["stem"]
        if has_tubes:
            tube, _, markers = markers.partition("_")
        kind = _KIND_OF_SUFFIX[match["suffix"].lower()]
        features.append(Feature(heading, tube, tuple(markers.split("~")), kind))
    return features


def _start_with_tubes(stems: set[str]) -> bool:
    """Say whether stems are like T1_CD3 and T1_CD4: all have two parts, and some share the first."""
    first_parts = {stem.partition("_")[0] for stem in stems}
    return all("_" in stem for stem in stems) and len(first_parts) < len(stems)
