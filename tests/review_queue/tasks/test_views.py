import html
import re

from sqlalchemy import select

from review_queue.db.models import Guidelines, Task
from review_queue.tasks import settings
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import line


def filled(page):
    """The task's form, as a browser would send it."""
    form = hidden_fields(page) | {
        "guidelines": html.unescape(
            re.search(r"<textarea[^>]*>(.*?)</textarea>", page, re.DOTALL)[1]
        ),
        "decisions": re.search(r'name="decisions"[^>]* value="(\d+)"', page)[1],
        "second_opinions": re.search(r'name="second_opinions"[^>]* value="([^"]*)"', page)[1],
        "labels": re.search(r'value="(\w+)" selected', page)[1],
        "show_columns": re.findall(r'name="show_columns" value="([^"]*)" checked', page),
    }
    return form | dict.fromkeys(re.findall(r'name="(\w+)" checked', page), "on")


def save(person, form=None, **edits):
    return person.post("/tasks/1", data=(form or filled(person.get("/tasks/1").text)) | edits)


def guidelines(queue):
    return queue.all(select(Guidelines.text).order_by(Guidelines.id))


def test_editing_a_task_keeps_every_version_and_a_repeat_adds_none(site):
    site.queue.add(line(guidelines="First"))
    lena = site.lead()
    form = filled(lena.get("/tasks/1").text)
    edits = {"guidelines": "Second", "decisions": 2, "labels": "several", "require_guarantee": "on"}
    assert [save(lena, form, **edits).status_code for _ in "12"] == [303, 303]
    refused = save(lena, decisions=0, guidelines="Third")
    assert ("from 1 to 9" in refused.text, filled(refused.text)["guidelines"]) == (True, "Third")
    assert guidelines(site.queue) == ["First", "Second"]
    (task,) = site.queue.all(select(Task))
    assert (task.decisions_needed, task.multi_label) == (2, True)
    assert (task.show_guess, task.require_guarantee, task.show_columns) == (False, True, None)
    assert 'type="checkbox" name="label"' in lena.get("/review").text


def test_a_stale_form_is_refused_and_comes_back_on_top_of_the_others_changes(site):
    site.queue.add(line(guidelines="First"))
    ada, ben = site.lead("ada"), site.lead("ben")
    old = filled(ada.get("/tasks/1").text)
    save(ben, decisions=3)
    site.queue.decide("mia", "a", "rude")

    refused = save(ada, old, guidelines="Mine")
    assert (refused.status_code, "changed the number of decisions" in refused.text) == (409, True)
    assert (guidelines(site.queue), site.queue.item("a").state) == (["First"], "open")
    assert save(ada, filled(refused.text)).status_code == 303
    assert guidelines(site.queue) == ["First", "Mine"]
    assert site.queue.all(select(Task.decisions_needed)) == [3]

    clash = save(ada, old, guidelines="His", decisions=3)
    assert "replaces theirs with yours for the guidelines" in clash.text
    assert save(ada, old).status_code == 303  # nothing edited, so nothing is set back
    assert (site.queue.all(select(Task.decisions_needed)), len(guidelines(site.queue))) == ([3], 2)


def test_lowering_says_first_how_many_items_it_settles(site, monkeypatch):
    monkeypatch.setattr(settings, "_SETTLED_AT_ONCE", 2)
    site.queue.add(*map(line, "abcd"))
    site.queue.need(3)
    for key in "abc":
        site.queue.decide("mia", key, "rude")
    site.queue.decide("omar", "c", "calm")
    lena = site.lead()
    asked = save(lena, decisions=1, guidelines="Kept")
    assert "settles 3 open items at once" in asked.text
    assert "2 will be final, and 1 will go to a lead" in asked.text
    assert (site.queue.feed(), guidelines(site.queue)) == ([], [])
    assert save(lena, filled(asked.text), confirmed=2).status_code == 409
    assert (
        "That settled 3 items"
        in lena.get(save(lena, filled(asked.text), confirmed=1).location).text
    )
    assert [site.queue.item(key).state for key in "abcd"] == ["decided"] * 2 + ["disputed", "open"]
    assert guidelines(site.queue) == ["Kept"]


def test_more_decisions_than_people_gives_a_warning_and_the_votes_so_far(sqlite_site):
    queue = sqlite_site.queue
    queue.add(line("a"), line("b"))
    lena = sqlite_site.lead()
    for name in ("mia", "omar", "noor"):
        queue.user(name)
    assert "can log in" not in lena.get(save(lena, decisions=4).location).text
    warning = "needs 5 decisions for each item, and only 4 people can log in"
    assert warning in lena.get(save(lena, decisions=5).location).text
    assert warning in lena.get("/tasks").text
    for name, label in (("mia", "rude"), ("omar", "spam")):
        queue.decide(name, "a", label, note=f"From {name}")
    listed = lena.get("/items?task=1&only=begun").text
    assert ("2 of 5 decisions" in listed, "Text b" in listed) == (True, False)
    votes = re.search(r'class="votes".*?</ul>', lena.get("/items/1").text, re.DOTALL)[0]
    assert all(word in votes for word in ("mia", "rude", "From omar", "spam"))


def test_a_lead_chooses_the_fields_that_moderators_see(site):
    fields = {"parent": "Said before", "answer": "GOLDEN", "votes": 7}
    site.queue.add(line(fields=fields, show_columns=["parent"]))
    lena, mia = site.lead(), site.moderator()

    def seen():
        page = mia.get("/review").text
        return [name for name in fields if f"<bdi>{name}</bdi>" in page]

    page = lena.get("/tasks/1").text
    assert (filled(page)["show_columns"], "GOLDEN" in page) == (["parent"], False)
    assert seen() == ["parent"]
    save(lena, show_columns=["votes"], column="later")
    assert (seen(), site.queue.all(select(Task.show_columns))) == (["votes"], [["votes", "later"]])
    save(lena, show_columns=[])
    assert seen() == []


def test_guidelines_keep_their_direction_marks_through_the_form(sqlite_site):
    text = "Keep \u2067שלום\u2069 & <this>"
    sqlite_site.queue.add(line(guidelines=f"{text}\0"))
    lena = sqlite_site.lead()
    save(lena, decisions=2)
    assert guidelines(sqlite_site.queue) == [f"{text}\0"]
    save(lena, guidelines=filled(lena.get("/tasks/1").text)["guidelines"] + "!")
    assert guidelines(sqlite_site.queue)[1] == f"{text}[U+0000]!"


def test_second_opinions_authors_and_grouping_are_set_in_the_form(sqlite_site):
    sqlite_site.queue.add(line())
    lena = sqlite_site.lead()
    for wrong in ("101", "nan", "some"):
        assert save(lena, second_opinions=wrong).status_code == 400
    save(lena, second_opinions="12.5", show_author="on", group_near_copies=[])
    shown = sqlite_site.queue.run("task", "show", "tone").output
    assert "Second opinions: 12.5%. Authors are shown. Near-copies are not grouped." in shown
