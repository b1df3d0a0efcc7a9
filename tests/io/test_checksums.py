import hashlib
import threading

import pytest

from cytorule.io import checksums
from cytorule.io.paths import existing_file


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("content", [b"", b"abc", b"several reads"])
def test_a_checksum_is_of_the_whole_file(tmp_path, monkeypatch, content):
    monkeypatch.setattr(checksums, "BYTES_PER_READ", 4)
    (tmp_path / "tube").write_bytes(content)
    assert checksums.checksum(tmp_path / "tube") == sha256(content)


def test_one_taken_ahead_is_used_only_while_the_file_is_unchanged(tmp_path, monkeypatch):
    path, hashed, done, passes = tmp_path / "tube", checksums._hashed, threading.Event(), []

    def watched(*arguments):
        passes.append(hashed(*arguments))
        done.set()
        return passes[-1]

    monkeypatch.setattr(checksums, "_hashed", watched)
    path.write_bytes(b"first")
    with checksums.taken_ahead():
        existing_file(path)
        assert done.wait(30)
        assert (checksums.checksum(path), len(passes)) == (sha256(b"first"), 1)
        path.write_bytes(b"another")
        assert checksums.checksum(path) == sha256(b"another")
