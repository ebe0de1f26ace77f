import pytest

from tests.web.pages import chromium


@pytest.fixture(scope="module")
def running_chromium():
    """Not for the session: Playwright leaves an event loop running in this thread, beside which no other can start."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running_chromium):
    yield running_chromium
    for context in running_chromium.contexts:
        context.close()
