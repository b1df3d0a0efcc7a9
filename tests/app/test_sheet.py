import pytest

from cytorule import CytoruleError
from cytorule.app.sheet import EditedSheet


@pytest.fixture
def sheet(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.csv").write_text(f"CD4\n{ord(name)}\n")
    (tmp_path / "mine.csv").write_text("file;sample;label\na.csv;007;aml\nb.csv;008;normal\n")
    return EditedSheet.opened(tmp_path / "mine.csv")


def test_a_block_from_excel_grows_the_sheet(sheet):
    sheet.paste('x\t"two\nlines"\r\n\t=1+1\r\n', row=1, column=2)
    assert sheet.rows == [
        ["a.csv", "007", "aml", ""],
        ["b.csv", "008", "x", "two\nlines"],
        ["", "", "", "=1+1"],
    ]
    assert sheet.content().decode().splitlines()[2:] == ["b.csv,008,x,two lines", ",,,'=1+1"]


def test_each_problem_is_put_on_its_rows_and_leaves_no_file(sheet, tmp_path):
    assert sheet.problems(labelled=True) == {}
    sheet.paste("gone.csv\t009\taml\na.csv\t010\t\n", row=2, column=0)
    problems = sheet.problems(labelled=True)
    assert sorted(problems) == [0, 2, 3]
    assert "gone.csv" in problems[2][0] and "more than once" in problems[0][0]
    assert len(list(tmp_path.iterdir())) == 3


def test_saving_replaces_only_what_was_saved_before(sheet, tmp_path):
    with pytest.raises(CytoruleError, match="exists already"):
        sheet.save("mine.csv")
    with pytest.raises(CytoruleError):
        sheet.save("../outside.csv")
    sheet.save("new")
    sheet.rows[0][2] = "all"
    assert "all" in sheet.save("new").read_text()
    (tmp_path / "new.csv").write_text("edited in Excel")
    with pytest.raises(CytoruleError, match="exists already"):
        sheet.save("new")
