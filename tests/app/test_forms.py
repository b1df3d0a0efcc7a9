"""A form runs what it shows, or does not start."""

import numpy as np
import pytest
from app_driver import App, User
from playwright.sync_api import expect

from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs


@pytest.fixture(scope="module")
def visitor(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tubes")
    for name in ("blood", "marrow", "tumour"):
        write_fcs(folder / f"{name}.fcs", [Channel("FL1-A", "CD3")], np.ones((10, 1)))
    (folder / "sheet.csv").write_text("file,sample,label\nblood.fcs,a,x\nmarrow.fcs,b,y\n")
    with App(folder) as app, User(browser, app) as user:
        yield user
    assert not (folder / "cytorule-runs").exists()


def test_a_tubes_name_follows_its_file_and_no_named_tube_is_dropped(visitor):
    visitor.open("/form/cells-fit?way=tubes")
    for name in ("blood", "marrow"):
        visitor.choose("Tube 1", f"{name}.fcs")
        expect(visitor.field("Cells in tube 1").locator("input")).to_have_value(name)
    visitor.choose("Cells to keep", "marrow")
    visitor.type("Cells in tube 2", "tumour")
    visitor.press("Start")
    expect(visitor.page.get_by_text("Choose a file for tube 2")).to_be_visible()

    visitor.open("/form/cells-fit?way=gates&data=blood.fcs")
    expect(visitor.field("Cells to keep")).not_to_contain_text("marrow")


def test_text_left_in_a_list_is_not_passed_over(visitor):
    visitor.open("/form/patients-fit?source=sheet.csv&positive=x")
    visitor.type("Sample sheet", "another")
    visitor.press("Start")
    expect(visitor.field("Sample sheet")).to_contain_text("“another” was not taken")


def test_a_sheet_is_offered_to_a_form_only_as_it_was_saved(visitor):
    visitor.open("/sheet?name=sheet.csv")
    visitor.press("Save")
    expect(visitor.page.get_by_text("Saved.")).to_be_visible()
    visitor.press("Add a row")
    expect(visitor.page.get_by_text("Saved.")).to_have_count(0)
