"""What a feature is called, and which tube and markers it needs."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec import Struct

from cytorule.data.names import label_key
from cytorule.errors import CytoruleError, unknown

KINDS = ("mean", "sd", "quantiles", "correlations", "rare")
PAPER_KINDS = ("mean", "sd")
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
RARE_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)

_ENDINGS = {"mean": ["mean"], "sd": ["sd"], "quantiles": [f"q{100 * q:02.0f}" for q in QUANTILES]}
_KIND_OF = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings}
_KIND_OF |= {"std": "sd", "median": "quantiles", "cor": "correlations"}


class Feature(Struct, frozen=True):
    """One number per sample. `kind` is empty for a table's column whose heading does not tell."""

    name: str
    tube: str
    markers: tuple[str, ...]
    kind: str

    def __post_init__(self) -> None:
        if not self.markers:
            raise ValueError(f"feature '{self.name}' has no marker")

    @property
    def subjects(self) -> list[str]:
        """What the feature is about, in a scientist's words."""
        return [
            in_tube(what, self.tube) for what in (["unusual cells"] if self.kind == "rare" else self.markers)
        ]


def in_tube(what: str, tube: str) -> str:
    """Return `CD34 (tube 6)`, or `CD34` where tubes have no names."""
    return f"{what} ({tube_title(tube)})" if tube else what


def tube_title(tube: str) -> str:
    return tube if tube.casefold().startswith("tube") else f"tube {tube}".strip()


def loosely(name: str) -> str:
    """Return a name without its case, spacing and underscores."""
    return label_key(name.replace("_", " "))


def tube_key(name: str) -> str:
    """Return what 3, Tube3 and 'tube 03' have in common."""
    return loosely(name).removeprefix("tube").strip(" -").lstrip("0") if name.strip("0") else name


def _pieces(text: str) -> list[str]:
    return [piece.strip() for piece in text.split(",") if piece.strip()]


def listed(typed: str | Sequence[str], known: Iterable[str] = ()) -> list[str]:
    """Return the names in a list or in A,B,C, joining again any `known` name that was split at its own commas."""
    pieces, names = _pieces(typed) if isinstance(typed, str) else list(typed), []
    whole = {",".join(_pieces(name)).casefold(): name for name in known if "," in name}
    while pieces:
        runs = ((end, ",".join(pieces[:end]).casefold()) for end in range(len(pieces), 0, -1))
        end, name = next(((end, whole[run]) for end, run in runs if run in whole), (1, pieces[0]))
        names.append(name)
        del pieces[:end]
    return names


def tubes_and_markers(
    typed: str | Sequence[str], tubes: Iterable[str], markers: Iterable[str]
) -> list[tuple[str, str]]:
    """Return the tube and marker of each typed MARKER or TUBE:MARKER. An empty tube stands for every tube."""
    tubes, markers = [tube for tube in tubes if tube], set(markers)
    keys = {tube_key(tube): tube for tube in tubes}
    found = []
    for name in listed(typed, [*markers, *(f"{tube}:{marker}" for tube in tubes for marker in markers)]):
        cuts = [(name[:at], name[at + 1 :]) for at, sign in enumerate(name) if sign == ":"]
        pairs = [(keys[tube_key(start)], rest.strip()) for start, rest in cuts if tube_key(start) in keys]
        found.append(pairs[-1] if pairs and name not in markers else ("", name))
    return found


def of_tubes(known: Sequence[str], typed: str | Sequence[str]) -> tuple[str, ...]:
    """Return those of the `known` tubes that a user typed."""
    typed = listed(typed, known)
    for name in typed:
        if tube_key(name) not in map(tube_key, known):
            raise unknown("tube", name, filter(None, known))
    return tuple(name for name in known if tube_key(name) in map(tube_key, typed))


def checked_kinds(kinds: str | Sequence[str]) -> tuple[str, ...]:
    """Return the kinds that a user asked for, in their standard order."""
    asked = [kind.strip().casefold() for kind in listed(kinds)]
    if not asked:
        raise CytoruleError(f"--features is empty. Choose from {', '.join(KINDS)}.")
    for kind in asked:
        if kind not in KINDS:
            raise unknown("kind of feature", kind, KINDS)
    return tuple(kind for kind in KINDS if kind in asked)


def tube_features(tube: str, markers: Sequence[str], kinds: Sequence[str]) -> list[Feature]:
    """Return a tube's features in the order they are computed: by marker, then the correlations."""
    start = f"{tube}_" if tube else ""
    endings = [(kind, ending) for kind in kinds for ending in _ENDINGS.get(kind, [])]
    found = [Feature(f"{start}{m}_{ending}", tube, (m,), kind) for m in markers for kind, ending in endings]
    if "correlations" in kinds:
        pairs = combinations(markers, 2)
        found += [Feature(f"{start}{a}~{b}_cor", tube, (a, b), "correlations") for a, b in pairs]
    return found


def rare_features(tube: str, markers: Sequence[str]) -> list[Feature]:
    """Return a tube's features that measure its cells against the controls' cells."""
    start = f"{tube}_" if tube else ""
    return [Feature(f"{start}rare_{100 * share:g}%", tube, tuple(markers), "rare") for share in RARE_SHARES]


def from_headings(names: Sequence[str]) -> list[Feature]:
    """Read headings of the form [TUBE_]MARKER_STATISTIC. Any other heading stands for a marker of its own."""
    parts = [re.fullmatch(rf"(.+)_({'|'.join(_KIND_OF)})", name, re.IGNORECASE) for name in names]
    stems = {part[1] for part in parts if part and "~" not in part[1]}
    starts = {stem.partition("_")[0] for stem in stems}
    tubed = all("_" in stem for stem in stems) and len(starts) < len(stems)
    features = []
    for name, part in zip(names, parts, strict=True):
        if part is None:
            features.append(Feature(name, "", (name,), ""))
            continue
        tube, _, markers = part[1].partition("_") if tubed else ("", "", part[1])
        features.append(Feature(name, tube, tuple(markers.split("~")), _KIND_OF[part[2].lower()]))
    return features


def of_markers(features: Sequence[Feature], typed: str | Sequence[str]) -> list[int]:
    """Return the places of the features that need no marker but those that a user typed."""
    known = dict.fromkeys((feature.tube, marker) for feature in features for marker in feature.markers)
    wanted = set()
    for tube, marker in tubes_and_markers(typed, {t for t, _ in known}, {m for _, m in known}):
        offered = [(t, m) for t, m in known if tube in ("", t)]
        if not (meant := {(t, m) for t, m in offered if m.casefold() == marker.casefold()}):
            raise unknown("marker", marker, [m for _, m in offered], owner=in_tube("The table", tube))
        wanted |= meant
    return [j for j, feature in enumerate(features) if {(feature.tube, m) for m in feature.markers} <= wanted]
