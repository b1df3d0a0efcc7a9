"""The reports as a reader meets them, in Chromium."""

import io
import shlex

import numpy as np
import pytest
from lxml import etree
from matplotlib.image import imread
from report_cases import KEEP, REPORTS, shared_cases

from cytorule.wording import percent


@pytest.fixture
def cases(tmp_path_factory):
    return shared_cases(tmp_path_factory.getbasetemp())


@pytest.fixture
def opened(browser, cases):
    """Open a report. The test fails if the page complains or asks for anything but itself."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def show(name):
        page.goto(cases.page(name).as_uri())
        return page

    yield show
    assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [page.url])
    page.close()


@pytest.mark.parametrize("name", REPORTS)
def test_each_report_opens_and_fits_a_printed_page(opened, name):
    page = opened(name)
    assert page.locator("figure svg").count() == len(REPORTS[name])
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    assert not page.locator(".save").first.is_visible()


def readouts(page):
    return [page.inner_text(f"#{part}") for part in ("yield", "leak", "purity")]


def test_the_cutoff_and_prevalence_drive_the_figures_and_the_command(opened, cases):
    page, fit = opened("fit"), cases["fit"]
    saved = [percent(fit.yield_), percent(fit.leak), percent(fit.purity)]
    assert readouts(page) == saved
    assert page.text_content("#command").endswith("--max-leak 0.05")

    line = page.locator("#moving-line")
    line.scroll_into_view_if_needed()
    box = line.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 - 50, box["y"] + 40)
    page.mouse.up()
    assert line.bounding_box()["x"] == pytest.approx(box["x"] - 50, abs=1.5)
    page.fill("#prevalence", "3")

    cutoff = page.evaluate("JSON.parse(tradeoff.textContent).cutoffs[cutoff.valueAsNumber]")
    kept, wanted = fit.held_out.scores > cutoff, fit.model.wanted[fit.held_out.labels]
    good, bad = kept[wanted].mean(), kept[~wanted].mean()
    assert bad > fit.leak
    assert readouts(page) == [percent(good), percent(bad), percent(0.97 * good / (0.97 * good + 0.03 * bad))]
    words = shlex.split(page.text_content("#command"))
    assert words[words.index("--keep") + 1] == KEEP
    assert words[-4:] == ["--max-leak", f"{bad:.2g}", "--prevalence", "0.03"]

    page.fill("#prevalence", "150")
    assert page.inner_text("#purity") == "–"
    page.click("#reset")
    assert readouts(page)[:2] == saved[:2]


def test_no_leak_seen_is_not_shown_as_perfect_purity(opened):
    page = opened("fit")
    page.fill("#cutoff", str(page.evaluate("JSON.parse(tradeoff.textContent).leaks.indexOf(0)")))
    _, leak, purity = readouts(page)
    assert leak == "none seen" and purity.startswith("over ") and purity != "over 100%"
    assert page.is_visible("#floor")


def test_figures_and_tables_can_be_saved(opened):
    page = opened("predict")

    def saved(selector):
        with page.expect_download() as download:
            page.click(selector)
        return download.value.path().read_bytes()

    assert "<i>" in "".join(etree.fromstring(saved("#figure-reasons [data-save=svg]")).itertext())
    picture = imread(io.BytesIO(saved("#figure-probabilities [data-save=png]")))
    assert picture.shape[1] == 2700 and np.ptp(picture[..., :3]) > 0.5
    assert len(saved("#table-calls .save").splitlines()) == 17
