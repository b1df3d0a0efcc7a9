"""Which events are held in memory, and which choose the scales."""

import pytest
from cells.gaussian_cells import fit, frame

from cytorule.labelled import subsample
from cytorule.labelled.loading import load
from cytorule.labelled.source import Source


def test_the_discriminant_uses_every_event_even_when_few_are_held(monkeypatch):
    cells = frame({"good": 100, "bad": 20_000}, [3, 0])
    whole = fit(cells)
    monkeypatch.setattr(subsample, "MOST_VALUES", 18_000)
    streamed = fit(cells)
    assert sorted(streamed.learnt.training.counts()) == [100, pytest.approx(1900, abs=150)]
    assert streamed.model.rule.weights == pytest.approx(whole.model.rule.weights, rel=1e-9)


def test_a_fifth_of_each_class_chooses_the_scales_even_if_the_labels_repeat():
    cells = frame({"a": 5000}, [0]).assign(label=list("abcde") * 1000)
    events = load(Source(data=cells, label="label")).events
    assert events.take(events.chose_scales).counts() / 1000 == pytest.approx([0.2] * 5, abs=0.01)
