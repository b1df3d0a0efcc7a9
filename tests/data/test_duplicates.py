"""A tube that is given twice is found."""

import numpy as np

import cytorule
from cytorule.data import duplicates


def test_only_files_alike_in_size_and_middle_are_read_whole(tmp_path, monkeypatch):
    contents = [b"a" * 999, b"b" * 999, b"a" * 999, b"x" + b"a" * 998, b"a" * 998]
    files = {index: tmp_path / str(index) for index in range(5)}
    for index, file in files.items():
        file.write_bytes(contents[index])
    read, digest = [], duplicates._digest
    monkeypatch.setattr(duplicates, "_digest", lambda path: read.append(path.name) or digest(path))
    assert duplicates.identical_files(files) == [[0, 2]]
    assert read == ["0", "2", "3"]


def test_the_same_events_are_found_under_other_channel_names():
    first, other = np.random.default_rng(0).normal(size=(2, 9000))
    later = np.r_[first[:4500], other[4500:]]
    samples = [
        cytorule.read(frame) for frame in ({"a": first}, {"a": later}, {"b": first}, {"a": first[:-1]})
    ]
    assert duplicates.identical_samples(samples) == [[0, 2]]
