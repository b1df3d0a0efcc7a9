"""The tubes, markers and kinds of feature that a user typed, matched to those that there are."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cytorule.errors import CytoruleError, unknown
from cytorule.face import option
from cytorule.patients.measurements.features import KINDS, Feature, in_tube, tube_key

Names = str | Sequence[str]  # a list, or one text with commas between the names


class TubeMarker(NamedTuple):
    """A marker in one tube. As typed by a user, a `tube` of "" stands for every tube."""

    tube: str
    marker: str


def split_names(typed: Names, known: Iterable[str] = ()) -> list[str]:
    """Return the names that a user typed. A `known` name that holds commas, such as "CD3, CD19", stays whole."""
    pieces = _split_at_commas(typed) if isinstance(typed, str) else list(typed)
    with_commas = {",".join(_split_at_commas(name)).casefold(): name for name in known if "," in name}
    names = []
    while pieces:
        # Take the longest run of pieces that spells a known name, or else the first piece alone.
        name, length = pieces[0], 1
        for end in range(1, len(pieces) + 1):
            run = ",".join(pieces[:end]).casefold()
            if run in with_commas:
                name, length = with_commas[run], end
        names.append(name)
        del pieces[:length]
    return names


def _split_at_commas(text: str) -> list[str]:
    return [piece.strip() for piece in text.split(",") if piece.strip()]


def chosen_kinds(typed: Names) -> tuple[str, ...]:
    """Return the kinds of feature that a user asked for, in their standard order."""
    asked = [kind.strip().casefold() for kind in split_names(typed)]
    if not asked:
        raise CytoruleError(
            f"{option('features')} is empty. Choose from {', '.join(KINDS)}.",
            code="invalid_option",
            parameter="features",
        )
    for kind in asked:
        if kind not in KINDS:
            raise unknown("kind of feature", kind, KINDS, parameter="features")
    return tuple(kind for kind in KINDS if kind in asked)


def chosen_tubes(typed: Names, tubes: Sequence[str]) -> tuple[str, ...]:
    """Return those of `tubes` that a user asked for."""
    known_keys = {tube_key(tube) for tube in tubes}
    asked_keys = set()
    for name in split_names(typed, tubes):
        if tube_key(name) not in known_keys:
            raise unknown("tube", name, [tube for tube in tubes if tube], parameter="tubes")
        asked_keys.add(tube_key(name))
    return tuple(tube for tube in tubes if tube_key(tube) in asked_keys)


def chosen_markers(typed: Names, tubes: Iterable[str], markers: Iterable[str]) -> list[TubeMarker]:
    """Return each typed MARKER or TUBE:MARKER as a pair, given the tubes and markers that there are."""
    tubes_by_key = {tube_key(tube): tube for tube in tubes if tube}
    markers = set(markers)
    known = [*markers, *(f"{tube}:{marker}" for tube in tubes_by_key.values() for marker in markers)]
    chosen = []
    for name in split_names(typed, known):
        pair = TubeMarker("", name)
        # A marker's own name may hold a colon, as FlowJo's "Q1: CD4-" does, and so may a tube's.
        if name not in markers:
            for position, character in enumerate(name):
                if character == ":" and tube_key(name[:position]) in tubes_by_key:
                    pair = TubeMarker(tubes_by_key[tube_key(name[:position])], name[position + 1 :].strip())
        chosen.append(pair)
    return chosen


def chosen_columns(typed: Names, features: Sequence[Feature]) -> list[int]:
    """Return the indices of a table's features that need only the markers that a user asked for."""
    known = list(dict.fromkeys(pair for feature in features for pair in markers_of(feature)))
    wanted = set()
    for asked in chosen_markers(typed, {pair.tube for pair in known}, {pair.marker for pair in known}):
        offered = [pair for pair in known if asked.tube in ("", pair.tube)]
        meant = {pair for pair in offered if pair.marker.casefold() == asked.marker.casefold()}
        if not meant:
            markers, owner = [pair.marker for pair in offered], in_tube("The table", asked.tube)
            raise unknown("marker", asked.marker, markers, owner=owner, parameter="channels")
        wanted |= meant
    return [index for index, feature in enumerate(features) if wanted.issuperset(markers_of(feature))]


def markers_of(feature: Feature) -> list[TubeMarker]:
    """Return the markers that a feature needs, each with its tube."""
    return [TubeMarker(feature.tube, marker) for marker in feature.markers]
