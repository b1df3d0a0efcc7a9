"""A workbook means what its CSV would, and its copy shows what it did."""

import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pytest
import xlsxwriter
import xlwt

from cytorule import CytoruleError, read
from cytorule.io.copies import write_with
from cytorule.io.sheets.reader import read_cohort
from cytorule.io.side_files import read_matrix
from cytorule.io.tables.workbooks import worksheets

SUFFIXES = [".xlsx", ".xlsm", ".xls"]


def save(path, **sheets):
    """A cell is a value, or a value and its number format."""
    old = path.suffix == ".xls"
    book = xlwt.Workbook() if old else xlsxwriter.Workbook(path)
    for name, rows in sheets.items():
        sheet = book.add_sheet(name) if old else book.add_worksheet(name)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                value, code = cell if isinstance(cell, tuple) else (cell, "General")
                style = xlwt.easyxf(num_format_str=code) if old else book.add_format({"num_format": code})
                sheet.write(row, column, value, style)
    book.save(path) if old else book.close()
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("stored", "code", "shown"),
    [
        (0.07, "0%", "7%"),
        (1, "0.00%", "100.00%"),
        (0.12345, "0.0%", "12.345%"),
        (-2e-9, "0.0\\ %;[Red]\\-0.0\\ %", "-0.0000002%"),
        (12.5, '0.0"%"', "12.5"),
        (12.5, "0.0\\%", "12.5"),
        (12.5, "0.0_%", "12.5"),
        (7, "000", "007"),
        (1234, "000", "1234"),
        (7.5, "000", "7.5"),
        (7, '"P"000', "P007"),
        (7, "\\P\\-00", "P-07"),
        ("n/a", "0%", "n/a"),
    ],
)
def test_number_formats(tmp_path, suffix, stored, code, shown):
    path = save(tmp_path / f"t{suffix}", table=[[], ["", (stored, code)], [], ["", "", ("", code)]])
    assert str(worksheets(path)["table"][2][1]) == shown


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_feature_table_agrees_with_its_csv(tmp_path, suffix):
    (tmp_path / "t.csv").write_text("sample,label,CD4,tag\n007,5%,12.5%,01\n012,10%,29.0%,02\n013,5%,3.5,03")
    rows = [
        ["sample", "label", "CD4", "tag"],
        [(7, "000"), (0.05, "0%"), (0.125, "0.0%"), (1, "00")],
        [(12, "000"), (0.1, "0%"), (0.29, "0.0%"), (2, "00")],
        [(13, "000"), (0.05, "0%"), 3.5, (3, "00")],
    ]
    for path in (tmp_path / "t.csv", save(tmp_path / f"t{suffix}", notes=[["Read me"]], table=rows)):
        table = read_cohort(path)
        assert (table.roster.samples, table.roster.labels) == (("007", "012", "013"), ("5%", "10%", "5%"))
        assert (table.names, table.values.tolist()) == (("CD4",), [[12.5], [29], [3.5]])


def test_a_spillover_matrix_in_percentages(tmp_path):
    def matrix(one):
        return read_matrix(save(tmp_path / "m.xlsx", matrix=[["A", "B"], [one, (0.2, "0%")], [0, one]]))[1]

    assert matrix((1, "0%")).tolist() == [[1, 0.2], [0, 1]]
    with pytest.raises(CytoruleError, match="percentages beside what may be fractions"):
        matrix(1)


def test_formats_of_another_worksheet_change_nothing(tmp_path):
    path = save(tmp_path / "t.xlsx", events=[["a"], [(1.5, "0.00")], [2]], summary=[[(0.5, "0%")]])
    assert read(path).values.tolist() == [[1.5], [2]]


def test_charts_data_bars_and_formulas(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, chart = book.add_worksheet(), book.add_chart({"type": "line"})
        sheet.write("A1", "a")
        sheet.write_formula("A2", "=1/8", book.add_format({"num_format": 10}), 0.125)
        sheet.conditional_format("A2", {"type": "data_bar", "data_bar_2010": True})
        chart.add_series({"values": "=Sheet1!$A$2:$A$2"})
        book.add_chartsheet().set_chart(chart)
    assert read(tmp_path / "t.xlsx").values.tolist() == [[12.5]]


def test_formats_that_cannot_be_read_are_not_ignored(tmp_path):
    whole = save(tmp_path / "whole.xlsx", table=[["a"], [(0.5, "0%")]])
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
        for name in source.namelist():
            damaged.writestr(name, source.read(name).replace(b'"gray125"', b'"unheard of"'))
    with pytest.raises(CytoruleError, match=r"t\.xlsx cannot be read as a workbook"):
        read(tmp_path / "t.xlsx")


def test_a_copy_keeps_percentages_codes_and_times(tmp_path):
    cells = [
        (0.125, "0.0%"),
        (7, "000"),
        (timedelta(hours=30), "[h]:mm:ss"),
        (timedelta(days=90), "[h]:mm:ss"),
        (time(3, 4), "hh:mm:ss"),
        (date(2020, 1, 2), "yyyy-mm-dd"),
        (datetime(2020, 1, 2, 3, 4), "yyyy-mm-dd hh:mm:ss"),
        (True, "General"),
    ]
    source = save(tmp_path / "t.xlsx", events=[list("abcdefgh"), cells])
    write_with(read(source), tmp_path / "copy.xlsx", ["score"], lambda block: np.ones((len(block), 1)))
    assert worksheets(tmp_path / "copy.xlsx")["Sheet1"][2][:-1] == worksheets(source)["events"][2]
    copy = openpyxl.load_workbook(tmp_path / "copy.xlsx").active
    assert [cell.number_format for cell in copy[2][:-1]] == [code for _, code in cells]
    assert (copy["A2"].value, copy["C2"].value) == (0.125, timedelta(hours=30))


def test_more_columns_about_the_patient_do_not_make_a_worksheet_the_table(tmp_path):
    data = [["sample", "label", "CD4"], ["a", "aml", 1], ["b", "normal", 2]]
    log = [["Sample", "Patient No", "Run"], ["a", 1, 1], ["b", 2, 1]]
    assert read_cohort(save(tmp_path / "t.xlsx", log=log, data=data)).names == ("CD4",)
    clinical = [["Sample", "Label", "Patient No", "Age"], ["a", "aml", 1, 70], ["b", "normal", 2, 30]]
    with pytest.raises(CytoruleError, match="could both be meant"):
        read_cohort(save(tmp_path / "t.xlsx", data=data, clinical=clinical))


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_merged_cells_errors_dates_and_hidden_worksheets(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    if suffix == ".xls":
        book = xlwt.Workbook()
        sheet, hidden = book.add_sheet("table"), book.add_sheet("old")
        hidden.visibility = 1
        sheet.write_merge(0, 1, 0, 0, "P1")
        sheet.write(0, 1, date(2024, 3, 1), xlwt.easyxf(num_format_str="dd/mm/yy"))
        sheet.write(1, 1, True)
        sheet.row(1).set_cell_error(2, "#REF!")
    else:
        book = openpyxl.Workbook()
        sheet = book.active
        sheet.title = "table"
        book.create_sheet("old").sheet_state = "hidden"
        sheet.append(["P1", date(2024, 3, 1)])
        sheet.append([None, True, "#REF!"])
        sheet.merge_cells("A1:A2")
        sheet["XFD1048576"].number_format = "0%"  # formatted, but empty
    book.save(path)
    assert worksheets(path) == {"table": {1: ["P1", date(2024, 3, 1)], 2: ["P1", True]}}


def test_a_control_character_survives_a_copy(tmp_path):
    source = save(tmp_path / "t.xlsx", events=[["a", "note"], [1.5, "x\x1by"]])
    write_with(read(source), tmp_path / "copy.xlsx", ["score"], lambda block: np.ones((len(block), 1)))
    assert read(tmp_path / "copy.xlsx").text["note"].tolist() == ["x\x1by"]
