import pytest

from tests.review_queue.posting import Platform, set_up


@pytest.fixture
def platform(site):
    set_up(site.queue)
    return Platform(site)


@pytest.fixture
def sqlite_platform(sqlite_site):
    set_up(sqlite_site.queue)
    return Platform(sqlite_site)
