import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness_plugin import SecondlookError
from harness_plugin.backends.openai import reply_cache
from harness_plugin.backends.openai.replies import Reply
from harness_plugin.backends.openai.reply_cache import ReplyCache
from tests.fake_server import ANIMALS


@pytest.mark.parametrize("rejects", [[], ["n", "seed"]])
def test_a_rerun_asks_nothing_and_gives_the_same_evidence(serve, load, ask, rejects):
    fake = serve(rejects=rejects)
    runs = []
    for _ in range(2):
        fake.bodies = []
        model = load(fake, methods="softmax+calidist+verbalized+fsd", samples=30)
        runs.append([evidence.model_dump_json() for evidence in ask(model, "a", "b")])
    assert runs[0] == runs[1]
    assert not fake.asked
    assert len(set(ask(model, "a")[0].samples)) > 1


def test_another_method_pays_only_for_its_own_requests(serve, load, ask):
    fake = serve()
    ask(load(fake, methods="softmax"), "text")
    ask(load(fake, methods="softmax+calidist"), "text")
    assert len(fake.asked) == 1 + 3


def test_replies_never_serve_another_model_or_other_settings(serve, load, ask):
    fake = serve()
    ask(load(fake, methods="softmax", model="alias"), "text")
    ask(load(fake, methods="softmax", model="alias", system="Be brief."), "text")
    fake.names = ["newer-toy"]
    ask(load(fake, methods="softmax", model="alias"), "text")
    assert len(fake.asked) == 3


def test_other_weights_behind_the_same_name_are_noticed(serve, load, ask, monkeypatch):
    fake = serve()
    requests = []
    for cat in (0.5, 0.48, 0.05, 0.5):
        monkeypatch.setitem(ANIMALS, "", {"Cat": cat, "Dog": 0.9 - cat})
        ask(load(fake, methods="softmax"), "text")
        requests.append(len(fake.asked))
    assert requests == [1, 1, 2, 2]


def test_the_cache_holds_no_text_and_can_be_off(serve, load, ask, tmp_path):
    ask(load(serve(), cache="off"), "private words")
    assert not list(tmp_path.rglob("replies*"))
    ask(load(serve(), cache=tmp_path / "mine" / "replies.db"), "private words")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "mine").iterdir())
    assert b"maybe" in stored and b"private" not in stored


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("notes " * 100)
    with closing(sqlite3.connect(tmp_path / "queue.db")) as other:
        other.execute("CREATE TABLE items (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (*before, tmp_path, tmp_path / "notes.txt" / "below.db"):
        with pytest.raises(SecondlookError, match="cache=off"):
            ReplyCache(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_several_connections_start_and_write_together(tmp_path):
    reply = Reply(model="toy", choices=[], prompt_tokens=1, output_tokens=1)
    keys = [bytes([number]) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: ReplyCache(tmp_path / "new.db").put(key, reply), keys))
    assert [ReplyCache(tmp_path / "new.db").get(key) for key in keys] == [reply] * 8


def test_an_older_file_keeps_its_replies_until_they_are_trimmed_or_forgotten(tmp_path, monkeypatch):
    reply = Reply(model="toy", choices=[], prompt_tokens=1, output_tokens=1)
    with closing(sqlite3.connect(tmp_path / "old.db", isolation_level=None)) as old:
        old.execute("CREATE TABLE replies (key BLOB PRIMARY KEY, reply TEXT NOT NULL)")
        old.execute(f"PRAGMA application_id = {0x534C5243}")
        rows = [(bytes([number]), reply.model_dump_json()) for number in range(5)]
        old.executemany("INSERT INTO replies VALUES (?, ?)", rows)
    cache = ReplyCache(tmp_path / "old.db")
    for number, about in enumerate((None, "oldest", "kept", "purged")):
        assert cache.get(bytes([number]), about) == reply
    monkeypatch.setattr(reply_cache, "MOST_REPLIES", 3)
    ReplyCache(tmp_path / "old.db").forget(["purged"], and_unnamed=True)
    assert [number for number in range(5) if cache.get(bytes([number]))] == [0, 2]
