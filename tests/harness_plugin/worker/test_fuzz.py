"""Whatever the API agrees to store, the task goes on scoring, and can be shown and exported."""

import csv
import json
import os
import random
import threading
from collections import Counter
from pathlib import Path

import pytest
from sqlalchemy import select

from review_queue.db.models import Arrival, Item
from tests.review_queue.posting import check_conformance, text
from tests.review_queue.receiver import eventually
from tests.review_queue.support import line

REQUESTS = int(os.environ.get("FUZZ_REQUESTS", 140))
PIECES = [
    *("a", "!", " ", "\r\n", "\0", "\x1b[2J", "\x85", "\u2028", "\ud83d", "\udc80", "\ufdd0d83d"),
    *("\ufffe", "\ufeff", "\u202e", "\u200b", "\xa0", "\ufb2c", "😀", "=1+1", "_x0000_", "{text}"),
    *("'", '"', "\\", "%s", "<b>", "RAISE", "text", "id", "label", "calm", "TOXICITY"),
]
SCALARS = [None, True, 0, -1, 0.5, 2**63, 10**400, 1e308, -0.0, float("nan"), float("inf")]
OPTIONAL = "fields priority table source evidence methods show_columns scores harmless probs "
OPTIONAL += "max_miss max_error gold reason descriptions sample_rate calibrator explanation"


def odd_text(chance):
    words = "".join(chance.choices(PIECES, k=chance.randint(1, 3)))
    length = chance.choices([len(words), 300, 5_000, 33_334, 100_000], [90, 4, 2, 2, 2])[0]
    return (words * length)[:length]


def odd_value(chance, depth=0):
    kind = chance.choice(["text", "text", "scalar", "list", "object", "object", "deep"])
    if kind == "scalar":
        return chance.choice(SCALARS)
    if kind == "text" or depth > 1:
        return odd_text(chance)
    if kind == "deep":
        levels = chance.choice([18, 19, 21, 500])
        return json.loads('{"a":' * levels + "1" + "}" * levels)
    inside = [odd_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return inside if kind == "list" else {odd_text(chance): value for value in inside}


def bodies(chance):
    key, words = f"k{chance.randrange(12)}", odd_text(chance)
    about, comment = {"task": "tone", "id": key}, {"comment": {"text": words}, "clientToken": key}
    foreign = json.loads(line(f"p{chance.random()}", text=words, labels=["calm", "rude"]))
    scores = {"TOXICITY": {"summaryScore": {"value": chance.randrange(2)}}}
    return {
        "/api/v1/texts": text(key, text=words, fields={}, priority=0, author="a", version=None),
        "/api/v1/predictions": foreign | {chance.choice(OPTIONAL.split()): odd_value(chance)},
        "/api/v1/appeals": about | {"reason": words},
        "/api/v1/reports": about | {"reason": words, "reporter": "r"},
        "/v1/moderations": {"input": [words, odd_text(chance)], "model": "tone"},
        "/v1alpha1/comments:analyze": comment
        | {"requestedAttributes": {odd_text(chance): {}}, "doNotStore": chance.random() < 0.3},
        "/v1alpha1/comments:suggestscore": comment | {"attributeScores": scores},
    }


def check_exports(team):
    def refuse(word):
        pytest.fail(f"{word} is not JSON")

    for name in ("out.jsonl", "out.csv", "out.xlsx"):
        team.run("export", "--all", "--out", name)
    with Path("out.jsonl").open(encoding="utf-8") as file:
        assert len([json.loads(x, parse_constant=refuse) for x in file]) == team.queue.count(Item)


def test_no_request_jams_a_task_or_an_export(team):
    chance, stored, ending = random.Random(0), Counter(), threading.Event()
    team.set_up("", "--harmless", "calm")
    team.start_worker()
    token = team.run("token", "add", "fuzz", "--task", "tone", "--can", "post,enqueue").strip()
    headers = {"Authorization": f"Bearer {token}"}

    def work():
        while not ending.wait(0.002):
            team.work()

    worker = threading.Thread(target=work)
    worker.start()
    try:
        for number in range(REQUESTS):
            path, body = list(bodies(chance).items())[number % 7]
            if chance.random() < 0.5:
                body[chance.choice(list(body))] = odd_value(chance)
            answer = team.site.nobody().post(path, data=json.dumps(body), headers=headers)
            check_conformance("POST", path, answer)
            assert answer.status_code < 500, (number, answer.json)
            stored[path] += answer.status_code == 200
            if number % 7 == 0:
                eventually(lambda: not team.queue.count(Arrival))
                if answer.status_code == 200 and answer.json["items"][0]["final"] is None:
                    team.queue.rule(answer.json["items"][0]["id"], "rude")  # so it can be appealed
        eventually(lambda: not team.queue.count(Arrival))
    finally:
        ending.set()
        worker.join()
    assert min(stored.values()) >= 3, stored
    assert team.post(text("last"))[0]["label"] == "calm"
    check_exports(team)
    lead = team.site.lead()
    for page in (
        "/review",
        "/items",
        *(f"/items/{x}" for x in team.queue.all(select(Item.id))[::9]),
    ):
        assert lead.get(page).status_code == 200


def test_more_fields_in_all_than_a_sheet_has_columns(team):
    team.set_up()
    team.start_worker()
    team.post(*(text(str(n), fields={f"{n}-{k}": k for k in range(1_000)}) for n in range(17)))
    check_exports(team)
    *_, last = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert json.loads(last["other_fields"])["16-999"] == 999
