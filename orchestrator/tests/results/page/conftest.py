"""Opens report.html from disk in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH; ci/setup-debian-packages installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Returns a function that opens a run folder's page. The page may raise no error, and load nothing but itself."""
    errors = []
    requested_urls = []
    with browser.new_context(offline=True, has_touch=True) as context:

        def open_report(folder, address=""):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: requested_urls.append(request.url))
            page.goto((folder / "report.html").as_uri() + address)
            return page

        yield open_report
    assert not errors
    assert all(url.endswith("/report.html") for url in requested_urls)
