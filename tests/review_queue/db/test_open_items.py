from sqlalchemy import event

from review_queue.db import open_items
from review_queue.db.models import OpenCount
from tests.review_queue import samples
from tests.review_queue.support import accepted, line


def test_the_count_follows_every_kind_of_change(queue, monkeypatch):
    monkeypatch.setattr(open_items, "_MOST_ROWS", 1)
    for change in (
        lambda: samples.fill(queue),
        lambda: queue.add(*map(line, "abcd"), accepted("e")),
        lambda: queue.add(accepted("a"), line("e")),
        lambda: queue.reopen("c3"),
        lambda: queue.import_labels(("b", None, "rude")),
        lambda: queue.add_live(line("b", text="Edited")),
        lambda: queue.run("purge", "--id", "c", "--yes"),
    ):
        change()
        assert open_items.count_open_items(queue.database) == queue.stats()["open"]
        assert queue.count(OpenCount) == 1


def test_a_post_does_the_same_work_however_many_items_are_open(sqlite_queue):
    steps = []

    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 10)

    def work_of(key):
        event.listen(sqlite_queue.database.engine, "checkout", count_steps)
        steps.clear()
        sqlite_queue.add(line(key))
        event.remove(sqlite_queue.database.engine, "checkout", count_steps)
        sqlite_queue.database.close()
        return len(steps)

    sqlite_queue.add(line("first"))
    few = work_of("a")
    sqlite_queue.add(*(line(str(n)) for n in range(900)))
    assert work_of("b") < 1.5 * few
