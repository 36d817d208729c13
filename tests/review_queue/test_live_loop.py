"""Live moderation from end to end: the real programs, a real browser, and a served toy model."""

import json
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from playwright.sync_api import expect
from sqlalchemy import select

from review_queue.db.models import Item, StoredGate
from tests.fake_server import FakeServer
from tests.review_queue.posting import RemotePlatform, text
from tests.review_queue.receiver import Receiver, eventually
from tests.review_queue.serving import SECONDLOOK, Server
from tests.review_queue.web.browsing import log_in, turn

TEXTS, MORE = 128, 700
LABELS = ["calm", "rude"]


def toy_model(prompt):
    rude = 0.1 + 0.8 * ("idiot" in prompt) + sum(prompt.encode()) % 89 / 1_000
    return {"": {"calm": 1 - rude, "rude": rude}}


def comment(number):
    return text(str(number), text=f"Post {number}, {'idiot' if number % 3 == 0 else 'friend'}")


def right_label(words):
    return LABELS["idiot" in words]


def test_from_posted_texts_to_a_guarantee_and_an_appeal_with_no_command(sqlite_queue, chromium):
    queue = sqlite_queue
    Path("tone.yaml").write_text(
        "name: tone\nlabels: [calm, rude]\nmax_error: 0.3\nmax_miss: {rude: 0.4}\n"
    )
    with ExitStack() as stack:
        model = stack.enter_context(FakeServer(toy_model))
        receiver = stack.enter_context(Receiver())
        arguments = f"base_url={model.url},cache=off,methods=softmax,audit_rate=0"
        setup = ["--label-set", "tone.yaml", "--model", "calibrated_api", "--model-args", arguments]
        subprocess.run([SECONDLOOK, "setup", *setup, "--db", queue.url], check=True)
        receiver.secret = queue.run("webhook", "add", receiver.url).stdout.strip()
        worker = stack.enter_context(subprocess.Popen([SECONDLOOK, "work", "--db", queue.url]))
        stack.callback(worker.terminate)
        server = stack.enter_context(Server(queue.url))
        platform = RemotePlatform(server, queue.token())

        items = platform.post(*map(comment, range(TEXTS)), wait=50).json["items"]
        assert [x["label"] for x in items] == [
            right_label(comment(n)["text"]) for n in range(TEXTS)
        ]
        assert not any(item["promised"] for item in items)

        page = stack.enter_context(closing(chromium.new_page()))
        queue.user("mia")
        log_in(page, server.url, "mia")
        for _ in range(3):
            turn(page, str(1 + LABELS.index(right_label(page.locator(".text").inner_text()))))

        def review_until_promised():
            """The rest of the labels are more than is worth typing. Held texts are left."""
            waits = Item.asked | (Item.reason != "no guarantee")
            for key in queue.all(select(Item.key).where(Item.state == "open", waits)):
                queue.decide("mia", key, right_label(comment(int(key))["text"]))
            return any(queue.all(select(StoredGate.accept_until > StoredGate.accepted + 20)))

        platform.post(*map(comment, range(TEXTS, MORE)), wait=50)
        eventually(review_until_promised, 40)
        fresh = platform.post(*map(comment, range(MORE, MORE + 20)), wait=50).json["items"]
        accepted = [item for item in fresh if item["state"] == "accepted"]
        assert len(accepted) >= 10 and all(item["promised"] for item in accepted)
        key = next(item["id"] for item in accepted if item["final"] == ["rude"])
        review_until_promised()

        assert platform.appeal(key, "That is his nickname.").json["state"] == "open"
        page.goto(f"{server.url}/review")
        expect(page.locator("main")).to_contain_text("That is his nickname.")
        turn(page, "1")
        assert (platform.item(key)["final"], platform.item(key)["decided_by"]) == (
            ["calm"],
            "person",
        )

        def feed_was_received():
            entries = platform.request("GET", "verdicts").json["verdicts"]
            return sorted(receiver.entries, key=lambda entry: entry["cursor"]) == entries

        eventually(feed_was_received)
        assert [x["final"] for x in receiver.entries if x["id"] == key] == [
            ["rude"],
            None,
            ["calm"],
        ]
        lines = queue.run("export", "--all", "--out", "-").stdout.splitlines()
        assert receiver.finals() == {x["id"]: x["final"] for x in map(json.loads, lines)}
        live = platform.live()
        assert (receiver.forged, live["problems"], live["worker_alive"]) == (0, [], True)
        assert live["appeals"]["model"] == {"decided": 1, "overturned": 1, "share_overturned": 1}
    assert worker.returncode == 0
