"""The whole loop, through the real programs and a real browser."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from review_queue.db.engine import open_database
from tests.review_queue.serving import SECONDLOOK, Server
from tests.review_queue.support import PASSWORD, Queue
from tests.review_queue.web.browsing import fill_in, log_in, turn

TEXTS = 80
TASK = """
task: tone
class: !function harness_plugin.harness.task.LabelSetTask
label_set: ../labels.yaml
dataset_path: json
dataset_kwargs: {data_files: {test: texts.jsonl}, cache_dir: cache}
"""


def call(*command):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def read(name):
    return {x["id"]: x for x in map(json.loads, Path(name).read_text().splitlines())}


def run_lm_eval(model):
    Path("tasks").mkdir()
    Path("tasks/tone.yaml").write_text(TASK)
    Path("labels.yaml").write_text("name: tone\nlabels: [calm, rude, spam]\nguidelines: Be fair.\n")
    # Nobody below chooses "spam", so it shows wherever the data set's gold leaks.
    rows = [
        {"id": str(n), "text": f"{'hello' if n % 2 else 'go away'} number {n}", "gold": ["spam"]}
        for n in range(TEXTS)
    ]
    Path("texts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = f"pretrained={model},predictions=run.jsonl,review_rate=0.8,audit_rate=0.1"
    return call(
        *(SECONDLOOK.with_name("lm_eval"), "--model", "calibrated_hf", "--tasks", "tone"),
        *("--include_path", "tasks", "--model_args", arguments),
    )


def test_from_lm_eval_through_a_disagreement_and_a_ruling_to_a_calibrator(tiny, chromium):
    assert "secondlook serve" in run_lm_eval(tiny("llama"))
    run = read("run.jsonl")
    queued = {key for key, x in run.items() if x["route"] == "review"}
    assert json.loads(call(SECONDLOOK, "stats", "--json"))["items"] == len(queued) < TEXTS
    call(SECONDLOOK, "task", "set", "tone", "--decisions", "2")

    with (
        Server("secondlook.db") as server,
        closing(chromium.new_page()) as lena,
        closing(chromium.new_page()) as mia,
        open_database(None) as database,
    ):
        lena.goto(server.setup_link())
        fill_in(lena, "lena", PASSWORD, PASSWORD)
        text = lena.locator(".text").inner_text().strip()
        expect(lena.locator(".guidelines")).to_contain_text("Be fair.")
        turn(lena, "1")

        queue = Queue(database)
        queue.user("mia")
        log_in(mia, server.url, "mia")
        expect(mia.locator(".text")).to_have_text(text)
        turn(mia, "n", *"Harsh", "Escape", "2")
        turn(mia, "w")
        for panel in ("softmax", "nearly said", "Misleading hints", "made up its mind"):
            expect(mia.locator("main")).to_contain_text(panel)

        lena.get_by_role("link", name="Adjudicate").focus()
        turn(lena, "Enter")
        expect(lena.locator(".history").first).to_contain_text("Harsh")
        turn(lena, "2")
        expect(lena.locator("h1")).to_have_text("Nothing needs a ruling")

        # A fit needs more labels than is worth typing.
        (disputed,) = (key for key in queued if run[key]["text"] == text)
        queue.need(1)
        for key in sorted(queued - {disputed})[:-3]:
            queue.decide("mia", key, "calm" if int(key) % 2 else "rude")

    call(SECONDLOOK, "export", "--out", "labels.jsonl")
    labels = read("labels.jsonl")
    assert len(labels) == len(queued) - 3
    assert [(x["user"], x["kind"], x["labels"]) for x in labels[disputed]["votes"]] == [
        ("lena", "label", ["calm"]),
        ("mia", "label", ["rude"]),
        ("lena", "ruling", ["rude"]),
    ]
    assert labels[disputed]["gold"] == ["rude"]
    for key, record in labels.items():
        assert record["gold"] != ["spam"]
        assert (record["evidence"], record["source"]) == (run[key]["evidence"], run[key]["source"])

    assert "fused" in call(SECONDLOOK, "fit", "labels.jsonl", "--out", "calibrator.json")
    call(SECONDLOOK, "apply", "calibrator.json", "run.jsonl", "--out", "routed.jsonl")
    call(SECONDLOOK, "enqueue", "routed.jsonl")
    call(SECONDLOOK, "export", "--all", "--out", "final.jsonl")
    final = read("final.jsonl")
    for key, routed in read("routed.jsonl").items():
        by_model = ([routed["label"]], "model") if routed["route"] == "accept" else (None, None)
        expected = (labels[key]["gold"], "person") if key in labels else by_model
        assert (final[key]["final"], final[key]["decided_by"]) == expected
