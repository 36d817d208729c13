"""What must not be kept is found nowhere: in no file of the queue, in no cache and in no log."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from sqlalchemy import update

from harness_plugin.backends.openai.reply_cache import ReplyCache, cache_path
from review_queue.db.columns import digest, now
from review_queue.db.models import Item, ItemText
from review_queue.retention import expiry
from tests.fake_server import FakeServer
from tests.review_queue.posting import text
from tests.review_queue.receiver import eventually


def traces(*texts):
    needles = [each for words in texts for each in (words.encode(), digest(words))]
    files = [path for path in Path().rglob("*") if path.is_file()]
    return [path for path in files if any(needle in path.read_bytes() for needle in needles)]


def analyze(team, *texts):
    path = f"/v1alpha1/comments:analyze?key={team.queue.token()}"

    def score(words):
        body = {"comment": {"text": words}, "requestedAttributes": {"TOXICITY": {}}}
        answer = team.site.nobody().post(path, json=body | {"doNotStore": True})
        return answer.json["attributeScores"]["TOXICITY"]["summaryScore"]["value"]

    with ThreadPoolExecutor(len(texts)) as pool:
        scores = [pool.submit(score, words) for words in texts]
        eventually(lambda: team.work() or all(each.done() for each in scores))
    return [each.result() for each in scores]


def test_a_text_that_is_not_to_be_stored_is_judged_and_leaves_no_trace(team, caplog):
    caplog.set_level(logging.INFO)
    team.set_up("", "--harmless", "calm")
    team.start_worker()
    texts = ["SECRET thanks", "SECRET no!!!!", "SECRET RAISE"]
    assert [score > 0.8 for score in analyze(team, *texts)] == [False, True, True]
    assert (traces("SECRET", *texts), team.queue.count(Item)) == ([], 0)
    assert "SECRET" not in caplog.text


def test_a_worker_carries_out_retention(team, monkeypatch):
    monkeypatch.setattr(expiry, "_LOOK_SECONDS", 0.02)
    team.set_up()
    team.start_worker()
    team.post(text("old", text="SECRET words"), text("new"))
    with team.queue.database.write() as session:
        session.execute(update(Item).filter_by(key="old").values(created_at=now() - timedelta(31)))
    assert traces("SECRET words")
    team.run("task", "set", "tone", "--keep", "30d")
    eventually(lambda: not traces("SECRET words"))
    assert team.queue.count(ItemText) == 1


def test_a_purge_reaches_a_served_models_replies_and_a_worker_keeps_none(team, monkeypatch):
    def replies():
        return len(ReplyCache(cache_path("on"))._run("SELECT 1 FROM replies WHERE about != x''"))

    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    template = "{instruction}\n{labels}\nParent: {fields.parent}\nText: {text}\nAnswer:"
    label_set = {"name": "tone", "labels": ["yes", "no"], "template": template}
    Path("tone.yaml").write_text(json.dumps(label_set))
    Path("in.csv").write_text("id,text,parent\na,First,Before\nb,Second,Before\n")
    with FakeServer() as server:
        model = ["--model", "calibrated_api"]
        model += ["--model-args", f"base_url={server.url},methods=softmax"]
        team.run("score", "in.csv", "--label-set", "tone.yaml", "--out", "out.jsonl", *model)
        team.start_worker()
        assert (team.post(text("c"))[0]["label"], replies()) == ("yes", 2)
    team.run("purge", "--id", "a", "--yes")
    assert replies() == 1
