import re

from sqlalchemy import select

from review_queue.db.models import Decision
from tests.review_queue import samples
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import line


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
    assert re.findall(r"&amp;</mark> (\d+)<", first + second) == [str(n) for n in range(119, 0, -2)]
    lena.send("/settings", hide_text="on")
    assert "cat &amp;" not in lena.get("/items").text
