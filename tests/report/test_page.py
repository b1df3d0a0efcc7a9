"""What the pages hold, and that the figures show the results' own numbers."""

import base64
import csv
import hashlib
import io
import json
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace

import lxml.html
import matplotlib
import numpy as np
import pytest
from report_cases import KEEP, MARKER, PURGE, REPORTS, shared_cases

import cytorule
from cytorule.preprocessing.scales import Arcsinh, Log, Logicle
from cytorule.report import charts, dots
from cytorule.result import Provenance, Result, Table


@pytest.fixture
def cases(tmp_path_factory):
    return shared_cases(tmp_path_factory.getbasetemp())


@dataclass(frozen=True)
class Plain(Result):
    table: Table
    provenance: Provenance
    command = "other"

    def headline(self):
        return "<script>alert(1)</script>"

    def findings(self):
        return [cytorule.Finding("test", "note", f"note {number}") for number in range(len(self.table.rows))]

    def tables(self):
        return [self.table]

    def fields(self):
        return {}


def saved_rows(page, key):
    address = page.xpath(f'//*[@id="table-{key}"]//a/@href')[0]
    return list(csv.reader(io.StringIO(base64.b64decode(address.partition(",")[2]).decode("utf-8-sig"))))


def test_any_result_gets_a_page_with_checksums_and_no_paths(tmp_path):
    source = tmp_path / "tube.fcs"
    source.write_bytes(b"events")
    settings = {"classes": {"a": [source]}, "compensation": str(source), "parent": "/Live/Singlets"}
    table = Table("t", "T", ["name", "value"], [["=1+1", 1 / 3], ["<td>γδ", None]])
    text = cytorule.report.html(Plain(table, Provenance(settings, [source, tmp_path / "gone"], 7)))
    page = lxml.html.fromstring(text)
    assert page.get_element_by_id("headline").text == "<script>alert(1)</script>"
    assert saved_rows(page, "t") == [["name", "value"], ["'=1+1", repr(1 / 3)], ["<td>γδ", ""]]
    assert saved_rows(page, "inputs")[1] == ["tube.fcs", "6", hashlib.sha256(b"events").hexdigest()]
    found = dict(saved_rows(page, "settings"))
    assert (found["seed"], found["compensation"], found["parent"]) == ("7", "tube.fcs", "/Live/Singlets")
    assert str(tmp_path) not in text


def test_a_huge_table_is_cut_and_says_so():
    table = Table("t", "T", ["file", "events"], [[f"tube {n}.fcs", n] for n in range(100_000)])
    text = cytorule.report.html(Plain(table, Provenance({})))
    assert len(text) < 1e6
    assert "The first 500 of 100,000 rows are shown; the CSV file has 20,000." in text


def test_a_report_never_replaces_an_input(tmp_path):
    source = tmp_path / "sheet.csv"
    source.write_text("kept")
    with pytest.raises(cytorule.CytoruleError, match="is an input"):
        Plain(Table("t", "T", ["a"], []), Provenance({}, [source])).save_report(source)
    assert source.read_text() == "kept"


@pytest.mark.parametrize("name", REPORTS)
def test_each_page_is_whole_small_and_keeps_names_as_text(cases, name):
    text = cases.page(name).read_text(encoding="utf-8")
    page = lxml.html.fromstring(text)
    assert page.get_element_by_id("headline").text == cases[name].headline()
    assert [figure.get("data-name") for figure in page.iter("figure")] == REPORTS[name]
    sections = [section.get("id") for section in page.iter("section")]
    assert sections[-4:] == ["figures", "tables", "methods", "provenance"]
    assert not page.xpath("//i | //img")
    assert PURGE in page.get_element_by_id("methods").text_content()
    if name != "study":
        assert any(PURGE in label.text_content() for label in page.iter("text"))
    assert str(cases.folder) not in text
    assert len(text) < 1e6


def test_drawing_repeats_exactly_and_leaves_matplotlib_alone(cases):
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "savefig.bbox": "tight"}):
        before = dict(matplotlib.rcParams)
        assert cytorule.report.html(cases["apply"]) == cases.page("apply").read_text(encoding="utf-8")
        assert dict(matplotlib.rcParams) == before


def test_figures_are_objects_that_the_caller_can_save(cases):
    figure = cases["fit"].figures()["boundaries"]
    assert f"{MARKER} (FL1-A)" in [panel.get_xlabel() for panel in figure.axes]
    assert figure.canvas.manager is None
    figure.savefig(stream := io.BytesIO(), format="png")
    assert stream.getvalue().startswith(b"\x89PNG")


def test_a_notebook_gets_the_answer_a_figure_and_no_script(cases):
    shown = lxml.html.fromstring(cases["fit"]._repr_html_())
    assert cases["fit"].headline() in shown.text_content()
    assert [len(shown.xpath(f"//{tag}")) for tag in ("img", "script", "style")] == [1, 0, 0]


@pytest.mark.parametrize(("job", "other"), [("patients", "cells"), ("cells", "patients")])
def test_one_job_s_reports_do_not_load_the_other_or_pyplot(job, other):
    commands = [f"{job} {name}" for name in ("fit", "apply" if job == "cells" else "predict")]
    modules = [f"cytorule.report.{command.replace(' ', '.')}" for command in commands]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert f"cytorule.report.{job}.fit" in loaded
    assert not {f"cytorule.{other}", "matplotlib.pyplot"} & set(loaded)


@pytest.mark.parametrize(
    ("scale", "ends", "expected"),
    [
        (Log(1.0), (0.5, 2e3), {1: "10⁰", 10: "10¹", 100: "10²", 1000: "10³"}),
        (Log(1.0), (150, 700), {200: "2×10²", 500: "5×10²"}),
        (Arcsinh(150.0), (-2e3, 2e4), {-1000: "−10³", 0: "0", 1000: "10³", 10_000: "10⁴"}),
        (Logicle(262144.0, 0.5), (-50, 2e5), {0: "0", 1000: "10³", 10_000: "10⁴", 100_000: "10⁵"}),
    ],
)
def test_ticks_stand_at_round_values_of_the_instrument(scale, ends, expected):
    ticks = dots.decade_ticks(scale, *scale.forward(ends))
    assert (
        expected.items() <= {round(float(scale.inverse([at])[0])): text for at, text in ticks.items()}.items()
    )
    assert len(ticks) <= len(expected) + 1


def test_a_drawn_line_is_where_the_score_is_zero():
    values = np.random.default_rng(0).normal(size=(500, 3)) * (1, 100, 0)
    values[:, 2] = 2 * values[:, 0] + 1  # unseen, and known from a channel that is seen
    _, (panel,) = charts.panels()
    panel.set(xlim=(-3, 5), ylim=(-300, 200))
    dots.draw_lines(panel, values, (0, 1), np.array([[1, 0.02, 3.0]]), np.array([-4.0]))
    x, y = panel.collections[0].get_segments()[0].T
    np.testing.assert_allclose(x + 0.02 * y + 3 * (2 * x + 1) - 4, 0, atol=1e-9)


def test_the_drawn_gates_select_the_cells_that_the_rule_keeps(cases):
    fit = cases["gates"]
    limits = dots.extents(fit.shown.values)
    values = np.clip(fit.shown.values, *limits.T)
    inside = np.ones(len(values), bool)
    for panel, gate in zip(fit.figures()["gates"].axes, fit.model.rule.gates, strict=True):
        points = np.column_stack([values[:, gate.channels], np.full(len(values), 0.5)])[:, :2]
        inside &= panel.patches[0].get_path().contains_points(points)
    assert 0 < inside.sum() < len(inside)
    np.testing.assert_array_equal(inside, fit.model.score(values) > fit.model.cutoff)


@pytest.mark.parametrize(("method", "width"), [("qda", 1), ("qda", 2), ("gates", 1), ("lda", 3)])
def test_few_channels_and_perfectly_parted_classes_can_be_drawn(method, width):
    values = np.random.default_rng(1).normal(size=(2, 40, width)) + np.array([0, 30])[:, None, None]
    fit = cytorule.cells.fit(classes={"a": values[0], "b": values[1]}, keep=["a"], method=method)
    panel = list(fit.figures().values())[1].axes[0]
    assert len(panel.collections) + len(panel.patches) > 2 * (width == 1)  # besides the histograms


def test_the_command_on_the_page_repeats_the_fit(cases, cli, monkeypatch):
    data = json.loads(lxml.html.fromstring(cases.page("fit").read_bytes()).get_element_by_id("tradeoff").text)
    monkeypatch.chdir(cases.folder)
    words = shlex.split(data["command"])[1:]
    again = cli(*words, "--max-leak", data["saved"], "--json", "--no-report").json
    assert (again["keep"], again["cutoff"]) == ([KEEP], data["cutoffs"][data["start"]])
    least = float(f"{data['least']:.2g}")
    assert cli(*words, "--max-leak", least, "--json", "--no-report").json["guarantee"]
    cli(*words, "--max-leak", least / 2, status=2)


def test_a_report_on_many_files_stays_small_and_shows_the_flagged(cases):
    good = cases["apply"].files[0]
    files = [replace(good, name=f"{n}.fcs", findings=()) for n in range(2000)]
    files[-1] = replace(files[-1], findings=(cytorule.Finding("odd", "flag", "odd"),))
    text = cytorule.report.html(replace(cases["apply"], files=tuple(files)))
    assert "⚠ 1999.fcs" in text and "30 of the 2,000 files" in text
    assert len(text) < 3e6
