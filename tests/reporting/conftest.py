import os
import shutil

import pytest

import smgjax
from tests.commands import small
from tests.reporting.runs import NAME, SETTINGS


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return small.write_log(tmp_path_factory.mktemp("data") / f"{NAME}.csv")


@pytest.fixture(scope="session")
def judged(log, tmp_path_factory):
    """A run with a verdict against a hopeless formula, not to be changed, and its result."""
    out = tmp_path_factory.mktemp("judged")
    return out, smgjax.search(log, out=out, **SETTINGS)


@pytest.fixture
def run(judged, tmp_path):
    return shutil.copytree(judged[0], tmp_path / "run")


@pytest.fixture(scope="module")
def browser():
    """`SMGJAX_CHROMIUM` names the program, where it is not `chromium` on the path."""
    from playwright.sync_api import sync_playwright

    program = shutil.which(os.environ.get("SMGJAX_CHROMIUM", "chromium"))
    if program is None:
        pytest.skip("Chromium was not found on the path or in SMGJAX_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Opens a run's report offline. It may ask for no other file, and raise no error."""
    context, faults = browser.new_context(offline=True), []
    page = context.new_page()
    page.on("request", lambda each: each.is_navigation_request() or faults.append(each.url))
    page.on("console", lambda each: faults.append(each.text))
    page.on("pageerror", faults.append)

    def show(run, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((run / "report.html").as_uri())
        return page

    yield show
    context.close()
    assert faults == []
