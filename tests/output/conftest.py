import shutil
from dataclasses import dataclass, field

import pytest


@dataclass
class Tab:
    """A browser tab, with the errors that it logged and the addresses that it asked for."""

    page: object
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # With no Chromium on PATH, Playwright uses its own (`playwright install chromium`).
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def tab(browser):
    tab = Tab(browser.new_page())

    def stay_local(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            route.continue_()
        else:
            route.abort()

    tab.page.route("**/*", stay_local)
    tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.page.on("request", lambda request: tab.requests.append(request.url))
    yield tab
    tab.page.close()
