import contextlib

import pytest

from tests.support.browser import Tab, chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an asyncio loop running, so it must not outlast the module."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_tab(browser):
    """Opens a hub's page by a new link."""
    with contextlib.ExitStack() as tabs:
        yield lambda box, **options: tabs.enter_context(
            Tab(browser, box.call("page_link")["url"], **options)
        )
