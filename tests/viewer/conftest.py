"""Debian's Chromium and Firefox. Every page fails its test on a script error."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    with sync_playwright() as driver:
        if request.param == "chromium":
            yield driver.chromium.launch(executable_path=program)
        else:  # a stock Firefox is driven through WebDriver BiDi
            yield driver.firefox.launch(executable_path=program, channel="moz-firefox")


@pytest.fixture
def visit(browser):
    """Opens an address in a new window, and checks that the page asks for nothing outside it."""
    contexts, faults = [], []

    def open_page(address, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1100, "height": 900}} | options)
        )
        page, own = contexts[-1].new_page(), (address, "data:")
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda ask: ask.url.startswith(own) or faults.append(ask.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def chromium_only(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot emulate this in a stock Firefox")
