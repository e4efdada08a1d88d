"""Fixtures for the console's tests, which drive headless Chromium."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("chromium is not on the PATH")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser, gateway):
    """Signed in. An error in the browser's console, such as a breach of the policy, fails the test."""
    errors = []
    context = browser.new_context(base_url=gateway.url)
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    page = context.new_page()
    page.goto("/")
    page.get_by_label("Admin key").fill(gateway.key)
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Runs", exact=True).wait_for()
    yield page
    context.close()
    # A refused form is a page with a 4xx status, which the browser also logs.
    assert [error for error in errors if "responded with a status of 4" not in error] == []
