"""What a column is for: named by the user, told by its heading, or asked about."""

from contextlib import nullcontext

import numpy as np
import pytest

from cytorule import CytoruleError
from cytorule.data.column_kinds import is_isotype_control, is_scatter
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort

ILL = np.arange(40) % 2
MEANS = [f"{marker}_mean" for marker in ("CD3", "CD4", "CD8", "Kappa", "Perforin", "SSC")]
POPULATIONS = ["B cells", "NK", "CD4+ T", "Monocytes", "pDC", "Tregs", "ABC"]
GENES = ["MYC", "KIT", "FOS", "JUN", "pERK", "ATM", "PTEN"]
OUTCOME = np.random.default_rng(1).uniform(1, 30, 40) + 30 * ILL


def frame(names=MEANS, **columns):
    values = np.random.default_rng(0).uniform(1, 20, (len(names), 40))
    who = {"sample": [f"s{n}" for n in range(40)], "label": np.where(ILL, "ill", "well")}
    return who | dict(zip(names, values, strict=True)) | columns


def read(source, **choices):
    return read_cohort(source, choices=ColumnChoices(**choices))


@pytest.mark.parametrize(
    "heading",
    [
        "OS months",
        "pfs_days",
        "EFS24",
        "LFS",
        "TimeToRelapse",
        "Follow-up (y)",
        "ECOG",
        "WBC",
        "Died",
        "Age of donor graft",
    ],
)
def test_a_clinical_record_is_no_marker_unless_it_is_named(heading):
    source = frame(**{heading: OUTCOME})
    table = read(source)
    assert list(table.names) == MEANS and f"keep_columns=['{heading}']" in table.notes[0].message
    assert heading in read(source, keep_columns=heading).names


@pytest.mark.parametrize(
    ("names", "heading", "cells"),
    [
        (MEANS, "Überleben", OUTCOME),
        (MEANS, "Days to CD4 recovery", OUTCOME),
        (MEANS, "GRFS12", OUTCOME),
        ([f"m{j}" for j in range(8)], "GRFS", OUTCOME),
        (POPULATIONS, "Verlauf", OUTCOME),
        (POPULATIONS, "Verlauf 2", OUTCOME),
        (GENES, "Überleben in Monaten", OUTCOME),
        (["IL-6", "IL-10", "TNFa", "IFNg", "MCP-1", "VEGF"], "Tumorlast", OUTCOME),
        (["alpha", "beta", "gamma", "delta"], "Binet", np.arange(40) % 3),
    ],
)
def test_a_column_that_stands_apart_is_asked_about(names, heading, cells):
    source = frame(names, **{heading: cells})
    with pytest.raises(CytoruleError, match=f"column '{heading}'.*ignore_columns.*keep_columns.*covariates"):
        read(source)
    assert list(read(source, ignore_columns=heading).names) == names
    assert read(source, keep_columns=[heading]).names[-1] == heading
    assert list(read(source, covariates=heading).roster.covariates) == [heading]


@pytest.mark.parametrize(
    "names",
    [
        POPULATIONS,
        GENES,
        ["CD3", "TIGIT", "CD4", "CD8", "CD19", "CD27", "CD38", "CD56", "LAG-3"],
        ["IL2", "TNF", "IL4", "IL6", "IL10", "IL13", "IL17"],
        ["CD3 %", "DN", "CD4 %", "CD8 %", "NK %", "B %", "Treg %", "Viability"],
        [f"f{j}" for j in range(6)],
        [*POPULATIONS, "Age-associated B cells", "Dead cells", "CD4/CD8"],
        [
            f"{path} | Freq. of Parent (%)"
            for path in ("Time", "Time/Dead", "Time/Q1: A- , B+", "Tumour", "Age")
        ],
        [f"{name} (%)" for name in ("Tumour", "Stroma", "Debris", "Other")],
    ],
)
def test_tables_of_populations_need_no_option(names):
    assert list(read(frame(names) | {names[1]: OUTCOME}).names) == names


def test_flowjos_counts_and_empty_medians_are_left_out():
    shares = ["T | Freq. of Parent (%)", "Blasts | Freq. of Parent (%)"]
    others = {"T | Count": np.arange(40) * 7, "Blasts | Median CD34": np.where(ILL, OUTCOME, np.nan)}
    assert list(read(frame(shares, **others)).names) == shares


@pytest.mark.parametrize(
    "heading", ["Age", "age_at_diagnosis", "Patient age (yrs)", "AgeYears", "Sex (M=1)", "BMI"]
)
def test_age_and_sex_are_covariates(heading):
    table = read(frame(**{heading: OUTCOME}))
    assert list(table.names) == MEANS and table.roster.covariates == {heading: tuple(OUTCOME)}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.where(ILL, OUTCOME, np.nan), "missing for 20 of 40"),
        ([f"{n} y" for n in range(40)], "40 different values"),
    ],
)
def test_a_covariate_that_cannot_be_allowed_for_is_refused(cells, message):
    with pytest.raises(CytoruleError, match=f"{message}.*ignore_columns"):
        read(frame(Age=cells))


@pytest.mark.parametrize("heading", ["PML-RARA", "t(9;22), by FISH"])
def test_a_finding_with_two_values_can_be_kept(heading):
    source = frame(**{heading: ILL})
    assert f"keep_columns=['{heading}']" in read(source).notes[0].message
    assert (
        heading in read(source, keep_columns=heading).names and heading in read(source, markers=heading).names
    )


def test_an_option_names_any_column_and_all_that_are_missing_are_reported_at_once():
    source = frame(Week=ILL + 1)
    source["Lab ref"], source["Diagnosis"] = source.pop("sample"), source.pop("label")
    with pytest.raises(
        CytoruleError, match=r"lacks the columns 'sample', 'label' and 'Sexx'.*'label': 'HEADING'"
    ):
        read(source, covariates="Sexx")
    with pytest.raises(CytoruleError, match="lacks the columns 'file', 'sample' and 'label'"):
        read({"Acquired as": ["a.fcs"], "Diagnosis": ["aml"]})
    roster = read(source, columns={"sample": "lab ref", "label": "Diagnosis", "batch": "Week"}).roster
    assert (roster.samples[1], roster.labels[1], roster.batches[1]) == ("s1", "ill", "2")


@pytest.mark.parametrize(
    ("name", "labels", "asked"),
    [
        (lambda n: f"P{n // 2}_visit{n % 2}", ILL, True),
        (lambda n: f"{100 + n // 2}-{'ab'[n % 2]}", np.arange(40) // 20, True),
        (lambda n: f"{'ab'[n % 2]}_mouse{n // 2}", np.arange(40) // 20, True),
        (lambda n: f"D{n // 2} {('stim', 'ctrl')[n % 2]}", ILL, True),
        (lambda n: f"P{min(n, 38)}_day{n // 39}", ILL, True),
        (lambda n: f"{('HC', 'AML')[n % 2]}_{n // 2}", ILL, False),
        (lambda n: f"Plate{n // 8}_{n % 8}", ILL, False),
        (lambda n: f"Plate{n // 8}_{'ABCDEFGH'[n % 8]}1", np.arange(40) // 3 % 2, False),
        (lambda n: f"P{n}_visit1", ILL, False),
        (lambda n: f"{'ABCDE'[n // 8]}{n % 8}", np.arange(40) // 16, False),
    ],
)
def test_names_that_suggest_repeats_are_asked_about(name, labels, asked):
    source = frame() | {"sample": [name(n) for n in range(40)], "label": labels}
    assert read(source, columns={"subject": "none"}).roster.subject_columns == ()
    if asked:
        with pytest.raises(CytoruleError, match="suggest repeats"):
            read(source)
    else:
        assert read(source).roster.subject_columns is None


@pytest.mark.parametrize(("heading", "asked"), [("FAB", False), ("WHO subtype", False), ("Kennung", True)])
def test_subtypes_are_not_taken_for_people(heading, asked):
    source = frame(**{heading: np.where(ILL, [f"M{n // 2 % 7}" for n in range(40)], "healthy")})
    with pytest.raises(CytoruleError, match="share a value") if asked else nullcontext():
        assert list(read(source).names) == MEANS


def test_samples_with_other_gates_are_named_and_empty_columns_are_called_empty():
    source = frame(Blasts=[""] * 40)
    assert read(source).notes[0].message == "Left out because they are empty: Blasts."
    for name in MEANS[1:]:
        source[name][:2] = np.nan
    with pytest.raises(CytoruleError, match=r"missing for s0, s1 .*'CD4_mean'.*other names for its gates"):
        read(source)


def test_scatter_and_isotype_controls_are_told_from_markers():
    names = [
        "FSC-A",
        "SS Log",
        "IgG1-FITC",
        "mIgG2a",
        "Isotype PE",
        "IgG",
        "IgG1+ B cells",
        "CD45 dim SSC low",
    ]
    assert [name for name in names if is_scatter(name)] == names[:2]
    assert [name for name in names if is_isotype_control(name)] == names[2:5]
