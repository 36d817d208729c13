import re

from sqlalchemy import select

from review_queue.db.models import Decision
from review_queue.intake.storing import store_lines
from review_queue.labels.importing import import_labels
from review_queue.review.decisions import Outcome
from tests.review_queue import samples
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import accepted, line


def test_adjudication_shows_every_decision_and_goes_from_one_to_the_next(site):
    samples.fill(site.queue)
    lena = site.lead()
    page = lena.get("/adjudicate", follow_redirects=True).text
    assert all(word in page for word in ("mia", "omar", "Aimed at a person.", "calidist"))
    form = hidden_fields(page) | {"label": 1, "note": "Agreed"}
    lena.post("/items/rule", data=form)
    page = lena.post("/items/rule", data=form, follow_redirects=True).text  # a double click
    assert "Is this a joke between them?" in page
    assert site.queue.item("c1").verdict == ["insult"]
    assert site.queue.all(select(Decision.guess_visible).where(Decision.note == "Agreed")) == [True]

    page = lena.post("/items/reopen", data=hidden_fields(page)).text
    page = lena.post("/items/reopen", data=hidden_fields(page), follow_redirects=True).text
    assert "Nothing needs a ruling" in page
    assert site.queue.item("c2").state == "open"


def test_a_ruling_that_comes_second_is_shown_again(site):
    site.queue.add(line())
    leo = site.lead("leo")
    form = leo.form("/items/1") | {"label": 1, "note": "My reasons"}
    site.queue.rule("a", "spam")
    page = leo.post("/items/rule", data=form).text
    assert "since you opened it" in page
    assert ">My reasons</textarea>" in page
    assert site.queue.item("a").verdict == ["spam"]


def test_the_list_keeps_its_filter_from_page_to_page(site):
    site.queue.add(*(line(str(n), text=f"{'cat' if n % 2 else 'dog'} & {n}") for n in range(120)))
    lena = site.lead()
    first = lena.get("/items", query_string={"q": "cat &", "state": "open"}).text
    second = lena.get(re.search(r'rel="next" href="([^"]*)', first)[1].replace("&amp;", "&")).text
    assert re.findall(r"</mark> &amp; (\d+)<", first + second) == [
        str(n) for n in range(119, 0, -2)
    ]
    lena.send("/settings", hide_text="on")
    assert "cat &amp;" not in lena.get("/items").text


def test_an_item_has_one_identifier_and_the_search_finds_it(sqlite_site):
    sqlite_site.queue.add(line("first"), line("post-007", 0.1, text="Words"))
    lena = sqlite_site.lead()
    pages = [lena.get("/review").text]
    lena.decide()
    pages += [lena.get(path).text for path in ("/review/2/why", "/items/2")]
    assert {re.search(r'item <bdi class="id">([^<]*)', page)[1] for page in pages} == {"post-007"}
    assert re.findall(r'/items/(\d+)"><bdi[^>]*>([^<]*)', lena.get("/items?q=post-007").text) == [
        ("2", "post-007")
    ]
    ruled = lena.post(
        "/items/rule", data=lena.form("/items/2") | {"label": 2}, follow_redirects=True
    )
    assert "Item post-007 has the verdict “spam”" in ruled.text


def test_reopening_says_first_what_it_voids(site):
    site.queue.add(line("a"), line("b"))
    site.queue.need(3)
    site.queue.decide("mia", "a", "rude")
    lena = site.lead()
    question = lena.post("/items/reopen", data=lena.form("/items/1") | {"note": "Why"})
    assert "1 decision given so far will no longer count" in question.text
    assert site.queue.item("a").votes == 1
    site.queue.decide("omar", "a", "rude")
    stale = lena.post("/items/reopen", data=hidden_fields(question.text))
    assert (stale.status_code, "is open, with 2 decisions" in stale.text) == (409, True)
    assert ">Why</textarea>" in stale.text
    question = lena.post("/items/reopen", data=hidden_fields(stale.text))
    for _ in "12":
        assert lena.post("/items/reopen", data=hidden_fields(question.text)).status_code == 303
    assert (site.queue.item("a").votes, site.queue.item("a").round) == (0, 1)


def test_a_repeated_ruling_reports_what_stands_now(site):
    site.queue.add(line())
    leo = site.lead("leo")
    form = leo.form("/items/1") | {"label": 1}
    leo.post("/items/rule", data=form, follow_redirects=True)
    site.queue.rule("a", "spam")
    assert (
        "has the verdict “spam”" in leo.post("/items/rule", data=form, follow_redirects=True).text
    )


def test_a_decided_item_ticks_its_labels(sqlite_site):
    sqlite_site.queue.add(line(multi_label=True))
    sqlite_site.queue.decide("mia", "a", "calm", "spam")
    assert re.findall(r'value="(\d)" checked', sqlite_site.lead().get("/items/1").text) == [
        "0",
        "2",
    ]


def test_undoing_rulings_goes_back_to_an_imported_verdict(site):
    queue = site.queue
    queue.add(line())
    late = queue.ticket("mia", "a")
    import_labels(queue.database, "tone", [("a", None, ["calm"])], origin="old.csv")
    assert queue.send(late, "spam") is Outcome.TOO_LATE
    for label in ("rude", "spam"):
        queue.rule("a", label)
    lena = site.lead()
    page = lena.get("/items/1").text
    for verdict, origin in (("rude", None), ("calm", "old.csv")):
        page = lena.post("/items/undo", data=hidden_fields(page), follow_redirects=True).text
        assert (queue.item("a").verdict, queue.item("a").verdict_origin) == ([verdict], origin)
    assert "from old.csv" in page


def test_an_items_page_has_its_earlier_texts_and_who_accepted_it(site):
    site.queue.add(line(text="As first written"))
    site.queue.decide("mia", "a", action="skip")
    edited = accepted(text="As edited", calibrator="0123456789ab", promised=True)
    with site.queue.database.write() as session:
        store_lines(session, [edited])
    page = site.lead().get("/items/1").text
    story = ("earlier round", "As first written", "calibrator 0123456789ab")
    assert [page.index(words) for words in story] == sorted(page.index(words) for words in story)
    assert "by the model, under a guarantee" in page
