from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from review_queue.db.models import Arrival, Item
from review_queue.live import claims
from tests.review_queue.posting import Hand, text


def ids(claimed):
    return [text.id for text in claimed]


def test_workers_share_the_texts_and_none_is_stored_twice(platform):
    platform.post(*(text(str(n)) for n in range(60)))
    hands = [Hand(platform.queue, name) for name in ("w1", "w2", "w3")]

    def work(hand):
        taken = []
        while claimed := hand.claim(7):
            assert hand.finish(claimed) == len(claimed)
            taken += ids(claimed)
        return taken

    with ThreadPoolExecutor(3) as pool:
        taken = [key for share in pool.map(work, hands) for key in share]
    assert sorted(map(int, taken)) == list(range(60))
    assert (platform.queue.count(Item), len(platform.queue.feed())) == (60, 60)


def test_a_dead_workers_texts_go_to_another_one_by_one(platform):
    platform.post(*map(text, "abcd"))
    first, second = Hand(platform.queue, "w1"), Hand(platform.queue, "w2")
    lost = first.claim(2)
    assert second.finish(second.claim(1)) == 1
    first.die()
    taken = []
    while claimed := second.claim():
        taken.append(ids(claimed))
        second.finish(claimed)
    assert taken == [["a"], ["b"], ["d"]]
    assert first.finish(lost) == 0, "it was not dead after all, and comes too late"
    assert len(platform.queue.feed()) == 4


def test_a_living_worker_keeps_its_texts_unless_its_model_hangs(platform, monkeypatch):
    platform.post(text())
    first, second = Hand(platform.queue, "w1"), Hand(platform.queue, "w2")
    first.claim()
    assert second.claim() == []
    monkeypatch.setattr(claims, "LONGEST_HOLD", timedelta(0))
    assert ids(first.claim()) == ids(second.claim()) == ["a"]


def test_a_text_is_given_up_after_three_attempts_but_an_outage_is_none(platform):
    platform.post(text())
    hand = Hand(platform.queue)
    for _ in range(5):
        hand.claim()
        hand.hand_back()
    for _ in range(3):
        assert hand.claim()[0].given_up is None
        hand.hand_back(failure="it ran out of memory")
    assert hand.claim()[0].given_up == "it ran out of memory"
    platform.post(text(text="Shorter"))
    assert hand.claim()[0].given_up is None
    assert platform.queue.count(Arrival) == 1
