import re

from sqlalchemy import select

from review_queue.models import Decision, Guidelines, Task, User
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


def test_editing_a_task_keeps_every_version_and_notices_another_editor(site):
    site.queue.add(line(guidelines="First"))
    lena = site.lead()
    form = lena.form("/tasks/1") | {"decisions": 2, "labels": "several"}
    assert lena.post("/tasks/1", data=form | {"guidelines": "Second"}).status_code == 303
    clash = lena.post("/tasks/1", data=form | {"guidelines": "Mine", "decisions": 3})
    assert "changed while you edited" in clash.text
    assert ">Mine</textarea>" in clash.text
    assert "from 1 to 9" in lena.post("/tasks/1", data=form | {"version": 2, "decisions": 0}).text
    assert site.queue.all(select(Guidelines.text).order_by(Guidelines.id)) == ["First", "Second"]
    (task,) = site.queue.all(select(Task))
    assert (task.decisions_needed, task.multi_label, task.show_guess) == (2, True, False)
    assert 'type="checkbox" name="label"' in lena.get("/review").text


def test_the_list_keeps_its_filter_from_page_to_page(site):
    site.queue.add(*(line(str(n), text=f"{'cat' if n % 2 else 'dog'} & {n}") for n in range(120)))
    lena = site.lead()
    first = lena.get("/items", query_string={"q": "cat &", "state": "open"}).text
    second = lena.get(re.search(r'rel="next" href="([^"]*)', first)[1].replace("&amp;", "&")).text
    assert re.findall(r"&amp; (\d+)<", first + second) == [str(n) for n in range(119, 0, -2)]
    lena.send("/settings", hide_text="on")
    assert "cat &amp;" not in lena.get("/items").text


def test_the_dashboard(site):
    lena = site.lead()
    assert "Nothing is waiting" in lena.get("/dashboard").text
    samples.fill(site.queue)
    page = lena.get("/dashboard?task=1").text
    tiles = dict(re.findall(r'<h2>([^<]*)</h2>\s*<p class="value">([^<]*)', page))
    del tiles["Oldest item"]
    # α: 10 values (6 fine, 2 insult, 2 spam), and 2 of the 5 pairs differ: 1 − 9·4/56.
    assert tiles == {
        "Backlog": "3",
        "Accepted": "12%",
        "Audited error rate": "0%",
        "Model overruled": "33%",
        "Agreement": "0.36",
    }
    assert "interval 0% to 79%" in page


def test_managing_users(site):
    lena = site.lead()
    mia = site.queue.user("mia")
    assert "only lead" in lena.send("/users/1", action="disable").text
    assert "already a user" in lena.send("/users", name="ＭＩＡ", role="lead").text
    assert "printable" in lena.send("/users", name="a\u202eb", role="lead").text
    assert "role must be" in lena.send("/users", name="b", role="admin").text
    lena.send(f"/users/{mia}", action="lead")
    token = re.search(r'class="secret">([^<]*)', lena.send(f"/users/{mia}", action="api").text)[1]
    headers = {"Authorization": f"Bearer {token}"}
    assert site.nobody().get("/api/v1/health", headers=headers).json["status"] == "ok"
    lena.send(f"/users/{mia}", action="revoke")
    assert site.nobody().get("/api/v1/health", headers=headers).status_code == 401
    assert site.queue.all(select(User.role)) == ["lead", "lead"]
