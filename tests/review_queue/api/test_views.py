import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator
from sqlalchemy import event, select

from review_queue import limits
from review_queue.db.models import STATES, Arrival
from review_queue.live import bodies
from review_queue.live.bodies import PostedText
from tests.review_queue.posting import Hand, Platform, RemotePlatform, set_up, text
from tests.review_queue.receiver import eventually
from tests.review_queue.serving import Server, Visitor
from tests.review_queue.support import accepted, line


@pytest.fixture
def platform(site):
    client = site.nobody()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {site.queue.token()}"
    return client


def test_enqueue_then_read_verdicts_from_a_cursor(site, platform):
    body = "\n".join([*map(line, "abc"), accepted("d")])
    # The type that curl sends unasked, which must not be read as a form.
    form = "application/x-www-form-urlencoded"
    sent = platform.post("/api/v1/predictions", data=body, content_type=form).json
    assert (sent["queued"], sent["accepted"]) == (3, 1)
    assert platform.get("/api/v1/verdicts").json == {"verdicts": [], "cursor": 0, "more": False}

    for key in "cab":
        site.queue.decide("mia", key, "rude")
    first = platform.get("/api/v1/verdicts?limit=2").json
    site.queue.undo("mia")
    second = platform.get(f"/api/v1/verdicts?after={first['cursor']}").json
    assert (first["more"], second["more"]) == (True, False)
    found = [(x["id"], x["final"], x["state"]) for x in first["verdicts"] + second["verdicts"]]
    assert found == [*((key, ["rude"], "decided") for key in "cab"), ("b", None, "open")]


def test_failures_are_json_and_store_nothing(site, platform, monkeypatch):
    site.queue.add(line("a"))
    bad = platform.post("/api/v1/predictions", data=f"{line('b')}\n{{")
    assert (bad.status_code, bad.json["line"]) == (400, 2)
    conflict = platform.post("/api/v1/predictions", data=line("a", text="Other"))
    assert (conflict.status_code, "other text" in conflict.json["error"]) == (409, True)
    monkeypatch.setattr(limits, "API_REQUEST_BYTES", limits.MEGABYTE)
    large = platform.post("/api/v1/predictions", data=line("b") + " " * limits.MEGABYTE)
    assert (large.status_code, "larger than" in large.json["error"]) == (413, True)
    assert "whole number" in platform.get("/api/v1/verdicts?after=x").json["error"]
    assert platform.get("/api/v1/nothing").json["error"]
    assert site.queue.stats()["scored"] == 1


def test_a_token_does_only_what_it_was_made_for(site):
    queue = site.queue
    for task in ("tone", "other"):
        set_up(queue, task)
        queue.add(line(task[0], task=task, guidelines="Be fair."))
        queue.decide("mia", task[0], "rude")

    def statuses(*options):
        secret = queue.run("token", "add", f"for {options}", *options).stdout.strip()
        platform = Platform(site, secret)
        appeal = {"task": "other", "id": "o", "reason": "Why?"}
        return platform, [
            answer.status_code
            for answer in (
                platform.post(text("new")),
                platform.post(text("both"), text("both", task="other")),
                platform.request("POST", "appeals", data=json.dumps(appeal)),
                platform.request("GET", "item?task=tone&id=t"),
                platform.request("GET", "item?task=other&id=o"),
                platform.request("POST", "predictions", data=line("p", guidelines="Be fair.")),
                platform.request("POST", "predictions", data=line(task="other", guidelines="No.")),
            )
        ]

    narrow, found = statuses("--task", "tone")
    assert found == [200, 403, 403, 200, 403, 403, 403]
    assert queue.all(select(Arrival.key)) == ["new"]
    feed = narrow.request("GET", "verdicts").json
    assert ([entry["id"] for entry in feed["verdicts"]], feed["cursor"]) == (["t"], 2)
    assert [task["task"] for task in narrow.live()["tasks"]] == ["tone"]
    assert statuses()[1] == [200, 200, 200, 200, 200, 403, 403]
    assert statuses("--can", "read")[1] == [403, 403, 403, 200, 200, 403, 403]
    assert statuses("--can", "enqueue", "--task", "tone")[1] == [403] * 5 + [200, 403]
    assert "Be fair." in queue.run("task", "show", "other").output
    assert "post, read, enqueue" in queue.run("token", "add", "x", "--can", "write").output


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ('{"a":' * 900 + "1" + "}" * 900, "deep"),
        (json.dumps(dict.fromkeys(map(str, range(70_000)))), "70,000 keys"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e999}', "too large"),
        ('{}, "extra": ' + "[" * 900 + "1" + "]" * 900, "deep"),
    ],
    ids=lambda value: value[:12],
)
def test_predictions_have_the_limits_of_texts(sqlite_site, fields, words):
    platform = Platform(sqlite_site)
    set_up(sqlite_site.queue)
    for path, start in (("predictions", line()), ("texts", json.dumps(text()))):
        answer = platform.request("POST", path, data=f'{start[:-1]}, "fields": {fields}}}')
        assert answer.status_code == 400
        assert words in answer.json["error"] or "'extra' is not one of" in answer.json["error"]


def test_a_huge_object_and_a_flood_of_line_breaks_are_refused_unread(sqlite_site, monkeypatch):
    platform = Platform(sqlite_site)
    monkeypatch.setattr(bodies, "MOST_LINES", 1_000)
    huge = b'{\n"fields": [' + b"[]," * (10 * limits.MEGABYTE)
    assert "longer than 8 MB" in platform.request("POST", "texts", data=huge).json["error"]
    for path in ("texts", "predictions"):
        answer = platform.request("POST", path, data=b"\n" * limits.API_REQUEST_BYTES)
        assert (answer.status_code, answer.json["line"]) == (400, 1_001)


def test_a_request_may_be_larger_than_a_form(platform):
    body = line(evidence="x" * 2 * limits.FORM_BYTES)
    assert platform.post("/api/v1/predictions", data=body).json["queued"] == 1


def test_an_unknown_parameter_is_refused(sqlite_site):
    platform = Platform(sqlite_site)
    assert platform.request("GET", "health").json == {"status": "ok", "has_open_items": False}
    error = platform.request("GET", "verdicts?cursor=5").json["error"]
    assert error == "This route has no parameter 'cursor'. It takes 'after' and 'limit'."
    assert platform.request("POST", "predictions?wait=1", data=line()).status_code == 400
    set_up(sqlite_site.queue)
    for query in ({"timeout": 1}, {"wait": "nan"}, {"wait": -1}, {"wait": ""}, {"wait": [1, 2]}):
        assert platform.post(text("b"), **query).status_code == 400
    assert "'id' is missing" in platform.request("GET", "item?task=tone").json["error"]
    assert platform.request("GET", "item?task=tone&id=b").status_code == 404


def test_the_openapi_document_has_every_route_and_parameter(sqlite_site):
    document = Platform(sqlite_site).request("GET", "openapi.json").json
    documented = {
        (path, method.upper()): tuple(x["name"] for x in operation.get("parameters", ()))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    views = sqlite_site.app.view_functions
    assert documented == {
        (route.rule, method): getattr(views[route.endpoint], "parameters", ())
        for route in sqlite_site.app.url_map.iter_rules()
        if route.endpoint.startswith("api.")
        for method in route.methods - {"HEAD"}
    }
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    schemas = document["components"]["schemas"]
    assert schemas["Text"]["properties"].keys() == PostedText.model_fields.keys()
    assert schemas["Text"]["properties"]["text"]["maxLength"] == limits.TEXT_CHARACTERS
    assert schemas["Item"]["properties"]["state"]["enum"] == ["unscored", *sorted(STATES)]


ODD = [
    None,
    True,
    0,
    -1,
    2**70,
    1e308,
    "",
    " ",
    "a",
    "tone",
    "\0",
    "\ud83d",
    "x" * 400,
    [],
    {"": {}},
]


def test_odd_requests_get_a_documented_answer(site):
    """`Platform` checks each answer against the document, which has no 500."""
    platform, chance, seen = Platform(site), random.Random(0), set()
    set_up(site.queue)
    site.queue.add(accepted("a"))
    bodies = {
        "texts": text("b", fields={}, priority=1),
        "appeals": {"task": "tone", "id": "a", "reason": "Why?"},
        "predictions": json.loads(line("c", fields={}, priority=1)),
    }
    for path, body in list(bodies.items()) * 30:
        changed = body | {chance.choice(list(body)): chance.choice(ODD)}
        seen.add(platform.request("POST", path, data=json.dumps(changed)).status_code)
    for value in map(ascii, ODD):
        for query in (
            f"item?task=tone&id={value}",
            f"verdicts?after={value}",
            "item?task=%00&id=%ff",
        ):
            seen.add(platform.request("GET", query).status_code)
    seen.add(platform.request("GET", "health", headers={"Authorization": "Bearer x"}).status_code)
    assert seen == {200, 400, 401, 404, 409}


def test_a_full_disk_is_named_by_a_post_and_by_health_until_there_is_room(sqlite_site):
    def no_room(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # which means no more than it has

    platform, database = Platform(sqlite_site), sqlite_site.queue.database
    set_up(sqlite_site.queue)
    event.listen(database.engine, "connect", no_room)
    database.close()
    large = "x" * 90_000
    for answer in (
        platform.post(text(text=large)),
        platform.request("POST", "predictions", data=line(text=large)),
        platform.request("GET", "health"),
    ):
        assert (answer.status_code, "disk is full" in answer.json["error"]) == (503, True)
    event.remove(database.engine, "connect", no_room)
    database.close()
    assert platform.live()["unscored"] == 0


def test_waiting_requests_never_starve_the_pages(sqlite_queue):
    set_up(sqlite_queue)
    sqlite_queue.user("mia")
    with (
        Server(sqlite_queue.url, "--threads", "1", "--api-threads", "2") as server,
        ThreadPoolExecutor(2) as pool,
    ):
        platform = RemotePlatform(server, sqlite_queue.token())
        waiting = [pool.submit(platform.post, text(key), wait=50) for key in "ab"]
        eventually(lambda: sqlite_queue.count(Arrival) == 2)

        assert Visitor().log_in(server.port, "mia").request(server.port, "/review")[0] == 200
        assert platform.request("GET", "health").json["live"]["unscored"] == 2
        assert platform.post(text("c"), wait=50).json["items"][0]["state"] == "unscored"
        large = "x" * 70_000
        assert platform.post(text("d", text=large)).status_code == 503
        assert platform.request("POST", "predictions", data=line(text=large)).status_code == 503
        assert platform.request("POST", "predictions", data=line("e")).json["queued"] == 1
        assert not any(request.done() for request in waiting)

        Hand(sqlite_queue).score()
        assert [x.result().json["items"][0]["state"] for x in waiting] == ["accepted"] * 2
        for path in ("texts", "predictions"):
            refused = platform.request("POST", path, data=" " * 33 * limits.MEGABYTE)
            assert (refused.status_code, "32 MB" in refused.json["error"]) == (413, True)


def test_the_site_starts_without_the_plugins_or_a_webhooks_libraries():
    heavy = {"yaml", "urllib3", "standardwebhooks", "numpy", "harness_plugin"}
    code = "import sys, review_queue.web.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not heavy.intersection(loaded)
