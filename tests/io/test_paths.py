import os

import numpy as np
import pandas as pd
import pytest
from fcs_bytes import fcs_bytes

import cytorule


@pytest.mark.parametrize("name", ["tube.fcs", "tube.parquet"])
def test_a_file_that_is_saved_again_after_opening_is_not_read_by_its_old_layout(tmp_path, name):
    path, events = tmp_path / name, pd.DataFrame({"CD4": [400.0] * 5, "CD8": [800.0] * 5}, dtype=np.float32)

    def save(frame, second):
        is_fcs = path.suffix == ".fcs"
        path.write_bytes(fcs_bytes(frame.to_numpy(), names=list(frame)) if is_fcs else frame.to_parquet())
        os.utime(path, (second, second))

    save(events, 1)
    sample = cytorule.read(path)
    save(events[["CD8", "CD4"]], 2)
    with pytest.raises(cytorule.CytoruleError, match="has changed since it was opened"):
        sample.rows(0, 5)
    assert cytorule.read(path).values[0].tolist() == [800, 400]

    sample = cytorule.read(path)
    path.unlink()
    with pytest.raises(cytorule.CytoruleError, match="is gone"):
        sample.rows(0, 5)
