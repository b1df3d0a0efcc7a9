"""What a user of the app waits for, timed in Chromium: a large plot, a moved gate and a long folder."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import Row
from playwright.sync_api import expect, sync_playwright

from cytorule import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from app_driver import App, User

EVENTS, FILES, REPEATS = 2_000_000, 1_000, 3


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def waits(user: User) -> Iterator[Row]:
    page = user.page

    def plot(name: str) -> None:
        page.goto(f"{user.app.origin}/gates?file={name}", wait_until="commit")
        page.locator(".plot image").wait_for()

    def listing() -> None:
        page.goto(user.app.origin, wait_until="commit")
        page.get_by_role("cell", name="many/0.fcs").wait_for()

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

    seconds = float(np.median([timed(listing) for _ in range(REPEATS)]))
    yield Row(f"App: list a folder of {FILES:,} FCS files", seconds, target="3 s", met=seconds <= 3)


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
        with App(folder) as app, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            with User(browser, app) as user:
                yield from waits(user)
