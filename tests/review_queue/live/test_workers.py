from datetime import timedelta

from review_queue.db.models import Duty, Worker
from review_queue.live.workers import RegisteredWorker
from review_queue.webhooks import sending
from tests.review_queue.posting import Hand, text
from tests.review_queue.receiver import Receiver, eventually
from tests.review_queue.support import line

LEASE = timedelta(minutes=1)


def test_a_duty_has_one_living_holder(platform):
    database = platform.queue.database
    with (
        RegisteredWorker(database, None, LEASE) as first,
        RegisteredWorker(database, None, LEASE) as second,
    ):
        assert [x.acquire_lock("sweep") for x in (first, second, first)] == [True, False, True]
        first.release_lock("sweep")
        assert second.acquire_lock("sweep")
        Hand(platform.queue, "killed").die()
        with database.write() as session:
            session.add(Duty(name="mop", worker_id="killed"))
        assert [x.acquire_lock("mop") for x in (first, second)] == [True, False]
    assert (platform.queue.count(Duty), platform.queue.count(Worker)) == (0, 1)


def test_a_hanging_receiver_holds_up_no_decision_no_text_and_no_other_receiver(
    site, platform, monkeypatch
):
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 1.5)
    queue = platform.queue
    with Receiver() as slow, Receiver() as quick:
        for receiver in (slow, quick):
            receiver.secret = queue.run("webhook", "add", receiver.url).stdout.strip()
        slow.answer = lambda entry: "hang"
        queue.add(line("a"), line("b"))
        queue.decide("mia", "a", "rude")
        assert "no worker is running" in platform.live()["problems"][0]
        with (
            RegisteredWorker(queue.database, None, LEASE),
            RegisteredWorker(queue.database, None, LEASE),
        ):
            eventually(lambda: slow.attempts)
            queue.decide("mia", "b", "spam")
            platform.post(text("c"))
            Hand(queue).score()
            expected = {"a": ["rude"], "b": ["spam"], "c": ["calm"]}
            eventually(lambda: quick.finals() == expected)
            assert slow.finals() == {}

            eventually(lambda: platform.live()["failing_webhooks"] == 1)
            page = site.lead().get("/dashboard").text
            assert "did not answer within 1.5 seconds" in page and "secret-path" not in page
            slow.answer = lambda entry: 200
            eventually(lambda: slow.finals() == expected)
            eventually(lambda: platform.live()["problems"] == [])
        assert len(quick.attempts) == 3, "only one of the two workers sent them"
