import shlex
from dataclasses import replace

import numpy as np
import pytest
from cohorts import CHANNELS, quick_fit, table, write_study

import cytorule
from cytorule import patients
from cytorule.cli.options import names as split
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.numerics.roc import auc
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.rules import scores
from cytorule.patients.validation.panel import AUC_TOLERANCE


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_three_diagnoses_and_their_smallest_panel(method):
    classes = ("healthy", "all", "aml")
    result = quick_fit(table(np.random.default_rng(0), 60, shift=8, classes=classes), None, method=method)
    assert result.held_out.auc.value > 0.97 and result.permutations.signal
    assert set(result.summary()["panel"]["markers"]) == {"f0", "f1"}
    new = table(np.random.default_rng(1), 30, shift=8, classes=classes)
    assert tuple(call.call for call in patients.predict(result.model, new).calls) == new.roster.labels


@pytest.mark.parametrize("aim", [{"prevalence": 0.02}, {"costs": {"ill": 20}}, {"min_sensitivity": 0.8}])
def test_a_stated_aim_is_judged_class_by_class(aim):
    study = table(np.random.default_rng(0), 40, shift=2)
    study.values[1::2, 1:4] += 1.5
    result = quick_fit(study, **aim)
    assert "subjects with sensitivity (ill) " in result.headline() and "wrong" not in result.headline()
    whole, small = result.panel.steps[0], result.panel.steps[result.panel.chosen]
    assert all(small.rates[title] >= rate - 0.01 for title, rate in whole.rates.items())
    assert "99.9999" not in str(result) and len(result.figures()["panel"].axes) == 3


def refitted(source, panel):
    """Return the tubes and markers that a panel's printed options give on the command line."""
    words = shlex.split(panel.options)
    data = measure(
        source,
        ReadingSettings(**{key[2:]: split(text) for key, text in zip(words[::2], words[1::2], strict=True)}),
    )
    return {(feature.tube, marker) for feature in data.features for marker in feature.markers}


@pytest.mark.parametrize(
    "names",
    [
        ("Q1: CD4- , CD8+ | Freq. (%)", "Q1: CD4-", 'Q3: "CD4+",CD8-, $x', "Q2: CD4+ , CD8+"),
        ("T1_CD3_mean", "T1_CD4_mean", "T,2_CD3_mean", "T,2_CD4_mean"),
    ],
)
@pytest.mark.parametrize("kept", [[1, 0, 0, 1], [0, 1, 1, 0], [0, 0, 1, 1]])
def test_the_printed_options_give_a_tables_panel(names, kept):
    study = replace(table(np.random.default_rng(0), 8, width=4), names=names)
    panel = replace(quick_fit(study).panel, kept=np.array(kept, dtype=bool))
    assert refitted(study, panel) == {panel.markers[j] for j in np.flatnonzero(kept)}


def test_the_printed_options_give_a_sheets_panel(tmp_path):
    sheet = write_study(tmp_path, subjects=6)
    for path in tmp_path.glob("*.fcs"):
        write_fcs(path, [Channel("FL1-A", "CD3, CD19"), *CHANNELS[1:]], np.array(cytorule.read(path).values))
    panel = replace(
        quick_fit(sheet, "aml", features="mean").panel, kept=np.array([1, 1, 0, 0, 1, 1], dtype=bool)
    )
    assert refitted(sheet, panel) == {("A", "CD3, CD19"), ("A", "CD16"), ("B", "CD16"), ("B", "CD34")}
    named = measure(sheet, ReadingSettings(tubes="A,B", channels="CD16,tube b:cd34"), features="mean").names
    assert named == ("A_CD16_mean", "B_CD16_mean", "B_CD34_mean")


def test_no_panel_is_named_from_a_few_cases_however_well_they_separate():
    result = quick_fit(table(np.random.default_rng(0), 30, shift=8))
    assert result.panel.steps[-1].auc == 1 and "about as well" not in result.headline()
    assert len(result.summary()["panel"]["markers"]) == 8


def test_a_named_panel_keeps_its_tolerance_on_new_subjects():
    losses = []
    for seed in range(4):
        study, new = (table(np.random.default_rng([seed, n]), n, shift=3, width=5) for n in (60, 1000))
        for each in (study, new):
            each.values[1::2, 1] += 2
        whole = quick_fit(study)
        if whole.panel.chosen:
            smaller = quick_fit(study, **whole.panel.settings)
            areas = [
                auc(scores(fit.model.rule, new.values[:, kept])[:, 1], np.arange(1000) % 2)
                for fit, kept in ((whole, slice(None)), (smaller, whole.panel.kept))
            ]
            losses.append(areas[0] - areas[1])
    assert len(losses) >= 3 and max(losses) <= AUC_TOLERANCE


def test_scatter_and_isotype_controls_are_not_counted():
    names = tuple(f"T1_{marker}_mean" for marker in ("CD34", "FSC", "SSC", "IgG1-PE", "CD3", "CD4"))
    result = quick_fit(replace(table(np.random.default_rng(0), 40, shift=10, width=6), names=names))
    assert "A panel of 1 of the 3 markers" in result.headline()
    assert result.panel.settings["channels"] == ["CD34", "FSC", "SSC"]
    assert result.panel.options == '--tubes "T1" --channels "CD34,FSC,SSC"'
