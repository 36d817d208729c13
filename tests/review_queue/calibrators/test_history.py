import pytest
from sqlalchemy import select

from review_queue.calibrators import history, learning_runs
from review_queue.db.models import Learning
from review_queue.errors import QueueError
from tests.review_queue.support import line


@pytest.fixture
def task_id(queue):
    queue.add(line())
    return queue.item("a").task_id


@pytest.mark.parametrize("share", [0, 1, 5, float("nan")])
def test_a_limit_must_be_a_share(sqlite_queue, share):
    with sqlite_queue.database.write() as session, pytest.raises(QueueError, match="0% and 100%"):
        history.set_limits(session, 1, max_error=None, max_miss={"rude": share})


def test_merged_labels_keep_the_stricter_limit_and_end_the_calibrators(queue, task_id):
    new = learning_runs.NewCalibrator(digest="x", content={}, labels=9, accepted_share=1, limits={})
    with queue.database.write() as session:
        history.set_limits(session, task_id, max_error=0.1, max_miss={"rude": 0.3, "spam": 0.2})
        learning_runs.put_in_force(session, history.locked(session, task_id), new)
    assert queue.run("labels", "merge", "spam", "rude", "--yes").exit_code == 0
    (learning,) = queue.all(select(Learning))
    assert (learning.limits["max_miss"], learning.calibrator) == ({"rude": 0.2}, None)
    assert "no longer has" in queue.run("calibrators", "use", "x").output
