import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def show():
    """Open a page, check that it drew every chart with no request and no error, and return it."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def opened(path):
            page, trouble = browser.new_page(), []
            page.on("pageerror", trouble.append)
            page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
            page.goto(path.as_uri())
            assert page.locator(".chart.js-plotly-plot").count() == page.locator(".chart").count() > 0
            assert not trouble and not page.locator("img").count()
            return page

        yield opened
