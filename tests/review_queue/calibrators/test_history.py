import pytest
from sqlalchemy import select

from review_queue.calibrators import learning_runs, requests
from review_queue.calibrators.requests import Request
from review_queue.contract.limits import TaskLimits
from review_queue.db.models import Learning
from tests.review_queue.support import line


@pytest.fixture
def task_id(queue):
    queue.add(line())
    return queue.item("a").task_id


def test_merged_labels_keep_the_stricter_limit_and_end_the_calibrators(queue, task_id):
    with queue.database.write() as session:
        requests.take(
            session, task_id, Request(limits=TaskLimits(max_miss={"rude": 0.3, "spam": 0.2}))
        )
        learning_runs.put_in_force(session, task_id, "x", {}, 9, [])
    assert queue.run("labels", "merge", "spam", "rude", "--yes").exit_code == 0
    (learning,) = queue.all(select(Learning))
    assert (learning.limits["max_miss"], learning.calibrator) == ({"rude": 0.2}, None)
    assert "no longer has" in queue.run("calibrators", "use", "x").output
