"""benchmarks/queue_crowd.py runs the same at 20,000 decisions."""

import pytest

from tests.review_queue.crowd import Crowd


@pytest.mark.parametrize(
    ("database", "servers"), [("sqlite", 1), ("postgresql", 1), ("postgresql", 2)]
)
def test_twenty_clients_lose_and_double_nothing_though_the_server_is_killed(
    request, database, servers
):
    crowd = Crowd(request.getfixturevalue(f"{database}_queue"), clients=20, decisions=300)
    crowd.work(servers=servers, kills=2)
    crowd.check()
