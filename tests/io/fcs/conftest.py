import pytest

import cytorule


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "tube.fcs").write_bytes(content)
        return cytorule.read(tmp_path / "tube.fcs", **options)

    return read
