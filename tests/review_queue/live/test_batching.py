from types import SimpleNamespace

from review_queue.live import batching


def test_a_long_wait_is_looked_at_less_often_but_never_seldom(monkeypatch):
    pauses, outcomes = [], iter([*[None] * 20, "done"])
    monkeypatch.setattr(batching, "time", SimpleNamespace(sleep=pauses.append))
    assert batching.Batcher(lambda jobs: [next(outcomes)], pause=1)("job") == "done"
    assert pauses[:21] == sorted(pauses[:21]) and (pauses[0], pauses[20]) == (1, 4)
