from datetime import timedelta

from sqlalchemy import update

from review_queue.db.columns import now
from review_queue.db.models import Arrival
from review_queue.live.status import live_status
from tests.review_queue.posting import Hand, set_up, text


def posted_ago(queue, **seconds):
    with queue.database.write() as session:
        for key, age in seconds.items():
            moment = now() - timedelta(seconds=age)
            session.execute(update(Arrival).where(Arrival.key == key).values(received_at=moment))


def test_a_lead_is_told_when_no_worker_takes_a_task(site, platform):
    assert (platform.live()["worker_alive"], platform.live()["problems"]) == (False, [])
    platform.post(text("a"), text("b"))
    hand = Hand(platform.queue)
    live = platform.live()
    assert (live["worker_alive"], live["unscored"], live["problems"]) == (True, 2, [])

    posted_ago(platform.queue, a=600)
    assert "the oldest has waited 10 min" in platform.live()["problems"][0]
    hand.beat(tasks=["other"])
    assert "No worker is running for the task 'tone'" in platform.live()["problems"][0]
    hand.die()
    live = platform.live()
    assert (live["worker_alive"], [x["alive"] for x in live["workers"]]) == (False, [False])
    assert "No worker is running" in site.lead().get("/dashboard").text


def test_one_tasks_figures_leave_out_the_others(platform):
    other = set_up(platform.queue, "other")
    platform.post(text("a"), text("b"), text("c", task="other"))
    Hand(platform.queue).beat(problems=[["tone", "Its model is down."]])
    assert platform.live()["problems"] == ["Its model is down."]
    with platform.queue.database.read() as session:
        live = live_status(session, other)
    assert (live["unscored"], live["problems"]) == (1, [])


def test_the_time_to_a_verdict_runs_from_the_post(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    platform.post(*map(text, "abcd"))
    posted_ago(queue, a=100, b=200, c=300, d=5000)
    hand.score()
    platform.appeal("d")
    platform.post(text("e"), text("f"))
    posted_ago(queue, e=1000)
    hand.score("review")
    queue.decide("mia", "e", "rude")
    times = platform.live()["time_to_verdict"]
    assert (times["texts"], times["waiting"]) == (5, 1)
    rounded = {
        who: [
            times[who]["count"],
            *(times[who][x] // 100 for x in ("median_seconds", "p95_seconds")),
        ]
        for who in ("model", "person")
    }
    assert rounded == {"model": [3, 2, 3], "person": [1, 10, 10]}
