from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from review_queue.db.models import Item, Task
from review_queue.live import appeals
from review_queue.verdicts import copies
from tests.review_queue.support import accepted, line

SAME = {"text": "Cheap watches here"}


def finals(queue):
    return {x.key: x.final for x in queue.all(select(Item).order_by(Item.id))}


def appeal(queue, key):
    with queue.database.write() as session:
        appeals.appeal(session, "tone", key, "It is my shop")


def test_copies_take_the_verdict_whether_they_came_before_or_after_it(queue):
    queue.add(line("a", **SAME), accepted("early", **SAME), line("open", **SAME), line("other"))
    queue.decide("mia", "a", "spam")
    receipt = queue.add(*(accepted(f"late{n}", **SAME) for n in range(30)))
    assert "30 decided like the same text before" in str(receipt)
    assert [key for key, final in finals(queue).items() if final != ["spam"]] == ["other"]
    assert {(*final, who) for _, final, who in queue.feed()} == {("spam", "person")}
    assert (len(queue.feed()), queue.item("late7").copy_of, queue.item("a").copy_of) == (
        33,
        1,
        None,
    )

    queue.undo("mia")
    assert {key: x for key, x in finals(queue).items() if x} == {"early": ["calm"]}
    queue.decide("mia", "a", "rude")
    queue.rule("open", "spam")
    assert (queue.item("open").copy_of, queue.item("late0").final) == (None, ["rude"])
    queue.undo_ruling()
    assert (queue.item("open").copy_of, queue.item("open").final) == (1, ["rude"])


def test_copies_wait_for_an_appeal_and_take_its_result(queue):
    queue.user("omar")
    queue.add(line("a", **SAME), accepted("early", **SAME))
    queue.decide("mia", "a", "spam")
    appeal(queue, "a")
    queue.add_live(accepted("meanwhile", **SAME))
    assert set(finals(queue).values()) == {None}
    assert (queue.claim("mia"), queue.claim("omar")) == (None, "a")
    queue.decide("omar", "a", "rude")
    assert list(finals(queue).values()) == [["rude"]] * 3

    appeal(queue, "early")
    assert (queue.claim("omar"), queue.claim("mia")) == (None, "early")
    queue.decide("mia", "early", "calm")
    assert finals(queue) == {"a": ["rude"], "early": ["calm"], "meanwhile": ["rude"]}


def test_a_verdict_outlasts_an_edit_or_a_purge_of_the_copy_that_was_read(queue):
    queue.add(line("a", **SAME), line("b", **SAME))
    queue.decide("mia", "a", "spam")
    queue.add_live(line("a", text="Sorry"))
    queue.decide("mia", "a", "calm")
    queue.run("purge", "--id", "a", "--yes")
    queue.add(accepted("c", **SAME))
    assert finals(queue) == {"a": ["calm"], "b": ["spam"], "c": ["spam"]}
    with queue.database.read() as session:
        task = session.get_one(Task, 1)
        assert [copies.verdict_of(session, task, x) for x in (SAME["text"], "Sorry")] == [
            ["spam"],
            None,
        ]


def test_another_context_other_labels_or_another_task_make_another_text(sqlite_queue):
    def reply(key, parent, **fields):
        context = {"fields": {"parent": parent, "sent": key}, "show_columns": ["parent"]}
        return line(key, text="Me too", **context | fields)

    def batch(n):
        return [
            *(reply(f"same{n}", "I hate them"), reply(f"parent{n}", "I love it")),
            reply(f"labels{n}", "I hate them", labels=["calm", "odd"]),
            reply(f"task{n}", "I hate them", task="other"),
        ]

    queue = sqlite_queue
    queue.add(reply("a", "I hate them"), *batch(1))
    queue.decide("mia", "a", "rude")
    queue.add(*batch(2))
    assert [key for key, final in finals(queue).items() if final] == ["a", "same1", "same2"]
    queue.undo("mia")
    queue.run("task", "set", "tone", "--show-columns", "parent,sent")
    queue.decide("mia", "a", "rude")
    assert [key for key, final in finals(queue).items() if final] == ["a"]


def test_with_two_decisions_for_each_item_a_flood_takes_two(sqlite_queue):
    queue = sqlite_queue
    queue.add(*(line(key, **SAME) for key in "abc"))
    queue.need(2)
    queue.decide("mia", "a", "spam")
    assert (queue.claim("mia"), queue.claim("omar")) == (None, "a")
    queue.decide("omar", "a", "spam")
    assert list(finals(queue).values()) == [["spam"]] * 3


def test_no_copy_is_missed_when_decisions_undos_and_arrivals_race(postgresql_queue):
    queue, texts = postgresql_queue, [f"Advert {n}" for n in range(6)]
    queue.add(*(line(f"{who} {text}", text=text) for text in texts[:3] for who in ("mia", "omar")))
    queue.add(*(line(f"mia {text}", text=text) for text in texts[3:]))
    queue.user("mia"), queue.user("omar")

    def decide(name, some):
        for text in some:
            queue.decide(name, f"{name} {text}", "rude")
            queue.undo(name)
            queue.decide(name, f"{name} {text}", "spam")

    def arrive():
        for n, text in enumerate(texts * 3):
            queue.add_live(accepted(str(n), text=text))

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(decide, "mia", texts), pool.submit(decide, "omar", texts[:3])]
        for job in (*jobs, pool.submit(arrive)):
            job.result()
    assert list(finals(queue).values()) == [["spam"]] * 27
    assert {key: final for key, final, _ in queue.feed()} == finals(queue)
