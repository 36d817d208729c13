"""One server for all the tests in a browser. It serves each test's own queue under a sub-path."""

import threading
from contextlib import closing

import pytest
from waitress import create_server

from tests.review_queue.web.browsing import PREFIX, Tab
from tests.review_queue.web.site import Site


class Host:
    def __init__(self):
        self.app = None
        self.server = create_server(
            lambda *x: self.app(*x), listen="127.0.0.1:0", url_prefix=PREFIX
        )
        self.url = f"http://127.0.0.1:{self.server.effective_port}{PREFIX}"


@pytest.fixture(scope="session")
def host():
    running = Host()
    threading.Thread(target=running.server.run, daemon=True).start()
    return running


@pytest.fixture
def open_tab(chromium, host, sqlite_queue):
    """Gives a function that opens a browser, and fails the test if a page misbehaves in it."""
    site = Site(sqlite_queue, public_url=f"http://127.0.0.1{PREFIX}")
    site.app.testing = False
    host.app = site.app
    sqlite_queue.user("lena", "lead")
    tabs = []

    def open_one(**options):
        context = chromium.new_context(**{"viewport": {"width": 1280, "height": 760}} | options)
        context.set_default_timeout(15_000)
        tabs.append(Tab(context.new_page(), host.url, site))
        return tabs[-1]

    yield open_one
    for tab in tabs:
        with closing(tab.page.context):
            assert tab.faults == []


@pytest.fixture
def tab(open_tab):
    return open_tab()
