"""Each job from files to its download, in Chromium, with the numbers that the command line gives."""

import csv
import io
import shutil

import pytest
from app_driver import App, User
from playwright.sync_api import expect

import cytorule
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs


@pytest.fixture
def repeat(user, cli, tmp_path, monkeypatch):
    """Run the command that the page shows, into another folder, and return that folder."""

    def again(name=""):
        monkeypatch.chdir(user.app.folder)
        words = user.command()
        out = tmp_path / f"again-{len(list(tmp_path.iterdir()))}"
        cli(*words[:-1], out / name, *([] if name else ["--no-report"]))
        return out

    return again


def fill_in_tubes(user):
    user.open("/form/cells-fit?way=tubes")
    user.choose("Tube 1", "cells/marrow.fcs")
    user.choose("Tube 2", "cells/tumour.fcs")
    expect(user.field("Cells in tube 2").locator("input")).to_have_value("tumour")
    if "marrow" not in user.field("Cells to keep").inner_text():
        user.choose("Cells to keep", "marrow")


def test_cells_from_tubes_to_a_scored_file_and_a_sorters_gates(user, repeat):
    fill_in_tubes(user)
    user.type("Leak that you can tolerate", "1%")
    user.choose("Kind of rule", "Gates that a sorter can take")
    user.start()
    assert "at most 1% of tumour cells" in user.result()
    assert user.download("model.json") == (repeat() / "model.json").read_bytes()
    expect(user.page.frame_locator("iframe").locator("#headline")).to_contain_text("Keeps")
    fitted = user.page.url

    user.follow("Apply a rule")
    user.choose("Files", "cells/mixed.fcs")
    user.start()
    user.result()
    again = repeat()
    assert [user.download(name) for name in ("summary.csv", "mixed.fcs")] == [
        (again / name).read_bytes() for name in ("summary.csv", "mixed.fcs")
    ]

    user.page.goto(fitted)
    user.follow("Export to a sorter")
    user.choose("Format", "Gating-ML")
    user.choose("A file from the sorter", "cells/mixed.fcs")
    user.start()
    user.result()
    assert user.download("sort.xml") == (repeat("sort.xml") / "sort.xml").read_bytes()


def test_patients_from_a_pasted_sheet_to_calls(user, repeat):
    folder = user.app.folder / "pasted"
    folder.mkdir()
    for number in range(1, 16):
        shutil.copy(user.app.folder / f"patients/P{number:03}_tube5.fcs", folder / f"P{number:03}.fcs")
    user.open("/sheet?name=pasted")
    expect(user.page.locator(".has-problem [col-id=problem]").first).to_contain_text("P001 has no label")
    user.page.locator(".ag-row[row-index='0'] [col-id=c2]").click()
    labels = "".join("aml\r\n" if number % 3 == 0 else "normal\r\n" for number in range(1, 15))
    user.context.grant_permissions(["clipboard-read", "clipboard-write"])
    user.page.evaluate("text => navigator.clipboard.writeText(text)", labels)
    user.page.keyboard.press("ControlOrMeta+v")
    expect(user.page.get_by_role("status").last).to_contain_text(
        "1 row with a problem: sample P015", timeout=30_000
    )

    user.page.reload()  # which loses nothing
    user.settle()
    user.page.locator(".ag-row[row-index='0'] [col-id=c2]").click()
    for _ in range(14):
        user.page.keyboard.press("ArrowDown")
    expect(user.page.locator(".ag-row[row-index='14'] [col-id=c2]")).to_be_focused()
    user.page.keyboard.type("aml\n", delay=100)
    expect(user.page.get_by_text("The sheet has no problems.")).to_be_visible(timeout=30_000)
    user.press("Save")
    user.page.get_by_text("Saved.").wait_for()
    user.follow("Learn a classifier")
    user.choose("Who is a case", "aml")
    user.start()
    assert "AUC" in user.result()
    assert user.download("model.json") == (repeat() / "model.json").read_bytes()

    user.follow("Call new samples")
    user.choose("Sample sheet", "pasted/samples.csv")
    user.start()
    user.result()
    calls = user.download("calls.csv")
    assert calls == (repeat() / "calls.csv").read_bytes()
    assert len(list(csv.DictReader(io.StringIO(calls.decode("utf-8-sig"))))) == 15


def test_populations_from_drawn_gates_to_a_table(user, repeat):
    user.open("/gates?file=cells/marrow.fcs")
    user.press("Rectangle")
    user.page.locator(".plot.drawing").wait_for()
    user.drag((0, 0), (0.6, 0.3))
    user.type("Name of the gate", "Small <b>cells</b>")
    user.page.keyboard.press("Enter")
    expect(user.page.locator(".plot .name")).to_contain_text("Small <b>cells</b>")
    before = user.counts()["Small <b>cells</b>"]
    user.drag((0.6, 0.3), (0.7, 0.45))  # a corner
    expect(user.page.locator(".population .count").nth(1)).not_to_have_text(f"{before:,}")
    assert user.counts()["Small <b>cells</b>"] > before > 0

    user.press("See the cells inside")
    expect(user.page.locator(".plot .gate")).to_have_count(0)
    user.press("Polygon")
    user.page.locator(".plot.drawing").wait_for()
    for corner in [(0.1, 0.01), (0.3, 0.01), (0.35, 0.4), (0.1, 0.3), (0.1, 0.01)]:
        user.page.mouse.click(*user.on_plot(*corner))
    expect(user.page.locator(".population")).to_have_count(3)
    drawn = user.counts()
    user.page.reload()  # which loses nothing
    user.settle()
    assert user.counts() == drawn
    user.press("Save")
    user.page.get_by_text("Saved.").wait_for()
    counted = cytorule.gating.count(user.app.folder / "cells/gates.xml", user.app.folder / "cells/marrow.fcs")
    assert [row["events"] for row in counted.summary()["counts"]] == list(drawn.values())[1:]

    user.follow("Learn a gating")
    user.start()
    user.result()
    assert user.download("model.json") == (repeat() / "model.json").read_bytes()
    user.follow("Gate new samples")
    user.choose("Files", "cells/*.fcs")
    user.start()
    user.result()
    table = user.download("frequencies.csv")
    assert table == (repeat() / "frequencies.csv").read_bytes()
    assert len(table.splitlines()) == 4


def test_an_error_appears_at_the_field_that_caused_it(user):
    fill_in_tubes(user)
    leak = user.field("Leak that you can tolerate")
    user.type("Leak that you can tolerate", "low")
    user.page.keyboard.press("Enter")
    expect(leak).to_contain_text("'low' is not a share")
    user.type("Leak that you can tolerate", "0.0001%")
    user.start()
    expect(leak).to_contain_text("cannot be shown at 95% confidence", timeout=120_000)
    assert "--" not in leak.inner_text()
    expect(leak.locator("input")).to_have_value("0.0001%")


def test_a_form_works_by_keyboard(user):
    user.open("/form/cells-apply?model=rule/model.json&files=cells/marrow.fcs")
    keys = user.page.keyboard
    user.field("Model").locator("input").focus()
    keys.press("Tab")
    keys.type("cells/mixed")
    expect(user.page.get_by_role("option")).to_have_count(1)
    for key in ("ArrowDown", "Enter", "Escape"):
        keys.press(key)
    expect(user.field("Files").locator(".q-chip")).to_have_count(2)
    for _ in range(5):
        keys.press("Tab")
        if user.page.evaluate("document.activeElement.innerText").endswith("Start"):
            keys.press("Enter")
            break
    assert "2 files" in user.result()


def test_a_flag_offers_its_way_forward(user):
    sample = cytorule.read(user.app.folder / "cells/mixed.fcs")
    values = sample.values.copy()
    values[:, 2:4] = 0  # dead detectors
    (user.app.folder / "today").mkdir()
    write_fcs(user.app.folder / "today/odd.fcs", sample.channels, values, spillover=sample.spillover)
    user.open("/form/cells-apply?model=rule/model.json&files=today/odd.fcs")
    user.start()
    user.result()
    user.follow("Calibrate a rule")
    expect(user.field("Today's sample").locator("input")).to_have_value("today/odd.fcs")


def test_a_run_reads_no_file_outside_the_folder(user):
    outside = shutil.copytree(user.app.folder / "cells", user.app.folder.parent / "outside")
    rows = [f"../outside/{file.name},{file.stem}\n" for file in outside.glob("*.fcs")]
    (user.app.folder / "outward.csv").write_text("".join(["file,sample\n", *rows]))
    user.open("/form/patients-predict?model=classifier/model.json&source=outward.csv")
    user.start()
    expect(user.page.get_by_text("lies outside the opened folder")).to_be_visible(timeout=120_000)


def test_names_from_files_stay_text(user):
    name = "<img src=x onerror=console.error(1)> {{1+1}} `${console.error(2)}`"
    sample = cytorule.read(user.app.folder / "cells/mixed.fcs")
    channels = [Channel(f"FL{number}-A", f"{name}{number}") for number in range(2)]
    file = "{{1+1}} `${a}` & 'b'.fcs"
    write_fcs(user.app.folder / file, channels, sample.values[:500, :2].copy(), keywords={"$CYT": name})
    (user.app.folder / "odd names.csv").write_text(f"sample,label,{name}\n{name},a,1\n")
    user.open("/")
    user.type("Search", "{{1+1}}")
    expect(user.page.get_by_role("cell", name=name)).to_be_visible()
    user.follow(file)
    expect(user.page.locator(".plot .title").first).to_contain_text(name)
    user.open("/sheet?name=odd names.csv")
    expect(user.page.locator(".ag-cell").get_by_text(name)).to_be_visible()
    assert user.page.locator("img").count() == 0


def test_a_run_outlives_the_server_and_can_be_cancelled_after_a_restart(browser, demo, tmp_path):
    folder = shutil.copytree(demo.folder / "patients", tmp_path / "study")
    with App(folder) as app, User(browser, app) as user:
        user.open("/form/patients-study?source=train.csv&positive=aml&draws=5000")
        user.start()
        user.page.get_by_role("button", name="Cancel").wait_for()
    with App(folder) as again, User(browser, again) as user:
        assert again.key != app.key
        user.open("/runs")
        expect(user.page.get_by_text("Running")).to_be_visible()
        user.follow("Plan a study")
        user.press("Cancel")
        expect(user.page.get_by_text("This run was cancelled")).to_be_visible(timeout=120_000)
        expect(user.field("Draws").locator("input")).to_have_value("5000")
    (run,) = (folder / "cytorule-runs").iterdir()
    assert {path.name for path in run.iterdir()} == {"run.json", "log.txt", ".cancel"}
