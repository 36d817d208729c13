import pytest

from review_queue import limits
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
    large = platform.post("/api/v1/predictions", data=line("b") + "\n" * limits.MEGABYTE)
    assert (large.status_code, "larger than" in large.json["error"]) == (413, True)
    assert "whole number" in platform.get("/api/v1/verdicts?after=x").json["error"]
    assert platform.get("/api/v1/nothing").json["error"]
    assert site.queue.stats()["scored"] == 1


def test_a_request_may_be_larger_than_a_form(platform):
    body = line(evidence="x" * 2 * limits.FORM_BYTES)
    assert platform.post("/api/v1/predictions", data=body).json["queued"] == 1
