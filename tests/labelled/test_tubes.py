"""Each event's class, from a column, a file, an array or gates."""

import numpy as np
import pandas as pd
import pytest
from cells.gaussian_cells import CHANNELS, fit, frame

import cytorule
from cytorule import CytoruleError
from cytorule.labelled.loading import load
from cytorule.labelled.source import Source


def test_messy_labels_and_broken_events_are_left_out_and_counted():
    clean = frame({"good": 300, "bad": 300}, [3, 0])
    extra = frame({"good": 5}, [0], 1).assign(
        label=[None, " ", "bad", "bad", "bad"], CD19=[0, 0, np.nan, np.inf, np.nan]
    )
    messy = pd.concat([clean, extra], ignore_index=True)
    messy.loc[:20, "label"] = " Good"
    result = fit(messy, keep="GOOD")
    assert result.model.rule.weights == pytest.approx(fit(clean).model.rule.weights)
    assert [(found.code, found.message[0]) for found in result.findings()] == [
        ("unlabelled_events", "2"),
        ("non_finite_values", "3"),
    ]


def test_labels_from_numbers_a_file_or_an_array_give_one_rule(tmp_path):
    cells = frame({"good": 300, "bad": 300}, [3, 0])
    (tmp_path / "labels.csv").write_text("\n".join(cells.label))
    numbered = cells[CHANNELS].assign(kind=(cells.label == "good") * 7.0)
    results = [
        fit(numbered, label="Kind", keep=7),
        fit(cells[CHANNELS], label=str(tmp_path / "labels.csv")),
        fit(cells[CHANNELS], label=cells.label),
    ]
    for result in results:
        assert result.model.rule.weights == pytest.approx(fit(cells).model.rule.weights)


def test_labels_from_gates_within_a_parent(data):
    folder = data / "cells" / "flowjo"
    sample, gates = cytorule.read(folder / "68983.fcs"), cytorule.gating.read_gates(folder / "gating.wsp")
    options = {"keep": "NK cells", "purge": "B cells", "parent": "Singlets2"}
    source = Source(data=folder / "68983.fcs", gates=folder / "gating.wsp", parent="Singlets2")
    events = load(source, gate_names=["NK cells", "B cells"]).events
    wanted, purged, live = (gates.population(name, sample).members(sample).sum() for name in options.values())
    assert events.counts().tolist() == [wanted, purged, live - wanted - purged]


@pytest.mark.parametrize(
    ("values", "code"), [(80, "too_many_classes"), (600, "too_many_classes"), (1500, "invalid_labels")]
)
def test_a_column_with_too_many_values_is_refused_as_labels(values, code):
    cells = frame({"a": 3000}, [0]).assign(label=np.arange(3000) % values)
    with pytest.raises(CytoruleError) as refusal:
        load(Source(data=cells, label="label"))
    assert (refusal.value.code, refusal.value.parameter) == (code, "label")


def test_a_panel_of_forty_populations_is_read():
    cells = frame({"a": 400}, [0]).assign(label=np.arange(400) % 40)
    assert load(Source(data=cells, label="label")).events.counts().tolist() == [10] * 40
