import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from review_queue.db.models import Arrival
from review_queue.live import receiving
from tests.review_queue.posting import text
from tests.review_queue.receiver import eventually


def test_posts_that_arrive_together_share_a_transaction_but_no_refusal(site, platform, monkeypatch):
    receive, sizes = receiving.receive, []
    waiting = site.app.config["DISPATCHER"]._store._jobs

    def slow_at_first(session, texts):
        sizes.append(len(texts))
        while len(sizes) == 1 and len(waiting) < 4:
            time.sleep(0.005)
        receive(session, texts)

    monkeypatch.setattr(receiving, "receive", slow_at_first)
    posts = [[text("b")], [text("c"), text("d", task="tones")], [text("e")]]
    with ThreadPoolExecutor(4) as pool:
        pool.submit(platform.post, text("a"))
        eventually(lambda: sizes)
        answers = list(pool.map(lambda post: platform.post(*post), posts))
    assert sizes[:2] == [1, 4]
    assert [(x.status_code, x.json.get("line")) for x in answers] == [
        (200, None),
        (404, 2),
        (200, None),
    ]
    assert sorted(platform.queue.all(select(Arrival.key))) == ["a", "b", "e"]
