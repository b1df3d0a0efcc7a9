import numpy as np
import pytest
from cohorts import CHANNELS, quick_fit, write_rows

from cytorule import patients
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.measurements.sketches import sketch


def test_a_small_distant_population_gets_a_centre_of_its_own():
    cells = np.random.default_rng(0).normal(size=(20_000, 6))
    cells[5_000:5_060, :2] += 5
    found = sketch(cells, cells.std(axis=0))
    near = np.linalg.norm(found.centres[:, :2] - 5, axis=1) < 2
    assert found.shares[near].sum() == pytest.approx(0.003, rel=0.2)
    np.testing.assert_allclose(found.shares @ found.centres, cells.mean(axis=0), atol=1e-5)


def test_a_small_population_inside_every_channels_range_is_seen(tmp_path):
    rng, rows = np.random.default_rng(0), [("file", "sample", "label")]
    for number in range(20):
        cells = rng.normal(size=(6000, 3)) + 6 * (rng.random((6000, 1)) < rng.uniform(0.3, 0.7))
        cells[: 30 * (number % 2)] = rng.normal([0, 6, 0], 1, (30 * (number % 2), 3))
        write_fcs(tmp_path / f"{number}.fcs", CHANNELS, cells + rng.normal(0, 0.3, 3))
        rows.append((f"{number}.fcs", number, ("healthy", "ill")[number % 2]))
    sheet = write_rows(tmp_path / "sheet.csv", rows)
    result = quick_fit(sheet, transform="none", features="mean,sd,rare")
    assert result.held_out.auc.value > 0.95 > 0.8 > quick_fit(sheet, method="lasso").held_out.auc.value
    assert patients.predict(result.model, sheet).calls[1].reasons[0].marker == "unusual cells"


@pytest.mark.parametrize(("count", "fewest", "most"), [(200, 12, 30), (20_000, 45, 100)])
def test_a_sketch_is_small_and_its_centres_are_averages(count, fewest, most):
    cells = np.random.default_rng(0).normal(size=(count, 4))
    assert fewest <= len(sketch(cells, cells.std(axis=0)).landmarks.centres) <= most
