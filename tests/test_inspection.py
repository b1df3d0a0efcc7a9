import numpy as np
from fcs_bytes import fcs_bytes

import cytorule


def test_a_file_that_a_fit_would_refuse_is_still_described(tmp_path):
    values = np.random.default_rng(0).lognormal(5, 1, (50, 2))
    values[0, 1] = np.nan
    (tmp_path / "t.fcs").write_bytes(fcs_bytes(values, keywords={"SPILL": "2,A,B,1,0.1"}))
    result = cytorule.inspect(tmp_path / "t.fcs")
    np.testing.assert_allclose(result.means, np.nanmean(values, axis=0))
    assert result.headline().endswith("Its spillover matrix cannot be used.")
    assert {finding.code for finding in result.findings()} == {"unreadable_matrix", "missing_values"}
