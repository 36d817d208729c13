import html
import re
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import event, select, update

from review_queue import limits
from review_queue.db.columns import now
from review_queue.db.engine import open_database
from review_queue.db.models import Decision, Draft, Guidelines, Token
from review_queue.intake.storing import store_lines
from review_queue.labels import changes
from review_queue.review import tickets
from review_queue.review.decisions import Outcome
from tests.review_queue import samples
from tests.review_queue.serving import NEXT_PAGE, hidden_fields
from tests.review_queue.support import Queue, audited, line
from tests.review_queue.web.site import Site


def decisions(site):
    return site.queue.all(select(Decision).order_by(Decision.id))


def test_a_decision_records_who_when_how_long_and_which_guidelines(site):
    site.queue.add(line(guidelines="First"))
    mia = site.moderator()
    start = now()
    form = mia.form()
    site.queue.add(line("b", guidelines="Second"))
    forged = {"created_at": "2001-01-01", "seconds": 999, "user_id": 7}
    assert (
        mia.post("/review", data=form | {"label": 1, "note": " a\r\nb "} | forged).status_code
        == 303
    )
    (decision,) = decisions(site)
    assert (decision.user_id, decision.labels, decision.note) == (1, ["rude"], "a\nb")
    assert start < decision.created_at < now()
    assert 0 < decision.seconds <= (now() - start).total_seconds()
    shown = select(Guidelines.text).where(Guidelines.id == decision.guidelines_id)
    assert (site.queue.all(shown), decision.guess_visible) == (["First"], False)


def test_the_page_is_the_same_whatever_the_guess_the_gold_or_the_sample():
    pages = []
    sampled = audited(label="spam", gold=["rude"], fields={"gold": "rude"}, **samples.WHY)
    for n, prediction in enumerate((line(), sampled, line(reason="sample", priority=3))):
        with open_database(f"{n}.db") as database:
            site = Site(Queue(database))
            site.queue.add(prediction)
            page = site.moderator().get("/review").text
            with site.app.app_context():
                ticket = tickets.read(hidden_fields(page)["ticket"])
        varying = r'(csrf_token" value|ticket" value|data-account|data-shown)="[^"]*'
        pages.append(
            (re.sub(varying, "", page), replace(ticket, shown_at=0, nonce="", item_state=""))
        )
    assert pages[0] == pages[1] == pages[2]


def test_the_guess_is_hidden_until_the_decision_and_recorded_once_seen(site):
    site.queue.add(audited(gold=["GOLDEN"], **samples.WHY))
    mia = site.moderator()
    assert mia.get("/review/1/why").status_code == 403
    mia.decide(action="skip")
    assert mia.get("/review/1/why").status_code == 403
    mia.send("/review/skipped")
    mia.decide(1)
    why = mia.get("/review/1/why").text
    for shown in ("calidist", "33%", "okay", "flipped", "<polyline", "orthogonal drift"):
        assert shown in why
    assert "GOLDEN" not in why + site.lead().get("/items/1").text
    assert "audit" not in why
    mia.post("/review/undo", data=mia.form())
    mia.decide(0)
    assert [x.guess_visible for x in decisions(site) if x.kind == "label"] == [False, True]


def test_a_guess_shown_by_the_task_or_on_a_leads_page_is_recorded(site):
    site.queue.add(line("a"), line("b"))
    lena = site.lead()
    assert "calm" not in lena.get("/items").text.partition("<tbody>")[2]
    lena.get("/items/1")
    lena.decide()
    site.queue.run("task", "set", "tone", "--guess", "shown")
    mia = site.moderator()
    assert "The model's guess" in mia.get("/review").text
    mia.decide()
    assert [x.guess_visible for x in decisions(site)] == [True, True]


def test_an_empty_page_says_why(site):
    mia, omar = site.moderator(), site.moderator("omar")

    def heading(person):
        return re.search("<h1>(.*)</h1>", person.get("/review").text)[1]

    assert heading(mia) == "The queue is empty"
    site.queue.add(line())
    site.queue.need(2)
    omar.get("/review")
    assert heading(mia) == "Others are holding every open item"
    omar.decide(action="skip")
    assert heading(omar) == "Only items that you skipped are left"
    mia.decide()
    assert heading(mia) == "You have done your part"
    omar.send("/review/skipped")
    omar.decide()
    assert heading(mia) == "All done"


def test_double_click_and_back_button_make_one_decision(site):
    site.queue.add(line("a"), line("b"))
    mia = site.moderator()
    form = mia.form()
    assert [mia.post("/review", data=form | {"label": 1}).status_code for _ in "12"] == [303, 303]
    back = mia.post("/review", data=form | {"label": 2, "note": "Second thoughts"})
    assert (back.status_code, "Second thoughts" in back.text) == (409, True)
    assert [x.labels for x in decisions(site)] == [["rude"]]


@pytest.mark.parametrize("how", ["expired", "cookie gone", "logged in again in another tab"])
def test_a_decision_survives_the_end_of_the_login(site, how):
    site.queue.add(line(multi_label=True))
    mia = site.moderator()
    form = mia.form() | {"label": [1, 2], "note": 'Two\nlines, "<b>"'}
    if how == "expired":
        with site.queue.database.write() as session:
            session.execute(update(Token).values(expires_at=now() - timedelta(seconds=1)))
    elif how == "cookie gone":
        mia = site.nobody()
    else:
        mia.log_in("mia")

    page = mia.post("/review", data=form).text
    if how != "logged in again in another tab":
        page = mia.log_in("mia", "a slip", **hidden_fields(page)).text
        page = mia.log_in("mia", **hidden_fields(page)).text
    assert ("Save it now" in page, decisions(site)) == (True, [])
    again = hidden_fields(page) | {"label": re.findall(r'name="label" value="(\d)"', page)}
    assert mia.post("/review", data=again).status_code == 303
    assert [(x.labels, x.note) for x in decisions(site)] == [(["rude", "spam"], form["note"])]


def test_only_our_own_forms_are_carried_through_a_login(sqlite_site):
    sqlite_site.queue.user("lena", "lead")
    person = sqlite_site.nobody()
    assert person.post("/tasks/1", headers={"Sec-Fetch-Site": "cross-site"}).location == "/login"
    for path in ("/users", "//review", "https://example.org/review"):
        assert person.log_in("lena", unsent=f'["{path}", [["role", "lead"]]]').status_code == 303


def test_a_decision_is_offered_again_while_sqlite_is_busy(sqlite_queue):
    sqlite_queue.add(line())
    with open_database(sqlite_queue.url, wait_seconds=0.05) as database:
        mia = Site(Queue(database)).moderator()
        form = mia.form() | {"label": 1, "note": "Kept"}
        with sqlite_queue.database.write() as session:
            session.connection()
            busy = mia.post("/review", data=form)
        assert (busy.status_code, "Text a" in busy.text, "rude" in busy.text) == (503, True, True)
        mia.post("/review", data=hidden_fields(busy.text))
    assert sqlite_queue.all(select(Decision.note)) == ["Kept"]


def test_a_decision_is_offered_again_while_postgresql_is_down(postgresql_queue, cluster):
    postgresql_queue.add(line())
    mia = Site(postgresql_queue).moderator()
    form = mia.form() | {"label": 1, "note": "Kept"}
    name = postgresql_queue.database.url.database
    cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    try:
        ours = f"FROM pg_stat_activity WHERE datname = '{name}'"
        cluster.execute(f"SELECT pg_terminate_backend(pid, 10000) {ours}")
        down = mia.post("/review", data=form)
    finally:
        cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert down.status_code == 503
    mia.post("/review", data=hidden_fields(down.text))
    assert postgresql_queue.all(select(Decision.note)) == ["Kept"]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"label": []}, "Choose a label"),
        ({"label": 3}, "Choose a label"),
        ({"label": -1}, "Choose a label"),
        ({"label": [0, 1]}, "takes one label"),
        ({"note": "Mine" * 1251}, "limit is 5,000"),
        ({"action": "ruling"}, "must be label"),
        ({"ticket": "made up"}, "not made by this queue"),
    ],
)
def test_a_refused_decision_keeps_its_note(sqlite_site, fields, problem):
    sqlite_site.queue.add(line())
    response = sqlite_site.moderator().decide(**{"note": "Mine"} | fields)
    assert (response.status_code, decisions(sqlite_site)) == (400, [])
    assert problem in response.text
    assert "Mine" in response.text


def test_an_oversized_form_is_refused(sqlite_site):
    response = sqlite_site.moderator().decide(note="x" * limits.FORM_BYTES)
    assert (response.status_code, "larger than 1 MB" in response.text) == (413, True)


def test_a_ticket_is_only_for_the_person_who_was_shown_it(sqlite_site):
    sqlite_site.queue.add(line())
    ticket = sqlite_site.moderator().form()["ticket"]
    assert sqlite_site.moderator("omar").decide(ticket=ticket).status_code == 403


def test_a_label_means_what_was_shown_though_a_new_run_reorders_them(site):
    site.queue.add(line())
    mia = site.moderator()
    form = mia.form()
    site.queue.add(line(labels=["spam", "calm", "rude"]))
    mia.post("/review", data=form | {"label": 0})
    assert site.queue.item("a").verdict == ["calm"]


def test_undo_gives_back_the_item_and_the_note(site):
    site.queue.add(line("a"), line("b"))
    mia = site.moderator()
    mia.decide(note="Unsure")
    page = mia.post("/review/undo", data=mia.form(), follow_redirects=True).text
    assert "Text a" in page
    assert ">Unsure</textarea>" in page


def test_the_script_gets_the_next_item_from_one_short_transaction(site):
    site.queue.add(line("a"), line("b"))
    mia = site.moderator()
    form, statements, commits = mia.form() | {"label": 1}, [], []
    engine = site.queue.database.engine
    listeners = {
        "before_cursor_execute": lambda *x: statements.append(x[2]),
        "commit": lambda connection: commits.append(connection),
    }
    for name, listener in listeners.items():
        event.listen(engine, name, listener)
    try:
        answer = mia.post("/review", data=form, headers=NEXT_PAGE)
    finally:
        for name, listener in listeners.items():
            event.remove(engine, name, listener)
    assert (answer.status_code, answer.headers["Content-Location"]) == (200, "/review")
    assert ("Text b" in answer.text, site.queue.item("a").verdict) == (True, ["rude"])
    assert (len(statements), len(commits)) == (10 if site.queue.database.file else 11, 1)
    again = mia.post("/review", data=form, headers=NEXT_PAGE).text
    assert ("Text b" in again, hidden_fields(again)["decision"]) == (True, "1")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"reason": "low confidence"}, "not sure enough"),
        ({"reason": "always review"}, "must always confirm"),
        ({"reason": "not read whole"}, "too long for the model"),
        ({"reason": "audit", "audit": True, "review_probability": 0.1}, "drawn at random"),
        ({"reason": "our rule 7"}, "the reason “our rule 7”"),
        ({}, "gave no reason"),
    ],
)
def test_why_flagged_gives_the_reason_first_and_sorts_the_silent_vote(sqlite_site, fields, words):
    votes = [{"token": f"word{n}", "label": "calm", "share": n / 99} for n in range(13)]
    sqlite_site.queue.add(line(explanation={"silent_vote": votes}, **fields))
    mia = sqlite_site.moderator()
    assert words not in mia.get("/review").text
    mia.decide()
    page = mia.get("/review/1/why").text
    assert page.index(words) < page.index("Text a")
    assert re.findall(r"word(\d+)", page) == [str(n) for n in range(12, 0, -1)]


def test_undo_goes_on_past_what_cannot_be_undone(site):
    site.queue.add(*map(line, "abcd"))
    mia = site.moderator()
    for action in ("label", "label", "skip"):
        mia.decide(action=action)
    assert site.queue.claim("omar") == "c"
    site.queue.rule("b", "spam")
    page = mia.get("/review").text
    for words in ("Someone else has it now", "cannot be undone", "Text a"):
        page = mia.post("/review/undo", data=hidden_fields(page), follow_redirects=True).text
        assert words in page


def test_undo_brings_back_an_item_of_another_task_and_keeps_the_filter(site):
    site.queue.add(line("a"), line("b", task="other"))
    mia = site.moderator()
    mia.decide()
    undone = mia.post("/review/undo", data=mia.form("/review?task=2"), follow_redirects=True)
    assert ("Text a" in undone.text, undone.request.args["task"]) == (True, "2")
    answer = mia.post("/review", data=hidden_fields(undone.text) | {"label": 1}, headers=NEXT_PAGE)
    assert ("Text b" in answer.text, answer.headers["Content-Location"]) == (True, "/review?task=2")


def test_a_draft_that_arrives_late_is_dropped(site):
    site.queue.add(line("a"))
    mia = site.moderator()
    page = mia.get("/review").text
    shown = int(re.search(r'data-shown="(\d+)', page)[1])

    def drafts_after(note, milliseconds):
        form = hidden_fields(page) | {"note": note, "label": 2, "edited": shown + milliseconds}
        assert mia.post("/review/draft", data=form).status_code == 204
        return [(x.labels, x.note) for x in site.queue.all(select(Draft))]

    assert drafts_after("Second", 2) == drafts_after("First", 1) == [(["spam"], "Second")]
    mia.post("/review", data=hidden_fields(page) | {"label": 1})
    assert drafts_after("Third", 3) == []


def test_a_skipped_item_comes_back_with_its_draft(sqlite_site):
    sqlite_site.queue.add(line("a"))
    mia = sqlite_site.moderator()
    note = "See \u2067שלום\u2069"
    mia.decide(2, action="skip", note=note)
    page = html.unescape(mia.get(mia.send("/review/skipped").location).text)
    assert (f">{note}</textarea>" in page, 'value="2" checked' in page) == (True, True)


def test_a_form_from_before_a_merge_does_not_save_the_label_now_in_its_place(site):
    site.queue.add(line())
    mia = site.moderator()
    form = mia.form() | {"label": 1, "note": "Kept"}
    changes.merge(site.queue.database, "tone", "rude", "calm")
    page = mia.post("/review", data=form).text
    assert ("Choose again" in page, ">Kept</textarea>" in page, decisions(site)) == (True, True, [])


def test_an_appeal_goes_to_someone_else_with_its_reason(site):
    site.queue.add(line())
    mia, omar = site.moderator(), site.moderator("omar")
    mia.decide(1)
    token = {"Authorization": f"Bearer {site.queue.token()}"}
    appeal = {"task": "tone", "id": "a", "reason": "It was a <i>joke</i>"}
    assert site.nobody().post("/api/v1/appeals", json=appeal, headers=token).status_code < 300
    assert "You have done your part" in mia.get("/review").text
    assert site.queue.decide("mia", "a", "rude") is Outcome.TOO_LATE
    assert "It was a &lt;i&gt;joke" in omar.get("/review").text
    omar.decide(0)
    assert "author appealed" in omar.get("/review/1/why").text
    assert "against rude, by a person" in site.lead().get("/items/1").text


def test_a_later_run_hides_a_field_also_of_an_item_that_has_a_vote(sqlite_site):
    queue, fields = sqlite_site.queue, {"parent": "Said before", "answer": "GOLDEN"}
    queue.add(line(fields=fields, show_columns=["parent", "answer"]))
    queue.need(2)
    queue.decide("omar", "a", "rude")
    queue.add(line(fields=fields, show_columns=["parent"]))
    page = sqlite_site.moderator().get("/review").text
    assert ("Said before" in page, "GOLDEN" in page) == (True, False)


def test_a_note_about_a_text_that_was_edited_is_given_back_and_not_attached(sqlite_site):
    queue = sqlite_site.queue
    queue.add(line(text="Old"))
    mia = sqlite_site.moderator()
    form = mia.form() | {"label": 1, "note": "About the old"}
    with queue.database.write() as session:
        store_lines(session, [line(text="New")])
    answer = mia.post("/review", data=form)
    assert (answer.status_code, "About the old" in answer.text) == (409, True)
    assert "About the old" not in mia.get("/review").text
    assert queue.item("a").votes == 0


def test_switching_task_gives_the_held_item_back(site):
    site.queue.add(line("a"), line("b", task="other"))
    mia = site.moderator()
    mia.get("/review")
    assert "Text b" in mia.get("/review?task=2&switch=", follow_redirects=True).text
    assert site.queue.claim("omar") == "a"


def test_a_decision_on_a_purged_item_is_explained(site):
    site.queue.add(line())
    mia = site.moderator()
    form = mia.form()
    site.queue.run("purge", "--id", "a", "--yes")
    assert "was purged" in mia.post("/review", data=form | {"label": 0}, follow_redirects=True).text
    assert "has been purged" in site.lead().get("/items/1").text


def test_hostile_text_is_shown_as_text_on_every_page(site):
    bad = "\"'><script>{{7*7}}{% x %}\u202e\u2069\0\ud83d"
    why = {
        "silent_vote": [{"token": bad, "label": bad, "share": 2}],
        "hints": [{"style": bad, "hinted": bad, "answer": bad, "confidence": 1, "flipped": True}],
        "alarms": [{"layer": 99, "feature": bad, "contribution": 0}],
        "trajectory": [-7],
    }
    everywhere = dict.fromkeys(("task", "text", "label", "guidelines", "reason", "method"), bad) | {
        "labels": [bad, *"abcdefghij"],
        "descriptions": {bad: bad},
        "synonyms": {bad: [bad]},
        "methods": {bad: {"label": bad, "confidence": 0}},
        "source": {"model": bad},
        "explanation": why,
    }
    site.queue.add(line(bad, **everywhere), line("b", **everywhere), line(task="other"))
    lead = site.lead("<script>{{7*7}}")
    site.queue.decide("<script>{{7*7}}", bad, bad, note=bad)
    for path in (
        "/review",
        "/review/1/why",
        "/items",
        "/items/1",
        "/dashboard",
        "/tasks",
        "/tasks/1",
    ):
        page = lead.get(path).text
        assert not re.search("<script>|[\u202e\u2069\0]", page), path
        assert "\"'><script>{{7*7}}{% x %}[U+202E][U+2069][U+0000][U+D83D]" in html.unescape(page)
