"""An export's leak on fresh unwanted cells, against its model's, at a strict limit."""

import numpy as np
import pytest

import cytorule
from cytorule import cells
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs

LIMIT = 0.001


def stained(rng, count, wanted):
    """The boundary curves on other scales, so the few vertices of a sheet cut across it."""
    return 150 * np.sinh(4 + 0.4 * (rng.normal(size=(count, 2)) + wanted * np.array([3.2, -3.2])))


def long_tailed(rng, count, wanted):
    """Large unwanted cells lie beyond the plot, and FlowJo piles them on its edge."""
    size = 2e4 * np.exp(0.35 * rng.standard_t(5, count).clip(-7, 7))
    return np.c_[size, size * (1 if wanted else 0.6) * np.exp(rng.normal(0, 0.07, count)) + 3000 * wanted]


@pytest.mark.parametrize(
    ("draw", "names"),
    [(stained, ["FITC-A", "PE-A"]), (long_tailed, ["FSC-A", "SSC-A"])],
    ids=["curve", "pile"],
)
def test_an_export_leaks_no_more_than_its_model(tmp_path, draw, names):
    rng, channels = np.random.default_rng(1), [Channel(name, "", 262144) for name in names]
    good, bad = draw(rng, 8000, True), draw(rng, 20_000, False)
    for name, values in {"good": good, "bad": bad, "mixed": np.r_[good, bad[:8000]]}.items():
        write_fcs(tmp_path / f"{name}.fcs", channels, values.astype(np.float32))
    classes = {name: [tmp_path / f"{name}.fcs"] for name in ("good", "bad")}
    model = cells.fit(classes=classes, keep="good", method="lda", max_leak=LIMIT).model
    mixed = cytorule.read(tmp_path / "mixed.fcs")
    wanted, unwanted = mixed.holding(draw(rng, 20_000, True)), mixed.holding(draw(rng, 400_000, False))
    model_yield, model_leak = (
        np.mean(model.score(model.preprocessing.apply(fresh)) > model.cutoff) for fresh in (wanted, unwanted)
    )
    for to, sample in [("flowjo", mixed), ("flowjo", None), ("gatingml", None), ("sheet", mixed)]:
        gates = cells.export(model, to=to, sample=sample).gates
        assert gates.members(unwanted).mean() <= model_leak + 0.06 * LIMIT, (to, sample)
        assert gates.members(wanted).mean() >= model_yield - 0.02, (to, sample)
