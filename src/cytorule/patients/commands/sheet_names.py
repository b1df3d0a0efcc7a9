"""What the names of files and folders say about samples, tubes and labels."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cytorule.data.names import label_key, merged
from cytorule.data.roles import is_identifier

# More subfolders than this, or smaller ones, are more likely to be patients or days than diagnoses.
MOST_CLASSES = 5
FEWEST_PER_CLASS = 3

# As headings these would name a column of people, but as folders they name a group.
_ALSO_A_CLASS = re.compile(r"(case|patient|donor|volunteer|treatment|no[ _-]\D+)s?")
_NOT_A_CLASS = re.compile(r".*\d.*|train(ing)?|test(ing)?|validation|new|old|raw|data|fcs|export(ed|s)?")


def sample_and_tube_names(paths: Sequence[Path], panel_of: Sequence[int]) -> tuple[list[str], list[str]]:
    """Return each file's sample and each panel's name as a tube, given each file's panel as a number from 0.

    A panel is named by the words that all of its files have and other files lack: the T of P1_T and P2_T. The
    remaining words name the sample.
    """
    panels = range(max(panel_of) + 1)
    if len(panels) == 1:
        return _one_sample_per_file(paths), [""]
    words = [re.findall(r"[^\W_]+", path.with_suffix("").as_posix()) for path in paths]
    in_every_file = _shared_words(words)
    panel_words = []
    for panel in panels:
        of_panel = [file_words for file_words, own in zip(words, panel_of, strict=True) if own == panel]
        panel_words.append(_shared_words(of_panel) - in_every_file)

    spelling = {label_key(word): word for file_words in words for word in file_words}
    tubes = ["_".join(spelling[key] for key in keys.elements()) for keys in panel_words]
    if "" in tubes or len(set(tubes)) < len(panels):
        tubes = [f"panel{panel + 1}" for panel in panels]
    remaining = [
        _without(file_words, panel_words[own]) for file_words, own in zip(words, panel_of, strict=True)
    ]
    return _paired_samples(remaining, panel_of), tubes


def _one_sample_per_file(paths: Sequence[Path]) -> list[str]:
    """Name samples after their files, and after their folders too if two files have one name."""
    stems = [path.stem for path in paths]
    if len({label_key(stem) for stem in stems}) == len(stems):
        return stems
    return [path.with_suffix("").as_posix() for path in paths]


def _shared_words(words: Sequence[Sequence[str]]) -> Counter[str]:
    """Return the words that every file has, as keys, each with the number of times that all of them have it."""
    shared = Counter(map(label_key, words[0]))
    for file_words in words[1:]:
        shared &= Counter(map(label_key, file_words))
    return shared


def _without(words: Sequence[str], unwanted: Counter[str]) -> list[str]:
    """Remove the last occurrences, since a tube usually follows its sample: 1_1 is sample 1, tube 1."""
    to_remove = unwanted.copy()
    kept: list[str] = []
    for word in reversed(words):
        if to_remove[label_key(word)] > 0:
            to_remove[label_key(word)] -= 1
        else:
            kept.insert(0, word)
    return kept


def _paired_samples(words: Sequence[list[str]], panel_of: Sequence[int]) -> list[str]:
    """Return each file's sample, or "" for all if their names do not pair the files off.

    The last words are often the instrument's running number, so words are dropped from the end until most
    samples have a file of every panel. No sample may have two files of one panel.
    """
    panels = max(panel_of) + 1
    for length in range(max(map(len, words)), 0, -1):
        last_words = {tuple(file_words[length - 1 : length]) for file_words in words}
        if length > 1 and len(last_words) == 1:
            continue  # a last word that every file has, such as "Tube", is no part of a sample's name
        names: list[str] = merged(["_".join(file_words[:length]) for file_words in words]).tolist()
        has_two_of_a_panel = len(set(zip(names, panel_of, strict=True))) < len(names)
        if "" in names or has_two_of_a_panel:
            break
        files_per_sample = Counter(names)
        complete = sum(files == panels for files in files_per_sample.values())
        if complete > len(files_per_sample) / 2:
            return names
    return [""] * len(words)


def labels_from_folders(paths: Sequence[Path], samples: Sequence[str]) -> list[str]:
    """Return each file's top folder as its label, or "" for all unless the folders look like classes."""
    folders = [path.parts[0] if len(path.parts) > 1 else "" for path in paths]
    samples_in_folders = set(zip(samples, folders, strict=True))
    sizes = Counter(folder for _, folder in samples_in_folders)
    samples_are_whole = "" not in samples and len(samples_in_folders) == len(set(samples))
    sizes_suit = 2 <= len(sizes) <= MOST_CLASSES and min(sizes.values()) >= FEWEST_PER_CLASS
    if samples_are_whole and sizes_suit and all(map(_could_be_a_class, sizes)):
        return folders
    return [""] * len(paths)


def _could_be_a_class(folder: str) -> bool:
    """Say no to names such as "batch A", "day1" and "training"."""
    first_word = re.split("[ _-]", folder)[0]
    is_grouping = is_identifier(first_word) and not _ALSO_A_CLASS.fullmatch(label_key(folder))
    return not is_grouping and not _NOT_A_CLASS.fullmatch(label_key(folder))
