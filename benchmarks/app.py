"""What a user of the app waits for, timed in Chromium: its start, a large plot, a long folder and a run."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import Row
from playwright.sync_api import expect, sync_playwright

from cytorule import cells, simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from app_driver import App, User

EVENTS, FILES, REPEATS = 2_000_000, 1_000, 3


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def wait_until(user: User, condition: str, argument: str) -> None:
    """Playwright's locators look only a few times a second, which is too coarse a clock."""
    user.page.wait_for_function(condition, arg=argument, polling=10)


def appear(user: User, selector: str) -> None:
    wait_until(user, "selector => document.querySelector(selector) !== null", selector)


def plots(user: User) -> Iterator[Row]:
    page = user.page

    def plot(name: str) -> None:
        page.goto(f"{user.app.origin}/gates?file={name}", wait_until="commit")
        appear(user, ".plot image")

    plot("many/0.fcs")  # a first plot compiles the scales
    # Each file is new to the app, so none of its events are in memory yet.
    seconds = float(np.median([timed(lambda n=n: plot(f"large{n}.fcs")) for n in range(REPEATS)]))
    yield Row(f"App: open a plot of {EVENTS:,} events", seconds, target="1 s", met=seconds <= 1)

    user.settle()
    user.press("Polygon")
    page.locator(".plot.drawing").wait_for()
    for corner in [(0.05, 0.05), (0.6, 0.05), (0.8, 0.4), (0.7, 0.8), (0.3, 0.7), (0.05, 0.4), (0.05, 0.05)]:
        page.mouse.click(*user.on_plot(*corner))
    page.locator(".plot .handle").first.wait_for()
    count, times = page.locator(".population .count").nth(1), []
    for _ in range(REPEATS):
        before = count.inner_text()
        page.mouse.move(*user.on_plot(0.4, 0.4))
        page.mouse.down()
        page.mouse.move(*user.on_plot(0.42, 0.41))
        changed = "before => document.querySelectorAll('.population .count')[1].innerText !== before"
        times.append(timed(lambda b=before, c=changed: (page.mouse.up(), page.wait_for_function(c, arg=b))))
        expect(count).not_to_have_text(before)
    seconds = float(np.median(times))
    yield Row(
        f"App: counts follow a moved polygon, {EVENTS:,} events", seconds, target="0.3 s", met=seconds <= 0.3
    )


def opening(user: User, work: str, address: str, text: str, target: float = 1) -> Row:
    """Time a page from its address to the sight of some text on it."""

    def show() -> None:
        user.page.goto(user.app.origin + address, wait_until="commit")
        wait_until(user, "text => document.body?.innerText.includes(text)", text)

    seconds = float(np.median([timed(show) for _ in range(REPEATS)]))
    return Row(f"App: {work}", seconds, target=f"{target} s", met=seconds <= target)


def pages(user: User) -> Iterator[Row]:
    yield opening(user, f"list a folder of {FILES:,} FCS files", "/", "many/0.fcs", target=3)
    yield opening(user, f"open a form among {FILES:,} files", "/form/cells-fit", "Cells to keep")
    yield opening(user, f"draft a sample sheet of {FILES:,} files", "/sheet?name=many", "has no label")


def run(user: User) -> Iterator[Row]:
    """Time a short run, which shows the most of what the app adds to a command."""

    def waits() -> tuple[float, float]:
        user.open("/form/cells-apply?model=rule/model.json&files=many/0.fcs")
        start = time.perf_counter()
        user.press("Start")
        appear(user, ".q-linear-progress, .headline")
        progress = time.perf_counter() - start
        appear(user, ".headline")
        return progress, time.perf_counter() - start

    tubes = {name: user.app.folder / f"many/{number}.fcs" for number, name in enumerate(("kept", "other"))}
    cells.fit(classes=tubes, keep="kept").write(user.app.folder / "rule", report=False)
    progress, result = np.median([waits() for _ in range(REPEATS)], axis=0)
    yield Row("App: from Start to the bar of progress", progress)
    yield Row("App: from Start to the result of `cells apply`", result)


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "many").mkdir()
        for number in range(FILES):
            simulate.write_tube(
                folder / f"many/{number}.fcs", simulate.SORTING_PANEL, simulate.MARROW, 500, rng
            )
        simulate.write_tube(folder / "large0.fcs", simulate.SORTING_PANEL, simulate.MARROW, EVENTS, rng)
        for number in range(1, REPEATS):
            shutil.copy(folder / "large0.fcs", folder / f"large{number}.fcs")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            start = time.perf_counter()
            with App(folder) as app:
                yield Row("App: start the server", time.perf_counter() - start)
                with User(browser, app) as user:
                    for waits in (plots, pages, run):
                        yield from waits(user)
