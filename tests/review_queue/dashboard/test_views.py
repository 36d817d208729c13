import re
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from sqlalchemy import select, update

from review_queue.dashboard import views
from review_queue.db.columns import now
from review_queue.db.models import Arrival, Delivery, Learning, StoredCalibrator
from review_queue.live import appeals
from review_queue.webhooks import receivers
from tests.review_queue import samples
from tests.review_queue.dashboard.scenes import (
    FIRST,
    LIMITS,
    SECOND,
    forums,
    learned,
    review,
    table_rows,
    words,
)
from tests.review_queue.posting import Hand, Platform, set_up, text
from tests.review_queue.support import accepted, line

MARKUP = '<img src=x onerror="document.title=1">'


def tiles(page):
    return dict(re.findall(r'<h2>([^<]*)</h2>\s*<p class="value[^"]*">([^<]*)', page))


def first_lines(person):
    card = BeautifulSoup(person.get("/dashboard").text, "html.parser").select_one(".guarantee")
    return " ".join(card.get_text().split())


def form(person, action):
    """The fields that the dashboard's form with this action would send."""
    page = BeautifulSoup(person.get("/dashboard").text, "html.parser")
    inputs = page.select_one(f'form[action$="/{action}"]').select("input")
    return {field["name"]: field["value"] for field in inputs}


def learning(queue):
    return queue.all(select(Learning))[0]


def start_worker(queue):
    set_up(queue)
    Hand(queue)


@pytest.fixture
def lena(sqlite_site):
    lines, truth = forums(60, {"cars": 0.05})
    sqlite_site.queue.add(*lines)
    review(sqlite_site.queue, truth)
    return sqlite_site.lead()


def test_the_dashboard(site):
    lena = site.lead()
    assert "Nothing is waiting" in lena.get("/dashboard").text
    samples.fill(site.queue)
    page = lena.get("/dashboard?task=1").text
    found = tiles(page)
    del found["Oldest item"]
    # α: 10 values (6 fine, 2 insult, 2 spam), and 2 of the 5 pairs differ: 1 − 9·4/56.
    assert found == {
        "Automated": "25.0%",
        "Wrong among the accepted": "too few to tell",
        "Backlog": "3",
        "Model overruled": "33%",
        "Agreement": "0.36",
    }
    assert "rest on 1 label from the audit sample" in words(page)
    assert table_rows(page, "#labels")["threat"][0] == "too few to tell (no labels)"
    assert table_rows(lena.get("/dashboard").text, "#tasks")["comments"][:2] == ["no", "25.0%"]


def test_the_first_lines_follow_a_task_from_nothing_to_a_guarantee(lena, sqlite_queue):
    queue = sqlite_queue
    assert "Nothing is guaranteed. Routing accepts 50 texts" in first_lines(lena)
    assert "Next: Set the most errors or misses" in first_lines(lena)

    lena.post("/dashboard/1/limits", data=form(lena, "limits") | {"max_error": "10"})
    assert "not yet proven that at most 10% of the accepted texts are wrong" in first_lines(lena)
    assert "Run secondlook learn --task tone, or start secondlook work" in first_lines(lena)

    testing = {"label": None, "limit": 0.1, "state": "testing", "progress": 0.4}
    progress = {"limits": [testing | {"examples": 50, "losses": 2}], "remaining": 300}
    learned(queue, FIRST, proven=False, progress=progress, asked=7)
    assert "Review the 7 texts that learn asked for" in first_lines(lena)
    assert "about 300 more labels" in first_lines(lena)
    limits = table_rows(lena.get("/dashboard").text, "#limits")
    assert limits["Wrong among the accepted"][:3] == [
        *("10%", "… testing", "40% (2 wrong of 50 in the test)")
    ]
    assert limits["Missed: rude"][:2] == ["30%", "waiting"]

    learned(queue, SECOND, proven=True)
    assert first_lines(lena).startswith(
        "✓ Guaranteed, with 95% confidence: at most 10% of the accepted texts are wrong and at "
        "most 30% of the “rude” texts are missed. No limit covers the misses of “calm” or “spam”."
    )
    assert queue.stats()["tasks"]["tone"]["guarantee"]["promised"]

    lena.post("/dashboard/1/limits", data=form(lena, "limits") | {"max_miss_1": "5"})
    assert "not yet proven that at most 5% of the “rude” texts are missed" in first_lines(lena)
    assert not queue.stats()["tasks"]["tone"]["guarantee"]["promised"]


def test_a_guarantee_is_not_claimed_for_texts_that_it_did_not_route(lena, sqlite_queue):
    learned(sqlite_queue, FIRST, proven=True)
    sqlite_queue.add(accepted("later"))
    assert f"Nothing is guaranteed. Calibrator {FIRST} is proven, but" in first_lines(lena)
    assert f"calibrator {FIRST}" in table_rows(lena.get("/dashboard").text, "#calibrators")
    sqlite_queue.add(accepted("last", calibrator=FIRST, promised=True))
    assert "Routing accepts 1 text without this guarantee" in first_lines(lena)


def test_a_rate_that_is_clearly_above_its_limit_is_named_at_the_top(sqlite_site):
    lines, truth = forums(120, {"cars": 0.3})
    sqlite_site.queue.add(*lines)
    review(sqlite_site.queue, truth)
    learned(sqlite_site.queue, FIRST, proven=True)
    found = first_lines(sqlite_site.lead())
    assert re.search(
        r"shows that \S+ of the accepted texts are wrong, clearly above the limit", found
    )
    assert "texts are missed, clearly" not in found


def test_a_withdrawn_guarantee_is_said_to_be(lena, sqlite_queue):
    learned(sqlite_queue, FIRST, proven=True)
    with sqlite_queue.database.write() as session:
        session.execute(update(StoredCalibrator).values(state="withdrawn"))
    assert "Nothing is guaranteed. The guarantee was withdrawn" in first_lines(lena)


@pytest.mark.parametrize(
    ("progress", "advice"),
    [
        ({"sentences": ["The limit names no label."]}, "learn failed. The limit names no label."),
        ({"stage": "done", "wants_texts": True}, "needs more texts than this task has"),
        ({"stage": "testing"}, "asked for are in, so run secondlook learn"),
        (
            {"stage": "done", "limits": [{"label": None, "limit": 0.1, "state": "out of reach"}]},
            "Loosen the one that is out of reach",
        ),
    ],
)
def test_the_next_step_where_learn_is_stuck(lena, sqlite_queue, progress, advice):
    learned(sqlite_queue, FIRST, proven=False)
    with sqlite_queue.database.write() as session:
        session.execute(update(Learning).values(progress=progress))
    assert advice in first_lines(lena)


def test_a_guarantee_from_fit_and_the_limits_of_a_label_set(sqlite_site):
    lena = sqlite_site.lead()
    sqlite_site.queue.add(accepted("a", calibrator=FIRST, promised=True))
    assert "1 text under a guarantee from a calibrator's file" in first_lines(lena)
    sqlite_site.queue.add(accepted("b", max_error=0.025, max_miss={"rude": 0.1, "spam": "low"}))
    fields = form(lena, "limits")
    assert [fields[x] for x in ("max_error", "max_miss_1", "max_miss_2")] == ["2.5", "10", ""]
    assert "Next: Run secondlook learn --task tone, which asks" in first_lines(lena)


@pytest.mark.parametrize(("typed", "share"), [("7", 0.07), (" 0,5 %", 0.005), ("", None)])
def test_a_lead_sets_limits_in_per_cent(lena, sqlite_queue, typed, share):
    fields = form(lena, "limits") | {"max_error": typed, "max_miss_2": "20"}
    assert lena.post("/dashboard/1/limits", data=fields).status_code == 303
    stored = learning(sqlite_queue)
    assert (stored.limits["max_error"], stored.limits["max_miss"]) == (share, {"spam": 0.2})
    assert stored.requested_at


@pytest.mark.parametrize("typed", ["five", "0", "100", "-3", "nan", "1e999"])
def test_a_bad_limit_is_refused_and_kept_in_the_form(lena, sqlite_queue, typed):
    answer = lena.post("/dashboard/1/limits", data=form(lena, "limits") | {"max_error": typed})
    assert answer.status_code == 400 and "Nothing was saved" in answer.text
    assert f'name="max_error" value="{typed}"' in answer.text
    assert not sqlite_queue.count(Learning)


def test_a_stale_form_changes_nothing(site):
    site.queue.add(line())
    lena = site.lead()
    old = form(lena, "limits")
    lena.post("/dashboard/1/limits", data=old | {"max_error": "5"})
    answer = lena.post("/dashboard/1/limits", data=old | {"max_miss_0": "9"})
    assert answer.status_code == 409 and "limits changed while you edited" in answer.text
    assert learning(site.queue).limits == {"max_error": 0.05, "max_miss": {}, "confidence": 0.95}

    # A miss limit's field is named by its label's place, which a new label set may move.
    old = form(lena, "limits")
    site.queue.add(line("b", labels=["threat", "calm"]))
    assert lena.post("/dashboard/1/limits", data=old | {"max_miss_0": "9"}).status_code == 409


def test_removing_every_limit_asks_first(lena, sqlite_queue):
    learned(sqlite_queue, FIRST, proven=True)
    emptied = form(lena, "limits") | {"max_error": "", "max_miss_1": ""}
    assert "The guarantee ends" in lena.post("/dashboard/1/limits", data=emptied).text
    assert learning(sqlite_queue).limits == LIMITS
    lena.post("/dashboard/1/limits", data=emptied | {"confirmed": "no limits"})
    assert learning(sqlite_queue).limits["max_error"] is None


def test_going_back_asks_first_and_can_be_left(lena, sqlite_queue):
    learned(sqlite_queue, FIRST, proven=False)
    learned(sqlite_queue, SECOND, proven=True)
    back = form(lena, "calibrator") | {"digest": FIRST}
    assert "Nothing is guaranteed until" in lena.post("/dashboard/1/calibrator", data=back).text
    assert learning(sqlite_queue).calibrator == SECOND

    back["confirmed"] = FIRST
    assert lena.post("/dashboard/1/calibrator", data=back).status_code == 303
    assert (learning(sqlite_queue).calibrator, learning(sqlite_queue).pinned) == (FIRST, True)
    assert lena.post("/dashboard/1/calibrator", data=back).status_code == 409

    unknown = form(lena, "calibrator") | {"digest": "c" * 12}
    assert "no calibrator" in lena.post("/dashboard/1/calibrator", data=unknown).text
    lena.post("/dashboard/1/calibrator", data=form(lena, "calibrator"))
    assert not learning(sqlite_queue).pinned


def test_the_button_asks_a_worker_to_learn(lena, sqlite_queue):
    start_worker(sqlite_queue)
    assert lena.post("/dashboard/1/learn", data=form(lena, "learn")).status_code == 303
    assert learning(sqlite_queue).requested_at
    assert "A worker has been asked to learn" in first_lines(lena)
    for action in ("learn", "limits", "calibrator"):
        assert lena.send(f"/dashboard/9/{action}").status_code == 404


def test_the_costs_and_the_watch(lena, sqlite_queue):
    points = [{"limit": 0.05, "accepted": 0}, {"limit": 0.1, "accepted": 0.62}]
    curves = [{"label": None, "labels": 400, "points": points}]
    watch = {"audited": 80, "alarm": 0.25, "false_alarms": 0.05}
    learned(sqlite_queue, FIRST, proven=True, progress={"curves": curves, "watch": watch})
    page = lena.get("/dashboard").text
    assert "At most 5%: people review 100%. At most 10%: people review 38%." in page
    assert "25% of the way to withdrawing the guarantee, after 80 audited texts" in words(page)


def test_a_forum_with_planted_errors_stands_out_and_the_others_do_not(site, monkeypatch):
    lines, truth = forums(480, {"cars": 0.04, "news": 0.04, MARKUP: 0.35, "pets": 0.04})
    site.queue.add(*lines, accepted("alone", fields={"forum": "tiny"}), accepted("bare"))
    review(site.queue, truth)
    lena = site.lead()
    page = lena.get("/dashboard?by=forum").text
    rows = table_rows(page, "#groups")
    assert [name for name, cells in rows.items() if "▲" in "".join(cells)] == [MARKUP]
    assert rows["tiny"][1] == rows["(no value)"][1] == "too few to tell (no labels)"
    assert "<img src=x" not in page
    assert "latest texts has the field “nope”" in words(lena.get("/dashboard?by=nope").text)

    monkeypatch.setattr(views, "GROUP_TEXTS", 100)
    assert "has the latest 100 texts" in words(lena.get("/dashboard?by=forum").text)


def test_live_moderation(sqlite_site):
    queue, lena = sqlite_site.queue, sqlite_site.lead()
    queue.add(accepted("a"), accepted("b"), accepted("c"))
    assert "Live moderation" not in lena.get("/dashboard").text
    with queue.database.write() as session:
        for key in "abc":
            appeals.appeal(session, "tone", key, "Look again.")
    queue.decide("mia", "a", "rude")
    queue.decide("mia", "b", "calm")
    found = tiles(lena.get("/dashboard").text)
    assert (found["Workers"], found["Appeals overturned"]) == ("none running", "50%")
    assert (found["Model overruled"], queue.stats()["audit_error"]["of"]) == ("–", 0)
    start_worker(queue)
    assert tiles(lena.get("/dashboard").text)["Workers"] == "1 running"
    assert queue.stats()["live"]["worker_alive"]


def test_a_backlog_a_failing_webhook_and_the_time_to_a_verdict(sqlite_site):
    queue = sqlite_site.queue
    set_up(queue)
    platform, hand = Platform(sqlite_site), Hand(queue)
    platform.post(text("a"))
    with queue.database.write() as session:
        session.execute(update(Arrival).values(received_at=now() - timedelta(seconds=130)))
    hand.score()
    platform.post(text("b"), text("c"))
    hand.die()
    with queue.database.write() as session:
        webhook = receivers.add(session, "http://127.0.0.1/hook", None)
        failed = {"attempts": 3, "due_at": now(), "error": "It answered 500."}
        session.add(Delivery(webhook_id=webhook.id, verdict_id=1, item_id=1, **failed))
    page = sqlite_site.lead().get("/dashboard").text
    found = tiles(page.replace("&#39;", "'"))
    titles = ("Workers", "Unscored", "Time to the model's label", "Webhooks")
    assert [found[title] for title in titles] == ["none running", "2", "2 min", "1 failing"]
    assert words(page).index("Warning: No worker is running") < words(page).index("guaranteed")
    assert "Warning: No worker is running" in queue.run("stats").output


def test_in_a_browser_it_fits_and_keeps_text_as_text(chromium, sqlite_site):
    from axe_playwright_python.sync_playwright import Axe

    queue, long = sqlite_site.queue, MARKUP + "long" * 30
    lines, truth = forums(200, {"cars": 0.02, long: 0.5}, labels=["calm", "rude", long])
    queue.add(*lines)
    review(queue, truth)
    points = [{"limit": 0.05, "accepted": 0}, {"limit": 0.1, "accepted": 0.62}]
    progress = {"curves": [{"label": long, "labels": 9, "points": points}], "sentences": [long]}
    learned(queue, FIRST, proven=False)
    learned(queue, SECOND, proven=True, progress=progress)
    start_worker(queue)
    lena = sqlite_site.lead()

    def answer(route):
        response = lena.get(route.request.url)
        route.fulfill(body=response.data, content_type=response.content_type)

    page = chromium.new_page()
    page.route("**/*", answer)
    for scheme, width in (("light", 1280), ("dark", 390)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto("http://localhost/dashboard?by=forum")
        page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
        assert MARKUP in page.inner_text(".guarantee") and page.title().startswith("Dashboard")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        violations = Axe().run(page).response["violations"]
        assert [x["id"] for x in violations if x["impact"] in ("serious", "critical")] == []
