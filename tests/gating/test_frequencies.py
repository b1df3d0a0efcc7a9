import csv
import io

import gate_documents as doc
import gated_samples
import numpy as np
import openpyxl
import pytest
from gate_documents import MATRIX, entry, node, rectangle, tube, workspace

import cytorule
from cytorule.data import sample as sample_module
from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.gating import frequencies
from cytorule.gating.frequencies import FrequencyTable, Intensities, Tally
from cytorule.gating.tree import PopulationTree
from cytorule.io.fcs.writer import write_fcs


def measured(sample, masks, names=None, matrix=None):
    tree = PopulationTree.of(names or [f"p{n}" for n in range(len(masks))], [None] * len(masks))
    tally = Tally(tree, sample, Intensities.of(sample, matrix))
    for run in np.array_split(np.array(masks), 3, axis=1):
        tally.add(list(run))
    return tally.finish(sample.name)


def test_medians_are_exact_in_any_blocks_with_ties_signs_and_gaps(monkeypatch):
    monkeypatch.setattr(sample_module, "BLOCK_VALUES", 3 * 37)
    monkeypatch.setattr(frequencies, "MASK_BYTES_IN_MEMORY", 100)
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.standard_cauchy(500), rng.integers(-2, 3, 500), rng.normal(0, 1e-20, 500)])
    values = values.astype(np.float32)
    values[::7, 0], values[3, 0] = np.nan, np.inf
    masks = [*(rng.random((9, 500)) < rng.uniform(0.02, 1, (9, 1))), np.arange(500) == 1, np.zeros(500, bool)]
    row = measured(tube(values), masks)
    finite = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    assert (row.medians[:-1] == [np.nanmedian(finite[mask], axis=0) for mask in masks[:-1]]).all()
    assert np.isnan(row.medians[-1]).all()
    assert [each.events for each in row.populations] == [mask.sum() for mask in masks]


def test_medians_are_of_unmixed_dyes_and_leave_out_time_and_spare_detectors():
    spectra = Spillover(("B", "C", "D"), np.array([[1, 0.5, 0.1], [0, 0.3, 1]]), ("B", "dye"))
    sample = tube([(7, 1, *([10, 20] @ spectra.matrix))], ["FSC-A", "Time", *"BCD"])
    row = measured(sample, [[True]], matrix=spectra)
    assert dict(zip(row.markers, row.medians[0], strict=True)) == pytest.approx(
        {"FSC-A": 7, "B": 10, "dye": 20}
    )


def test_samples_with_other_trees_and_channels_share_a_table_and_text_stays_text():
    first = measured(tube([1, 3], "A", name="=1+1.fcs"), [[True, True], [True, False]], ["=T", "=T"])
    second = measured(tube([5], "B"), [[True]], ["=T"])
    table = FrequencyTable([first, second])
    cells = [dict(zip(table.headings, row, strict=True)) for row in table.rows]
    assert [row["=T | Median A"] for row in cells] == [2, None]
    assert [row["=T (2) | Freq. of Total (%)"] for row in cells] == [50, None]
    assert [finding.code for finding in table.findings()] == ["populations_differ", "channels_differ"]
    files = table.contents()
    assert files["frequencies.csv"].startswith(b"sample,Total events,'=T | Count")
    sheet = openpyxl.load_workbook(io.BytesIO(files["frequencies.xlsx"])).active
    assert [(sheet[at].value, sheet[at].data_type) for at in ("A2", "C1", "C2")] == [
        ("=1+1.fcs", "s"),
        ("=T | Count", "s"),
        (2, "n"),
    ]


@pytest.fixture
def study(tmp_path):
    """Twelve tubes, in the second half of which more cells are bright. No cell is in the gate 'none'."""
    children = [node("B+", rectangle("Comp-B", 500)), node("none", rectangle("Comp-C", 1e6))]
    (tmp_path / "w.wsp").write_bytes(
        workspace(entry(node("A+", rectangle("A", 200), children=children), matrix=MATRIX))
    )
    rng, truth = np.random.default_rng(0), []
    for number in range(12):
        values = rng.uniform(0, 1000, (300, 3)) * [1, 1 + (number > 5), 1]
        truth.append(values)
        observed = np.column_stack([values[:, 0], values[:, 1:] @ doc.SPILL.matrix])
        write_fcs(
            tmp_path / f"{number:02}.fcs",
            [Channel("A"), Channel("B", "CD4"), Channel("C")],
            observed,
            spillover=doc.SPILL,
        )
    return (
        "gates",
        "count",
        tmp_path / "w.wsp",
        *sorted(tmp_path.glob("*.fcs")),
        "--out",
        tmp_path / "out",
    ), truth


def test_the_command_writes_a_table_that_patients_fit_takes_and_never_replaces_it_once_labelled(
    study, tmp_path, cli
):
    command, truth = study
    cli(*command)
    assert "Per cent of parent" in (tmp_path / "out" / "report.html").read_text()
    cli(*command, "--no-report")
    table = tmp_path / "out" / "frequencies.csv"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    for row, values in zip(rows, truth, strict=True):
        parent = values[values[:, 0] >= 200]
        bright = parent[parent[:, 1] >= 500]
        assert float(row["A+/B+ | Freq. of Parent (%)"]) == pytest.approx(100 * len(bright) / len(parent))
        assert float(row["A+/B+ | Median CD4 (B)"]) == pytest.approx(np.median(bright[:, 1]), rel=1e-5)

    labels = ["label", *["control"] * 6, *["case"] * 6]
    lines = zip(table.read_text().splitlines(), labels, strict=True)
    table.write_text("".join(f"{line},{label}\n" for line, label in lines))
    assert "was not written by" in cli(*command, status=2).err
    assert cytorule.patients.fit(table, positive="case").summary()["held_out"]["auc"] > 0.9


def test_the_tables_of_drawn_and_of_learnt_populations_never_replace_each_other(tmp_path):
    files = [gated_samples.write(tmp_path / f"s{seed}.fcs", gated_samples.sample(seed)) for seed in range(2)]
    gates = gated_samples.write_gates(tmp_path / "gates.xml")
    model = cytorule.populations.fit(data=files, gates=gates, method="lda").model
    writers = [
        lambda folder: cytorule.gating.count(gates, files).write(folder, report=False),
        lambda folder: cytorule.populations.apply(model, files, out=folder, report=False),
    ]
    for name, (first, second) in {"drawn": writers, "learnt": writers[::-1]}.items():
        first(tmp_path / name)
        first(tmp_path / name)
        with pytest.raises(cytorule.CytoruleError, match=r"frequencies\.csv was not written by"):
            second(tmp_path / name)
