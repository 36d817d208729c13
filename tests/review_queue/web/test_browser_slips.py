"""Slips of the hand, the Back button and small screens must neither lose nor invent a decision."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete, select, update

from review_queue import limits
from review_queue.db.models import Task, Token, User
from tests.review_queue import samples
from tests.review_queue.support import PASSWORD, audited, line
from tests.review_queue.web.browsing import fill_in, log_in, ready, turn

LAPTOP = {"viewport": {"width": 1366, "height": 657}}
PHONE = {"viewport": {"width": 390, "height": 500}, "has_touch": True, "is_mobile": True}


def feelings(*keys, **fields):
    return [line(key, label="joy", **samples.FEELINGS | fields) for key in keys]


def test_a_task_form_that_is_reached_by_back_is_refused_with_its_input(tab):
    tab.queue.add(line("a"))
    page = tab.start("lena", "/tasks/1")
    page.get_by_label("Guidelines", exact=False).first.fill("Mine")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    page.goto(f"{tab.url}/users")
    tab.queue.run("task", "set", "tone", "--guidelines", "-", "--labels", "one", stdin="Theirs")
    page.go_back()
    page.go_back()
    ready(page)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    expect(page.locator("[name=guidelines]")).to_have_value("Mine")
    assert "Theirs" in tab.queue.run("task", "show", "tone").output
    assert tab.queue.all(select(Task.multi_label)) == [False]


def test_a_tap_on_a_message_presses_nothing_under_it(open_tab):
    tab = open_tab(**PHONE)
    tab.queue.add(line("a"))
    page = tab.start()
    ready(page)
    page.get_by_role("button", name="Save").tap()
    page.evaluate("scrollTo(0, 0)")
    box = page.get_by_role("alert").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    assert page.evaluate(f"document.elementsFromPoint({x}, {y}).some(x => x.matches('.choice'))")
    page.touchscreen.tap(x, y)
    assert page.evaluate("document.body.ariaBusy") is None
    assert (tab.made(), tab.form()) == ([], ([], ""))


def test_save_takes_the_label_that_is_typed_and_marked(tab):
    tab.queue.add(*feelings("a", "b", multi_label=False))
    page = tab.start()
    save = page.get_by_role("button", name="Save")
    for typed in ("sad", "gri"):
        ready(page)
        page.keyboard.type(typed)
        save.click()
        expect(page.locator(".text")).to_have_text("Text b")
        turn(page, "<")
    page.keyboard.type("zzz")
    save.click()
    expect(page.get_by_role("alert")).to_have_text("No label matches what you typed.")
    assert [labels for _, labels, _ in tab.made()] == [["sadness"], None, ["grief"], None]


def test_undo_names_its_item_and_is_not_offered_after_a_reopening(tab):
    tab.queue.add(*map(line, "abc"))
    for key in "abc":
        tab.queue.decide("mia", key, action="escalate")
    page = tab.start("lena", "/adjudicate")
    turn(page, "2")
    expect(page.locator(".previous")).to_contain_text("Your last ruling, on a: rude")
    turn(page, "r")
    turn(page, "Enter")
    expect(page.locator(".text")).to_have_text("Text c")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    page.keyboard.press("u")
    assert tab.queue.item("a").verdict == ["rude"]


def test_why_flagged_is_true_and_in_plain_words(tab):
    votes = [("rude", "spam", 0.5), ("ad", "spam", 0.3), ("mild", "calm", 0.2)]
    explanation = {"silent_vote": [dict(token=t, label=x, share=s) for t, x, s in votes]}  # noqa: C408
    methods = {"calidist": {"label": "calm", "confidence": 0.4}}
    tab.queue.add(audited("a", explanation=explanation, methods=methods, method="calidist"))
    page = tab.start()
    turn(page, "2")
    turn(page, "w")
    expect(page.locator(".reason")).to_contain_text("drawn at random")
    expect(page.locator("main")).not_to_contain_text("Nothing was wrong")
    expect(page.get_by_role("cell", name="After misleading hints")).to_be_visible()
    words = page.locator("section:has-text('nearly said') td:first-child")
    assert words.all_inner_texts() == ["mild", "ad"]


@pytest.mark.parametrize("fields", [{}, {"label": "joy", **samples.FEELINGS}], ids=["3", "28"])
def test_a_comment_is_whole_on_a_laptop(open_tab, fields):
    tab = open_tab(**LAPTOP)
    context = {"fields": {"parent": "Said before"}, "show_columns": ["parent"]}
    texts = ("\n \n\u200b\n" * 40 + "Hidden" + "\n" * 40 + "away", "A word or two. " * 15)
    tab.queue.add(*(line(str(n), text=x, **context, **fields) for n, x in enumerate(texts)))
    page = tab.start()
    for _ in texts:
        ready(page)
        assert page.eval_on_selector(".text", "box => box.scrollHeight <= box.clientHeight")
        expect(page.get_by_role("button", name="Escalate")).to_be_in_viewport(ratio=1)
        turn(page, ">" if fields else "s")


def test_a_note_goes_where_it_was_meant_whole(tab):
    tab.queue.add(*map(line, "abcd"))
    tab.page.clock.install()
    page = tab.start()
    ready(page)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    page.keyboard.press("2")
    expect(page.locator(".text")).to_have_text("Text b")
    page.clock.run_for(600)
    page.keyboard.type("nlate")
    expect(page.locator(".text")).to_have_text("Text a")
    page.clock.resume()
    page.keyboard.press("Escape")
    expect(page.locator(".text")).to_have_text("Text b")
    assert (tab.made(), tab.form()) == ([("label", ["rude"], "late")], ([], ""))

    tab.write_note("Begun")
    page.reload()
    ready(page)
    page.keyboard.type("n, then more")
    assert tab.form() == ([], "Begun, then more")
    page.keyboard.insert_text("x" * limits.NOTE_CHARACTERS)
    expect(page.get_by_role("alert")).to_have_text("The note is 16 characters too long.")
    assert len(tab.form()[1]) == limits.NOTE_CHARACTERS + 16


def test_a_note_that_is_shortened_after_a_lost_answer_is_saved(tab):
    tab.queue.add(*map(line, "ab"))
    page = tab.start()
    tab.write_note("Rude, and her phone number is 0123")
    with tab.losing_answers("/review"):
        page.keyboard.press("2")
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.wait_for_timeout(500)  # the script's idea of the server's time lags by the page's loading
    tab.write_note("Rude")
    turn(page, "Enter")
    assert tab.made() == [("label", ["rude"], "Rude")]


def test_a_shared_browser_logs_out_from_any_tab_and_shows_nobody_the_last_ones_note(tab):
    tab.queue.add(line("a"))
    tab.queue.user("omar")
    page = tab.start()
    tab.write_note("Private")
    with tab.queue.database.write() as session:
        session.execute(delete(Token))
    turn(page, "2")
    expect(page.locator("main")).not_to_contain_text("Private")
    fill_in(page, "omar", PASSWORD)
    expect(page.locator(".who")).to_have_text("omar")
    assert ("Private" in page.content(), tab.made()) == (False, [])

    log_in(page.context.new_page(), tab.url, "omar")
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("h1")).to_have_text("Log in")


def test_space_shows_a_hidden_text_among_28_labels_and_settings_keep_the_task(tab):
    tab.queue.add(line("other"), *feelings("a"))
    with tab.queue.database.write() as session:
        session.execute(update(User).values(hide_text=True))
    page = tab.start("lena", "/review?task=2")
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.get_by_label("Task")).to_have_value("2")
    ready(page)
    page.keyboard.type("joy ")
    expect(page.get_by_text("Text a")).to_be_visible()
