import re
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from sqlalchemy import select, update

from review_queue.contract.limits import Limit
from review_queue.dashboard import views
from review_queue.db.columns import now
from review_queue.db.models import Arrival, Delivery, Learning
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


def form(person, action, path="/dashboard"):
    """The fields that the dashboard's form with this action would send."""
    page = BeautifulSoup(person.get(path).text, "html.parser")
    inputs = page.select_one(f'form[action$="/{action}"]').select("input")
    return {field["name"]: field.get("value") for field in inputs}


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
    assert "no task yet" in lena.get("/dashboard").text
    assert "Nothing is waiting" in lena.get("/dashboard/details").text
    samples.fill(site.queue)
    page = lena.get("/dashboard/details?task=1").text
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
    assert table_rows(lena.get("/dashboard").text, "#tasks")["comments"][:2] == ["no", "12%"]


def test_the_first_lines_follow_a_task_from_nothing_to_a_guarantee(lena, sqlite_queue):
    queue = sqlite_queue
    assert "Nothing is guaranteed. The model's labels become final" in first_lines(lena)
    assert "Next: Save the limits" in first_lines(lena)

    fields = form(lena, "limits") | {"max_error": "10"}
    accepted = queue.stats()["accepted"]
    asked = lena.post("/dashboard/1/limits", data=fields).text
    assert f"takes back {accepted} accepted labels" in asked and not queue.count(Learning)
    lena.post("/dashboard/1/limits", data=fields | {"confirmed": "Save these limits?"})
    assert "Nothing is proven yet" in first_lines(lena)
    assert "Run secondlook learn --task tone, or start secondlook work" in first_lines(lena)

    learned(queue, FIRST, bounds=(None, None), asked=7)
    assert "Review the 7 texts at the front of the queue" in first_lines(lena)
    assert table_rows(lena.get("/dashboard").text, "#limits")["Missed: rude"][:2] == [
        "30%",
        "… not proven",
    ]

    learned(queue, SECOND, ahead=3)
    assert re.match(
        "✓ Guaranteed up to .* UTC, with 95% confidence: at most 10% of the texts accepted with no "
        "person are wrong, and at most 30% of the “rude” texts are accepted under another label. "
        "It covers the 20 texts accepted with no person since .* Not yet covered: 3 texts",
        first_lines(lena),
    )
    assert queue.stats()["tasks"]["tone"]["guarantee"]["promised"]
    assert tiles(lena.get("/dashboard").text)["Needed no person"] == "33%"

    lena.post("/dashboard/1/limits", data=form(lena, "limits") | {"max_miss_1": "5"})
    assert "⚠︎ Not every limit is met" in first_lines(lena)
    assert "at most 25.0% of the “rude” texts" in first_lines(lena)
    assert not queue.stats()["tasks"]["tone"]["guarantee"]["promised"]


def test_the_banner_follows_the_audits(lena, sqlite_queue):
    above = {"limit": Limit(None, 0.1), "bound": 0.09, "above": True}
    learned(sqlite_queue, FIRST, limits=[above, {"limit": Limit("rude", 0.3), "bound": 0.2}])
    assert first_lines(lena).startswith(
        "⚠︎ The latest audits clearly break the limit that at most 10%"
    )


def test_a_limit_out_of_reach_has_one_next_step_and_what_can_be_had(lena, sqlite_queue):
    costly = {"limit": Limit(None, 0.1), "costs": {0.1: 1, 0.2: 0.4}}
    cheap = {"limit": Limit("rude", 0.3), "costs": {0.3: 0.5}}
    learned(sqlite_queue, FIRST, limits=[costly, cheap], stage="out of reach", covered=0)
    found = first_lines(lena)
    assert "--max-error 0.2 would leave people about 40%" in found and "--max-miss" not in found
    assert found.count("Next:") == 1 and "Review the" not in found
    with sqlite_queue.database.write() as session:
        session.execute(update(Learning).values(failure="The labels differ."))
    assert "Next: Mend what stopped the last run of learn. The labels differ." in first_lines(lena)


def test_a_guarantee_from_fit_and_the_limits_of_a_label_set(sqlite_site):
    lena = sqlite_site.lead()
    sqlite_site.queue.add(accepted("a", calibrator=FIRST, promised=True))
    assert "under the guarantee of a calibrator's file" in first_lines(lena)
    assert form(lena, "limits")["max_error"] == "5"
    sqlite_site.queue.add(accepted("b", max_error=0.025, max_miss={"rude": 0.1}, harmless="calm"))
    fields = form(lena, "limits")
    names = ("max_error", "max_miss_1", "max_miss_2", "max_let_through")
    assert [fields[x] for x in names] == ["2.5", "10", "", ""]


@pytest.mark.parametrize(("typed", "share"), [("7", 0.07), (" 0,5 %", 0.005), ("", 1)])
def test_a_lead_sets_limits_in_per_cent(lena, sqlite_queue, typed, share):
    fields = form(lena, "limits") | {"max_error": typed, "max_miss_2": "20", "budget": "2,900"}
    fields["confirmed"] = "Save these limits?"
    assert lena.post("/dashboard/1/limits", data=fields).status_code == 303
    stored = learning(sqlite_queue)
    assert (stored.limits["max_error"], stored.limits["max_miss"]) == (share, {"spam": 0.2})
    assert stored.requested_at and stored.limits["budget"] == 2900


@pytest.mark.parametrize("typed", ["five", "0", "101", "-3", "nan", "1e999"])
def test_a_bad_limit_is_refused_and_kept_in_the_form(lena, sqlite_queue, typed):
    answer = lena.post("/dashboard/1/limits", data=form(lena, "limits") | {"max_error": typed})
    assert answer.status_code == 400 and "Nothing was saved" in answer.text
    assert f'name="max_error" value="{typed}"' in answer.text
    assert not sqlite_queue.count(Learning)


def test_a_stale_form_changes_nothing(site):
    site.queue.add(line())
    lena = site.lead()
    old = form(lena, "limits")
    lena.post("/dashboard/1/limits", data=old | {"max_error": "6"})
    answer = lena.post("/dashboard/1/limits", data=old | {"max_miss_0": "9"})
    assert answer.status_code == 409 and "limits changed while you edited" in answer.text
    assert 'name="max_miss_0" value="9"' in answer.text
    assert [learning(site.queue).limits[x] for x in ("max_error", "max_miss")] == [0.06, {}]

    # A miss limit's field is named by its label's place, which a new label set may move.
    old = form(lena, "limits")
    site.queue.add(line("b", labels=["threat", "calm"]))
    assert lena.post("/dashboard/1/limits", data=old | {"max_miss_0": "9"}).status_code == 409


def test_removing_a_proven_limit_asks_first(lena, sqlite_queue):
    learned(sqlite_queue, FIRST)
    emptied = form(lena, "limits") | {"max_miss_1": ""}
    assert (
        "ends the guarantee that at most 30%" in lena.post("/dashboard/1/limits", data=emptied).text
    )
    assert learning(sqlite_queue).limits == LIMITS
    lena.post("/dashboard/1/limits", data=emptied | {"confirmed": "Save these limits?"})
    assert learning(sqlite_queue).limits["max_miss"] == {}


def test_looking_again_says_first_how_many_labels_it_takes_back(lena, sqlite_queue):
    learned(sqlite_queue, FIRST)
    days = form(lena, "look-again") | dict.fromkeys(("since", "until"), f"{now():%Y-%m-%d}")
    count = sqlite_queue.stats()["accepted"]
    assert f"takes back {count} accepted" in lena.post("/dashboard/1/look-again", data=days).text
    assert learning(sqlite_queue).look_again is None
    lena.post("/dashboard/1/look-again", data=days | {"confirmed": "Look at these days again?"})
    assert learning(sqlite_queue).look_again and "Nothing is proven" in first_lines(lena)
    assert lena.post("/dashboard/1/look-again", data=days | {"until": "soon"}).status_code == 400


@pytest.mark.parametrize(("rules", "goes_on"), [("same", True), ("changed", False)])
def test_saving_guidelines_asks_whether_the_rules_changed(lena, sqlite_queue, rules, goes_on):
    learned(sqlite_queue, FIRST)
    kept = {"decisions": 1, "require_guarantee": "on", "group_near_copies": "on"}
    kept["second_opinions"] = "5"
    fields = lena.form("/tasks/1") | kept | {"guidelines": "Sarcasm is rude."}
    answer = lena.post("/tasks/1", data=fields)
    assert answer.status_code == 409 and "change the rules?" in answer.text
    assert lena.post("/tasks/1", data=fields | {"rules": rules}).status_code == 303
    assert first_lines(lena).startswith("✓") == goes_on


def test_going_back_asks_first_and_can_be_left(lena, sqlite_queue):
    learned(sqlite_queue, FIRST)
    learned(sqlite_queue, SECOND)
    back = form(lena, "calibrator", "/dashboard/details") | {"digest": FIRST}
    assert "the proof goes on" in lena.post("/dashboard/1/calibrator", data=back).text
    assert learning(sqlite_queue).calibrator == SECOND

    back["confirmed"] = FIRST
    assert lena.post("/dashboard/1/calibrator", data=back).status_code == 303
    assert (learning(sqlite_queue).calibrator, learning(sqlite_queue).pinned) == (FIRST, True)
    assert lena.post("/dashboard/1/calibrator", data=back).status_code == 409

    unknown = form(lena, "calibrator", "/dashboard/details") | {"digest": "c" * 12}
    assert "no calibrator" in lena.post("/dashboard/1/calibrator", data=unknown).text
    lena.post("/dashboard/1/calibrator", data=form(lena, "calibrator", "/dashboard/details"))
    assert not learning(sqlite_queue).pinned


def test_the_button_asks_a_worker_to_learn(lena, sqlite_queue):
    start_worker(sqlite_queue)
    learned(sqlite_queue, FIRST)
    assert lena.post("/dashboard/1/learn", data=form(lena, "learn")).status_code == 303
    assert learning(sqlite_queue).requested_at
    assert "Wait a minute for the worker" in first_lines(lena)
    for action in ("learn", "limits", "calibrator"):
        assert lena.send(f"/dashboard/9/{action}").status_code == 404


def test_a_limit_shows_its_decisions_and_hours_a_day_and_the_chart_its_bound(lena, sqlite_queue):
    sqlite_queue.add(line("timed"))
    sqlite_queue.decide("mia", "timed", "calm", seconds=18)
    priced = {"limit": Limit(None, 0.1), "bound": 0.08, "costs": {0.05: 0.5, 0.1: 0.29}}
    history = [
        {"at": now() - timedelta(days=x), "no_person": y, "bounds": [(Limit(None, 0.1), z)]}
        for x, y, z in ((2, 0.1, 0.1), (0, 0.5, 0.075))
    ]
    learned(sqlite_queue, FIRST, limits=[priced], texts_a_day=10_000 / 1.05, history=history)
    page = lena.get("/dashboard").text
    assert table_rows(page, "#costs")["10% (yours)"] == ["2,900 decisions (14.5 hours) a day"]
    assert 'points="0.0,33.3 300.0,50.0"' in page and 'points="0.0,90.0 300.0,50.0"' in page


def test_a_forum_with_planted_errors_stands_out_and_the_others_do_not(site, monkeypatch):
    lines, truth = forums(480, {"cars": 0.04, "news": 0.04, MARKUP: 0.35, "pets": 0.04})
    site.queue.add(*lines, accepted("alone", fields={"forum": "tiny"}), accepted("bare"))
    review(site.queue, truth)
    lena = site.lead()
    page = lena.get("/dashboard/details?by=forum").text
    rows = table_rows(page, "#groups")
    assert [name for name, cells in rows.items() if "▲" in "".join(cells)] == [MARKUP]
    assert rows["tiny"][1] == rows["(no value)"][1] == "too few to tell (no labels)"
    assert "<img src=x" not in page
    assert "latest texts has the field “nope”" in words(lena.get("/dashboard/details?by=nope").text)

    monkeypatch.setattr(views, "GROUP_TEXTS", 100)
    assert "has the latest 100 texts" in words(lena.get("/dashboard/details?by=forum").text)


def test_by_group_starts_on_a_field_whose_values_repeat(sqlite_site):
    sqlite_site.queue.add(
        *(line(str(n), fields={"title": f"No. {n}", "forum": n % 2}) for n in range(8))
    )
    page = BeautifulSoup(sqlite_site.lead().get("/dashboard/details").text, "html.parser")
    assert [option.text for option in page.select("#groups option")] == ["forum", "title"]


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
    found = tiles(lena.get("/dashboard/details").text)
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
    assert words(page).index("Warning: No worker is running") < words(page).index(
        "Nothing is guaranteed"
    )
    assert "Warning: No worker is running" in queue.run("stats").output


def test_in_a_browser_it_fits_and_keeps_text_as_text(chromium, sqlite_site):
    from axe_playwright_python.sync_playwright import Axe

    queue, long = sqlite_site.queue, MARKUP + "long" * 30
    lines, truth = forums(200, {"cars": 0.02, long: 0.5}, labels=["calm", "rude", long])
    queue.add(*lines)
    review(queue, truth)
    limit = Limit(long, 0.3)
    history = [
        {"at": now() - timedelta(days=x), "no_person": 0.3, "bounds": [(limit, 0.2)]}
        for x in (1, 0)
    ]
    learned(queue, FIRST)
    learned(
        queue, SECOND, limits=[{"limit": limit, "bound": 0.2, "costs": {0.3: 0.5}}], history=history
    )
    with queue.database.write() as session:
        session.execute(update(Learning).values(limits={"max_miss": {long: 0.3}}))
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
        for path, part in (("", ".guarantee"), ("/details?by=forum", "#labels")):
            page.goto(f"http://localhost/dashboard{path}")
            page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
            assert MARKUP in page.inner_text(part) and page.title().startswith("D")
            assert page.evaluate("document.documentElement.scrollWidth") == width
            violations = Axe().run(page).response["violations"]
            assert [x["id"] for x in violations if x["impact"] in ("serious", "critical")] == []
