import numpy as np
import pytest

from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.preprocessing.learning import learn
from cytorule.qc.instrument_settings import compare_settings, compare_training_settings

EVENTS = np.random.default_rng(0).lognormal(4, 0.5, (500, 2))
SPILLOVER = Spillover(("FITC-A", "PE-A"), np.array([[1, 0.3], [0.05, 1]]))


def tube(file="a.fcs", spillover=None, instrument="Canto", compensated=False, **settings):
    usual = {"name": "PE-A", "label": "CD34", "range": 2**18, "voltage": 500}
    channels = Channel("FITC-A", "CD3", (usual | settings)["range"] and 2**18), Channel(**usual | settings)
    details = {"spillover": spillover, "compensated": compensated, "keywords": {"$CYT": instrument}}
    return Sample(file, channels, len(EVENTS), lambda start, stop: EVENTS[start:stop], **details)


@pytest.mark.parametrize(
    ("training", "new", "code", "severity", "words"),
    [
        ({}, {"instrument": "Navios"}, "other_instrument", "flag", "measured on Navios, not Canto"),
        ({}, {"name": "APC-A"}, "other_detector", "flag", "another detector than in training for CD34"),
        ({}, {"range": 2**16}, "other_range", "flag", "another range"),
        ({"range": 1024, "integer": True}, {"range": 4096, "integer": True}, "other_range", "flag", "CD34"),
        ({}, {"voltage": 520}, "other_voltage", "note", "another voltage or gain than in training for CD34"),
        ({}, {"label": ""}, "unnamed_marker", "note", "no marker named on the detector of CD34"),
        ({}, {"spillover": SPILLOVER}, "other_compensation", "flag", "is compensated, while"),
        ({"spillover": SPILLOVER}, {}, "other_compensation", "flag", "has no spillover matrix"),
        (
            {"spillover": SPILLOVER},
            {"spillover": Spillover(SPILLOVER.channels, np.eye(2))},
            "other_compensation",
            "flag",
            "has an empty spillover matrix",
        ),
    ],
)
def test_each_change_is_named(training, new, code, severity, words):
    (found,) = compare_settings(learn([tube(**training)]), tube("new.fcs", **new))
    assert (found.code, found.severity, found.sample) == (code, severity, "new.fcs")
    assert words in found.message


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ({}, {}),
        ({}, {"range": 250_000}),  # rewritten by a program to fit the values
        ({}, {"range": 2**15}),
        ({}, {"voltage": None}),
        ({"compensated": True}, {"spillover": SPILLOVER}),
        ({"range": None}, {"spillover": SPILLOVER}),  # a table does not say whether it was compensated
    ],
)
def test_what_changes_no_value_is_passed_over(training, new):
    assert compare_settings(learn([tube(**training)]), tube(**new)) == []


def test_training_files_are_compared_with_the_first():
    samples = [tube(), tube("b.fcs", voltage=600), tube("c.fcs", voltage=600)]
    (found,) = compare_training_settings(learn(samples), samples)
    assert found.message.startswith("b.fcs, c.fcs: another voltage or gain than in a.fcs for CD34.")
    assert (found.severity, found.channel) == ("warning", "CD34")
