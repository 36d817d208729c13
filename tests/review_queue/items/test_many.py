"""The list of items: authors, appeals, unscored texts, and one ruling on a selection."""

import html
import re

from sqlalchemy import select

from review_queue.db.models import Base, Item
from tests.review_queue.posting import Hand, Platform, set_up, text
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import accepted, line


def selection(lead, path="/items", label="spam"):
    page = lead.get(path).text
    marks = re.findall(r'name="with" value="([^"]*)', page)
    return hidden_fields(page) | {"with": marks, "verdict": f'"{label}"'}


def finals(queue):
    return {x.key: x.final for x in queue.all(select(Item))}


def test_a_ruling_on_many_counts_once_spares_what_changed_and_is_undone_as_one(site):
    queue, lena = site.queue, site.lead()
    same = {"text": "The same"}
    queue.add(line("a"), accepted("b"), line("c"), line("d", **same), line("e", **same))
    queue.add(line("edited"), line("odd", labels=["calm", "odd"]), line("appealed"))
    queue.decide("mia", "c", "rude")
    before, form = finals(queue), selection(lena)
    queue.add_live(line("edited", text="Other words"))
    for words in ("You ruled on 6 items. 2 had changed", "had been saved already"):
        assert words in lena.post("/items/many", data=form, follow_redirects=True).text
    assert {key for key, final in finals(queue).items() if final != ["spam"]} == {"edited", "odd"}
    assert [queue.item(key).copy_of for key in "abcde"] == [None, 1, 1, 1, 1]
    assert [x.get("copy_of") for x in queue.export().values()] == [None, *"aaaaa"]

    queue.rule("appealed", "calm")
    assert (queue.item("appealed").copy_of, queue.item("b").final) == (None, ["spam"])
    undo = lena.form("/items") | {"decision": 2}
    assert (
        "on 5 items is withdrawn"
        in lena.post("/items/many/undo", data=undo, follow_redirects=True).text
    )
    assert finals(queue) == before | {"appealed": ["calm"]}
    assert {key: final for key, final, _ in queue.feed()}.items() <= finals(queue).items()


def test_a_refused_ruling_keeps_the_selection(sqlite_site):
    sqlite_site.queue.add(line("a"), line("b"))
    lena = sqlite_site.lead()
    form = selection(lena) | {"note": "Mine"}
    page = lena.post("/items/many", data=form | {"verdict": "{"}).text
    assert ("Choose a label" in page, 'value="Mine"' in page) == (True, True)
    assert len(re.findall(r'name="with"[^>]*checked', page)) == 2
    for wrong in ([], ["x:1"], [f"{n}:x" for n in range(501)]):
        assert lena.post("/items/many", data=form | {"with": wrong}).status_code == 400
    assert set(finals(sqlite_site.queue).values()) == {None}


def test_an_authors_record_their_watch_and_their_purge(site):
    set_up(site.queue)
    queue, platform, lena, mia = site.queue, Platform(site), site.lead(), site.moderator()
    platform.post(*(text(key, author="SECRET77") for key in "abc"), text("other", author="u2"))
    Hand(queue).score()
    assert len(selection(lena, "/items?author=SECRET77")["with"]) == 3
    queue.rule("a", "spam")
    lena.send("/authors/1?author=SECRET77", action="watch")
    platform.post(text("d", author="SECRET77"), text("e", author="u2"))
    Hand(queue).score()
    assert [platform.item(key)["reason"] for key in "de"] == ["watched author", None]
    assert "SECRET77" not in mia.get("/review").text
    assert "SECRET77" in lena.get("/tasks/1").text
    queue.run("task", "set", "tone", "--author", "shown")
    record = " ".join(re.sub("<[^>]*>", "", mia.get("/review").text).split())
    assert "SECRET77 with 3 other texts People said spam × 1 The model said calm × 2" in record

    platform.report("other", "SECRET words", reporter="SECRET77")
    platform.post(text("f", author="SECRET77"), text("b", text="SECRET edit"))
    assert (
        "Purged 4 items and 2 unscored"
        in queue.run("purge", "--author", "SECRET77", "--yes").output
    )
    with queue.database.read() as session:
        rows = [list(map(tuple, session.execute(select(x)))) for x in Base.metadata.sorted_tables]
    assert "SECRET" not in repr(rows)
    assert sorted(queue.export(everything=True)) == ["e", "other"]
    assert queue.export(everything=True)["e"]["author"] == "u2"


def test_an_unscored_text_is_found_and_a_waiting_edit_shows(sqlite_site):
    set_up(sqlite_site.queue)
    platform, lena = Platform(sqlite_site), sqlite_site.lead()
    platform.post(text("old"))
    Hand(sqlite_site.queue).score("review")
    platform.post(text("new", text="Not read yet"), text("old", text="Reworded", version=2))
    assert "Not read yet" in lena.get("/items?q=new").text
    assert re.search("waits for the model, as version 2.*Reworded", lena.get("/items/1").text, re.S)
    assert "A newer wording waits" in lena.get("/review").text


def test_an_appeal_is_served_early_is_listed_and_goes_to_a_lead_if_nobody_may_take_it(site):
    queue, platform, lena = site.queue, Platform(site), site.lead()
    queue.add(*(line(key, 0.9) for key in "ab"), line("doubtful", 0.01))
    queue.user("omar")
    for key in "ab":
        queue.decide("mia", key, "rude")
    queue.decide("lena", "a", "rude")
    queue.rule("b", "rude")
    platform.appeal("a")
    assert (queue.claim("omar"), queue.item("a").state) == ("a", "open")
    queue.run("user", "set", "omar", "--disable")
    platform.appeal("b")
    assert [queue.item(key).state for key in "ab"] == ["disputed"] * 2
    assert "Too few people" in lena.get("/adjudicate", follow_redirects=True).text
    assert len(selection(lena, "/items?only=appealed")["with"]) == 2


def test_the_history_keeps_what_the_platform_was_told_with_its_time(site):
    queue, lena = site.queue, site.lead()
    queue.add(accepted("a", promised=True))
    queue.rule("a", "rude")
    queue.undo_ruling()
    queue.reopen("a")
    page = lena.get("/items/1").text
    entries = re.findall("<li.*?</li>", page[page.index("History") :], re.S)
    said = [
        " ".join(html.unescape(re.sub("<time.*?</time>|<[^>]*>", "", x)).split()) for x in entries
    ]
    by_model = "calm · by the model · 90% confidence · no calibrator · under a guarantee"
    assert [x.partition(" · took")[0] for x in said[:8]] == [
        *("Enqueued", f"The model's label was accepted: {by_model}"),
        *("lena ruled rude", "The platform was told: rude · by a person"),
        *("lena undid their decision", f"The platform was told: {by_model}"),
        *("lena reopened it", "The platform was told that it has no labels"),
    ]
