"""Draft a sample sheet from a folder of FCS files, leaving blank whatever cannot be told safely."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any, ClassVar

from cytorule import parallel
from cytorule.data.channels import match_all, unique_names
from cytorule.data.names import label_key, merged
from cytorule.data.roles import is_identifier
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.fcs.reader import read_fcs
from cytorule.io.outputs import csv_bytes
from cytorule.io.paths import existing_file
from cytorule.io.sheets.files import identical
from cytorule.result import FileResult, Provenance, Table
from cytorule.wording import listing

MOST_CLASSES, FEWEST_PER_CLASS = 5, 3  # more folders than this, or smaller ones, are patients or days
RARE_PANEL = 0.2  # of the commonest one's files

_SET_UP = re.compile(r"(?<![a-z])(compensation|unstained|fmo|beads?|stained control|single stain)", re.I)
_NOT_A_CLASS = re.compile(r".*\d.*|train(ing)?|test(ing)?|validation|new|old|raw|data|fcs|export(ed|s)?")


@dataclass(frozen=True)
class Entry:
    """A row of the sheet; "" where the user must decide."""

    file: Path
    sample: str
    tube: str
    label: str


@dataclass(frozen=True)
class SheetDraft(FileResult):
    """A sample sheet for its user to check and complete."""

    entries: tuple[Entry, ...]
    panels: dict[str, tuple[str, ...]]  # each tube's markers
    left_out: dict[str, str]  # file and reason
    provenance: Provenance

    command: ClassVar[str] = "patients sheet"

    def csv(self, folder: str | os.PathLike[str] = ".") -> bytes:
        """Return the sheet as a CSV file that is to be kept in `folder`."""
        tubes = ["tube"] if len(self.panels) > 1 else []
        rows = [
            [_relative(entry.file, Path(folder)), entry.sample, *[entry.tube] * len(tubes), entry.label, ""]
            for entry in self.entries
        ]
        return csv_bytes([["file", "sample", *tubes, "label", "subject"], *rows])

    def _tubes(self) -> Counter[str]:
        return Counter(entry.sample for entry in self.entries if entry.sample)

    def headline(self) -> str:
        samples = f" of {len(self._tubes()):,} samples" if self._tubes() else ""
        panels = f"{len(self.panels)} marker panels" if len(self.panels) > 1 else "one marker panel"
        return f"Listed {len(self.entries):,} files{samples}, with {panels}. Check the sheet before using it."

    def attention(self) -> list[str]:
        labels = Counter({entry.sample: entry.label for entry in self.entries if entry.label}.values())
        found = listing(f"{label} ({count} samples)" for label, count in labels.items())
        notes = [
            f"Labels are the names of the subfolders: {found}. Check that they are diagnoses or groups."
            if labels
            else "Fill in 'label' with each sample's diagnosis or group. One row of a sample is enough.",
            "Fill in 'subject' wherever several samples come from one person, or the estimate of accuracy "
            "will be too good.",
        ]
        if not self._tubes():
            notes.insert(0, "Fill in 'sample': the file names do not show which tubes belong together.")
        if short := [sample for sample, count in self._tubes().items() if count < len(self.panels)]:
            notes.append(f"These samples lack a tube, which training needs: {listing(short)}.")
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            notes.append(f"Left out {listing(names)}: {reason}")
        return notes

    def tables(self) -> list[Table]:
        files = Counter(entry.tube for entry in self.entries)
        panels = [[tube, files[tube], listing(markers)] for tube, markers in self.panels.items()]
        rows = [[entry.file.name, entry.sample, entry.tube, entry.label] for entry in self.entries]
        return [
            Table("panels", "Panels", ["tube", "files", "channels"], panels, brief=len(panels) > 1),
            Table("files", "Files", ["file", "sample", "tube", "label"], rows),
        ]

    @classmethod
    def check_file(
        cls, path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        another = f"Choose another {option('out')}."
        if Path(path).suffix.lower() != ".csv":
            message = f"The sheet is a CSV file, and {path} does not end in .csv. {another}"
            raise CytoruleError(message, code="invalid_file_name", parameter="out")
        if Path(path).exists():
            message = f"{path} exists, and may hold labels that you typed. {another}"
            raise CytoruleError(message, code="would_overwrite", parameter="out")
        super().check_file(path, inputs=inputs)

    @staticmethod
    def is_ours(path: Path) -> bool:
        """A draft is there to be edited, so none is ever replaced."""
        return False

    def content(self, path: Path) -> bytes:
        return self.csv(path.parent)

    def fields(self) -> dict[str, Any]:
        return {
            "files": [{**vars(entry), "file": entry.file.name} for entry in self.entries],
            "panels": self.panels,
            "left_out": self.left_out,
            "attention": self.attention(),
        }


def sheet(folder: str | os.PathLike[str]) -> SheetDraft:
    """Return a draft sheet of the FCS files in a folder and its subfolders.

    Files with the same markers are one tube. Tubes are joined into samples only where their names pair them
    off, and subfolders become labels only where they look like a few groups of whole samples.
    """
    root = Path(folder).absolute()
    if not root.is_dir():
        raise CytoruleError(f"There is no folder {folder}. Name the folder that holds the FCS files.")
    tubes, reasons = _survey(root)
    groups = _panels(tubes)
    largest = max(map(len, groups), default=0)
    odd = [file for group in groups if len(group) <= RARE_PANEL * largest for file in group]
    reasons |= dict.fromkeys(odd, "few other files have the same markers.")
    left_out = {file.relative_to(root).as_posix(): reason for file, reason in reasons.items()}
    groups = [group for group in groups if group[0] not in reasons]
    if not groups:
        reason = "".join(f" Left out {name}: {why}" for name, why in list(left_out.items())[:1])
        raise CytoruleError(f"{folder} and its subfolders hold no FCS file of a sample.{reason}")
    panel = {file: index for index, group in enumerate(groups) for file in group}
    files = sorted(panel, key=_natural)
    top = Path(os.path.commonpath([file.parent for file in files]))
    paths = [file.relative_to(top) for file in files]
    samples, names = _names(paths, [panel[file] for file in files])
    return SheetDraft(
        tuple(map(Entry, files, samples, [names[panel[file]] for file in files], _labels(paths, samples))),
        {name: unique_names(tubes[group[0]].channels) for name, group in zip(names, groups, strict=True)},
        left_out,
        Provenance({}),
    )


def _relative(file: Path, folder: Path) -> str:
    file, folder = file.parent.resolve() / file.name, folder.resolve()
    return Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix()


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).casefold())]


def _opened(path: Path) -> Sample | str:
    try:
        return replace(read_fcs(path), keywords={})  # thousands of files' keywords are not worth holding
    except CytoruleError as error:
        return str(error).removeprefix(f"{path.name} ")


def _survey(root: Path) -> tuple[dict[Path, Sample], dict[Path, str]]:
    """Return each file worth listing, and why each other one is not."""
    found = [
        existing_file(path)
        for path in sorted(root.rglob("*"), key=_natural)
        if path.suffix.lower() in (".fcs", ".lmd") and path.is_file() and not path.name.startswith(".")
    ]
    controls = [path for path in found if _SET_UP.search(str(path.relative_to(root)).replace("_", " "))]
    reasons = dict.fromkeys(controls, "named like a set-up control.")
    files = [path for path in found if path not in reasons]
    opened = dict(zip(files, parallel.run(_opened, files, label="Reading"), strict=True))
    reasons |= {path: tube for path, tube in opened.items() if isinstance(tube, str)}
    for group in identical({index: path for index, path in enumerate(files) if path not in reasons}):
        first, *copies = sorted((files[index] for index in group), key=lambda path: len(str(path)))
        reasons |= dict.fromkeys(copies, f"the same bytes as {first.relative_to(root).as_posix()}.")
    tubes = {path: tube for path, tube in opened.items() if isinstance(tube, Sample) and path not in reasons}
    return tubes, reasons


def _panels(tubes: dict[Path, Sample]) -> list[list[Path]]:
    """Group the files that one model could read alike."""
    groups: list[list[Path]] = []
    for path, tube in tubes.items():
        if group := next((group for group in groups if _alike(tubes[group[0]], tube)), None):
            group.append(path)
        else:
            groups.append([path])
    return groups


def _alike(one: Sample, other: Sample) -> bool:
    try:
        places = match_all(other, one.channels)
    except CytoruleError:
        return False
    # A channel without a marker matches any, but an unstained tube is another panel.
    stained = [channel.marker != channel.name for channel in other.channels]
    return len(places) == len(stained) and all(
        stained[place] == (channel.marker != channel.name)
        for place, channel in zip(places, one.channels, strict=True)
    )


def _names(paths: Sequence[Path], panels: Sequence[int]) -> tuple[list[str], list[str]]:
    """Return each file's sample and each panel's name, which is what only its files' names all share."""
    count = max(panels) + 1
    if count == 1:
        stems = [path.stem for path in paths]
        unique = len(set(map(label_key, stems))) == len(stems)
        return stems if unique else [path.with_suffix("").as_posix() for path in paths], [""]
    words = [re.findall(r"[^\W_]+", path.with_suffix("").as_posix()) for path in paths]
    bags = [Counter(map(label_key, each)) for each in words]
    everywhere = reduce(and_, bags)
    own = [
        reduce(and_, (bag for bag, at in zip(bags, panels, strict=True) if at == panel)) - everywhere
        for panel in range(count)
    ]
    spelling = {label_key(word): word for each in words for word in each}
    tubes = ["_".join(map(spelling.__getitem__, bag.elements())) for bag in own]
    if not all(tubes) or len(set(tubes)) < count:
        tubes = [f"panel{panel + 1}" for panel in range(count)]
    rests = [_without(each, own[panel]) for each, panel in zip(words, panels, strict=True)]
    return _paired(rests, panels), tubes


def _without(words: list[str], unwanted: Counter[str]) -> list[str]:
    rest = words[::-1]
    for word in unwanted.elements():
        del rest[list(map(label_key, rest)).index(word)]
    return rest[::-1]


def _paired(words: Sequence[list[str]], panels: Sequence[int]) -> list[str]:
    """Name samples by as many leading words as give most of them one file of each panel, and none two.

    Later words are often the instrument's running number.
    """
    for length in range(max(map(len, words)), 0, -1):
        if length > 1 and len({tuple(each[length - 1 : length]) for each in words}) == 1:
            continue  # a last word that all share, such as "Tube", names nobody
        names = merged(["_".join(each[:length]) for each in words]).tolist()
        if not all(names) or len(set(zip(names, panels, strict=True))) < len(names):
            break
        tubes = Counter(names)
        if 2 * sum(count == max(panels) + 1 for count in tubes.values()) > len(tubes):
            return names
    return [""] * len(words)


def _labels(paths: Sequence[Path], samples: Sequence[str]) -> list[str]:
    folders = [path.parts[0] if len(path.parts) > 1 else "" for path in paths]
    members = set(zip(samples, folders, strict=True))
    sizes = Counter(folder for _, folder in members)
    safe = (
        all(samples)
        and len(members) == len(set(samples))
        and 2 <= len(sizes) <= MOST_CLASSES
        and min(sizes.values()) >= FEWEST_PER_CLASS
        and not any(
            is_identifier(re.split("[ _-]", name)[0]) or _NOT_A_CLASS.fullmatch(label_key(name))
            for name in sizes
        )
    )
    return folders if safe else [""] * len(paths)
