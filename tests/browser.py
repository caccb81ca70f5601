"""A real Chromium that notes all that a page complains of, and all that it asks for."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.conftest import program
from tests.processes import PATIENCE_SECONDS

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def find_chromium():
    return program("chromium", "apt install chromium")


@contextmanager
def opened_page(**options):
    chromium = find_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        page = browser.new_page(**options)
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.complaints, page.requested = [], []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda complaint: page.complaints.append(str(complaint)))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
