import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy.exc import OperationalError

from harness_plugin import SecondlookError
from harness_plugin.pipeline.queueing import arrivals
from review_queue.db.models import Arrival
from review_queue.intake import lines
from review_queue.live import claims
from tests.fake_server import FakeServer
from tests.review_queue.posting import Hand, text
from tests.review_queue.receiver import eventually
from tests.toy_model import ToyModel

ROOT = Path(__file__).parents[4]


def test_a_text_that_the_model_fails_on_goes_to_a_person_and_blocks_nothing(team):
    team.set_up()
    team.start_worker()
    before, bad, after = team.post(text("a"), text("b", text="RAISE"), text("c"))
    assert (before["label"], after["label"]) == ("calm", "calm")
    assert (bad["state"], bad["label"], bad["reason"]) == ("open", None, "no answer")
    failure = team.queue.export(everything=True)["b"]["evidence"]["failure"]
    assert failure == "the model failed (IndexError: index out of range in self)"
    assert team.queue.decide("mia", "b", "rude") and team.platform.item("b")["final"] == ["rude"]
    eventually(lambda: team.platform.live()["problems"] == [])


def test_a_model_that_only_a_restart_mends_ends_the_worker(team):
    team.set_up()
    team.start_worker()
    with pytest.raises(SecondlookError, match="Start the worker again"):
        team.post(text(text="DAMAGE"))
    assert team.platform.item("a")["state"] == "unscored"


def test_a_model_server_that_is_down_loses_nothing_and_is_visible(team, monkeypatch):
    Path("tone.yaml").write_text("name: tone\nlabels: ['yes', 'no']\n")
    monkeypatch.setenv("SECONDLOOK_API_KEY", "sk-only-in-the-environment")
    with FakeServer(fault_probes=True) as server:
        arguments = f"base_url={server.url},cache=off,methods=softmax,max_retries=0"
        team.set_up(arguments, model="calibrated_api")
        team.start_worker()
        assert team.post(text("a"))[0]["label"] == "yes"

        server.fault = lambda prompt, earlier: "cut"
        for key in "bcdef":  # more often than a text may fail
            assert team.post(text(key))[0]["state"] == "unscored"
        problem = eventually(lambda: team.platform.live()["problems"])[0]
        assert "cannot be scored just now" in problem and server.url in problem
        assert "cannot be scored just now" in team.site.lead().get("/dashboard").text

        server.fault = lambda prompt, earlier: None
        team.work()
        assert [team.platform.item(key)["label"] for key in "bcdef"] == ["yes"] * 5
        eventually(lambda: team.platform.live()["problems"] == [])
        assert set(server.keys) == {"Bearer sk-only-in-the-environment"}


def test_tasks_share_a_model_and_one_that_is_down_holds_up_no_other(team):
    Path("down").touch()
    team.set_up("down_if=down")
    team.run("setup", "--labels", "ham,spam", "--model", "toy")
    team.run("setup", "--labels", "on,off", "--model", "toy")
    team.start_worker()
    items = team.post(text("a"), text("b", task="ham-spam"), text("c", task="on-off"))
    assert [item["label"] for item in items] == [None, "ham", "on"]
    assert ToyModel.loads.count({}) == 1


def test_a_worker_takes_only_its_tasks_and_follows_a_new_setup(team):
    team.set_up()
    team.run("setup", "--labels", "ham,spam", "--model", "toy")
    team.start_worker(["tone"])
    items = team.post(text("a"), text("b", task="ham-spam"))
    assert [item["state"] for item in items] == ["open", "unscored"]
    team.set_up("name=newer")
    team.post(text("c"))
    models = [x["source"]["model"] for x in team.queue.export(everything=True).values()]
    assert models == ["toy", "newer"]
    assert "There is no task 'tones'" in team.run("work", "--task", "tones", status=1)


def test_an_old_experiments_model_is_not_loaded_and_a_worker_has_its_own_arguments(team):
    team.run("setup", "--labels", "ham,spam", "--model", "toy", "--model-args", "name=old")
    team.set_up("name=new,down_if=.")
    team.start_worker(down_if="nowhere")
    assert team.post(text())[0]["label"] == "calm"
    assert ToyModel.loads == [{"name": "new", "down_if": "nowhere"}]


def test_a_scored_batch_outlasts_a_database_that_is_down(team, monkeypatch):
    finish, outages = claims.finish, [OperationalError("", None, OSError("gone"))] * 5

    def failing_at_first(*arguments):
        stored = finish(*arguments)
        if outages:
            raise outages.pop()
        return stored

    monkeypatch.setattr(claims, "finish", failing_at_first)
    monkeypatch.setattr(arrivals, "_RETRY_SECONDS", 0)
    team.set_up()
    team.start_worker()
    assert team.post(text())[0]["label"] == "calm"
    assert not outages


def test_a_text_that_kills_the_worker_goes_to_a_person(team):
    team.set_up()
    team.platform.post(text("b", text="KILL"))
    for attempt in range(claims.MOST_ATTEMPTS - 1):  # quicker than as many real processes
        hand = Hand(team.queue, f"killed {attempt}")
        hand.claim()
        hand.die()
    team.platform.post(text("a", priority=1), text("c"))
    command = [sys.executable, "-m", "tests.toy_model", "work", "--lease", "1"]
    worker = subprocess.run([*command, "--db", team.queue.url], cwd=ROOT, timeout=120)
    assert worker.returncode == -signal.SIGKILL

    team.start_worker()
    eventually(lambda: team.work() or not team.queue.count(Arrival))
    records = team.queue.export(everything=True)
    assert [records[key]["label"] for key in "abc"] == ["calm", "", "calm"]
    assert "the worker stopped" in records["b"]["evidence"]["failure"]


def test_a_text_that_cannot_be_stored_is_set_aside_and_the_task_goes_on(team, monkeypatch):
    team.set_up()
    team.start_worker()
    with monkeypatch.context() as patch:
        patch.setitem(lines._LENGTHS, "text", 10)
        items = team.post(text("a"), text("b", text="Far too long to store"), text("c"))
        assert [item["state"] for item in items] == ["open", "unscored", "open"]
        assert team.post(text("d"))[0]["state"] == "open"
    live = team.platform.live()
    assert (live["unscored"], live["tasks"][0]["set_aside"]) == (0, 1)
    assert "id 'b': storing it failed (\"text\" has 21 characters" in live["problems"][0]
    team.run("setup", "--task", "tone")
    team.work()
    assert team.platform.item("b")["label"] == "calm"


def test_a_label_set_that_the_queue_could_not_store_is_refused(team):
    labels = ",".join(f"label{n}" for n in range(1_001))
    said = team.run("setup", "--labels", labels, "--task", "many", "--model", "toy", status=1)
    assert "1,001 entries" in said and "No task is set up" in team.run("setup")
