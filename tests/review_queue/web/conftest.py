import pytest

from tests.review_queue.web.site import Site


@pytest.fixture
def site(queue):
    return Site(queue)


@pytest.fixture
def sqlite_site(sqlite_queue):
    """For what does not depend on the database."""
    return Site(sqlite_queue)
