"""A real `cytorule app` on a folder of its own, and Chromium to use it with."""

import shutil

import pytest
from app_driver import App, User


@pytest.fixture(scope="session")
def app(demo, tmp_path_factory):
    """The app, open on a copy of the demo's folder."""
    folder = shutil.copytree(demo.folder, tmp_path_factory.mktemp("app") / "study")
    with App(folder) as running:
        yield running


@pytest.fixture
def user(browser, app):
    """A tab on the app. The test fails if a page complains, or asks for anything outside the app."""
    with User(browser, app) as tab:
        yield tab
    assert tab.complaints == []
    assert [url for url in tab.requests if not url.startswith((tab.app.origin, "data:"))] == []
