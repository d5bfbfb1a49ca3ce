import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    names = ["chromium", "google-chrome", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"The browser tests need one of {names} on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Open a URL with outside requests blocked; return the page and its faults."""
    contexts = []

    def is_outside(url):
        return urlsplit(url).hostname not in (None, "127.0.0.1")

    def open_page(url, **options):
        faults = []

        def block(route):
            faults.append(f"outside request: {route.request.url}")
            route.abort()

        contexts.append(browser.new_context(**options))
        contexts[-1].route(is_outside, block)
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        page.on(
            "console",
            lambda m: m.type == "error" and faults.append(f"{m.text} {m.location}"),
        )
        page.goto(url)
        return page, faults

    yield open_page
    for context in contexts:
        context.close()
