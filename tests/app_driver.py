"""Start the app as a user would, and work its pages."""

import json
import shlex
import subprocess
import sys
from urllib.parse import urlsplit

WAIT = 240_000  # milliseconds; a first run may have to compile


class App:
    def __init__(self, folder, *options):
        self.folder = folder
        program = [sys.executable, "-c", "from cytorule.cli.main import main; main()"]
        words = ["app", str(folder), "--no-browser", *options]
        self.process = subprocess.Popen([*program, *words], stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()
        self.origin, self.key = self.address.split("/?key=")
        self.port = urlsplit(self.address).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=30)


class User:
    """One tab at the size of a laptop's screen."""

    def __init__(self, browser, app):
        self.app, self.complaints, self.requests = app, [], []
        self.context = browser.new_context(viewport={"width": 1366, "height": 768})
        self.page = self.context.new_page()
        self.page.set_default_timeout(60_000)
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", lambda line: line.type == "error" and self.complaints.append(line.text))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(app.address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()

    def open(self, path):
        self.page.goto(self.app.origin + path)
        self.settle()

    def settle(self):
        self.page.wait_for_function("window.did_handshake")

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).last.click()

    def follow(self, name):
        with self.page.expect_navigation():
            self.press(name, "link")
        self.settle()

    def field(self, label):
        return self.page.locator(".q-field").filter(has=self.page.get_by_text(label, exact=True))

    def type(self, label, text):
        self.field(label).locator("input").fill(text)

    def choose(self, label, *names):
        """Pick from a list, narrowing it by typing where it can be narrowed."""
        for name in names:
            box = self.field(label).locator("input")
            self.field(label).locator(".q-field__native").click()
            if box.is_editable():
                box.fill(name)
            self.page.get_by_role("option", name=name).first.click()
            self.page.keyboard.press("Escape")

    def start(self):
        with self.page.expect_navigation():
            self.press("Start")

    def result(self):
        """Wait for the run to end, and return its headline."""
        self.page.locator(".headline, .problem:not(:empty), .q-field--error").first.wait_for(timeout=WAIT)
        self.settle()
        assert self.page.locator(".headline").count(), self.page.locator("main").inner_text()
        return self.page.locator(".headline").inner_text()

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name, "link")
        return started.value.path().read_bytes()

    def command(self):
        """Return the words of the command that the page says repeats the run."""
        return shlex.split(self.page.locator(".command").text_content())[1:]

    def record(self):
        name = urlsplit(self.page.url).path.removeprefix("/run/")
        return json.loads((self.app.folder / "cytorule-runs" / name / "run.json").read_text(encoding="utf-8"))

    def on_plot(self, across, up):
        """Return the place on the screen of a point on the plot."""
        frame = self.page.locator(".plot .frame").bounding_box()
        return frame["x"] + across * frame["width"], frame["y"] + (1 - up) * frame["height"]

    def drag(self, start, end):
        self.page.mouse.move(*self.on_plot(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_plot(*end), steps=3)
        self.page.mouse.up()

    def counts(self):
        rows = [row.split("\n") for row in self.page.locator(".population").all_inner_texts()]
        return {name: int(count.replace(",", "")) for name, count, *_ in rows}
