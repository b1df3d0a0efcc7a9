import numpy as np
import pytest
from cohorts import table
from scipy.stats import binomtest

from cytorule import CytoruleError, patients
from cytorule.patients.commands.study.planning import Curve

SIZES = np.array([10, 20, 30, 40, 50])


def test_a_power_law_is_read_off_and_continued_only_so_far():
    curve = Curve(SIZES, SIZES**-0.5, 55)
    found = [curve.for_accuracy(accuracy) for accuracy in (0.8, 0.899, 0.95)]
    assert [(each.subjects, each.basis) for each in found] == [
        (30, "measured"),
        (99, "extrapolated"),
        (50, "unknown"),
    ]
    assert found[0].lowest < 1 - 30**-0.5 - 0.1 and found[1].lowest == curve.reached.lower


def test_a_lucky_point_and_a_flat_curve_promise_nothing():
    assert Curve(SIZES, np.array([0.3, 0.15, 0.3, 0.3, 0.3]), 55).for_accuracy(0.8).basis == "unknown"


def test_the_subjects_for_a_margin_just_give_it():
    plan = Curve(SIZES, np.full(5, 0.5), 55).for_margin(0.1)
    even = plan.subjects + plan.subjects % 2
    widths = [np.ptp(binomtest(count // 2, count).proportion_ci()) for count in (even - 2, even)]
    assert widths[0] > 0.2 >= widths[1]


def test_a_study_answers_what_it_is_asked():
    study = table(np.random.default_rng(0), 30, shift=6, replicates=2)
    options = {"positive": "ill", "criteria": ["default"], "shares": [0.4, 0.8], "draws": 4}
    result = patients.study(study, **options, accuracy=0.7, margin=0.1)
    assert [(each["subjects"], each["basis"]) for each in result.fields()["plan"]["accuracy"]] == [
        (12, "measured")
    ]
    assert "An accuracy of 70% takes about 12 training subjects" in result.headline()
    with pytest.raises(CytoruleError, match="between 0 and 1"):
        patients.study(study, **options, accuracy=90)
