"""A moderator's work in Chromium, when answers are delayed, lost or repeated, or the login ends."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete, select

from review_queue.db.models import Token, User
from tests.review_queue import samples
from tests.review_queue.support import PASSWORD, line
from tests.review_queue.web.browsing import fill_in, log_in, ready, turn


def several(*keys):
    return [line(key, multi_label=True) for key in keys]


def copies(page):
    return page.evaluate("Object.values(localStorage).join()")


def fails(page, *keys):
    ready(page)
    for key in keys:
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("did not answer. Nothing is lost")


def test_deciding_takes_one_request(tab):
    tab.queue.add(*map(line, "abc"))
    page = tab.start()
    ready(page)
    requests = []
    page.on("request", lambda request: requests.append(request.method))
    for key in "12":
        turn(page, key)
    expect(page.locator(".text")).to_have_text("Text c")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    assert (requests, copies(page), page.url) == (["POST"] * 2, "", f"{tab.url}/review")


def test_a_draft_outlives_a_failed_save_and_a_reload_and_goes_when_saved(tab):
    tab.queue.add(line("a"), line("b"))
    page = tab.start()
    with tab.server_down():
        tab.write_note("Kept")
        fails(page, "2")
        page.reload()
        ready(page)
        assert (tab.form(), tab.drafts()) == ((["rude"], "Kept"), [])
    turn(page, "Enter")
    assert (tab.made(), tab.form()) == ([("label", ["rude"], "Kept")], ([], ""))
    assert (tab.drafts(), copies(page)) == ([], "")


def test_a_draft_is_its_authors_in_any_browser_and_goes_at_logout_or_purge(tab, open_tab):
    tab.queue.add(*several("a", "b"))
    page = tab.start()
    with page.expect_response("**/review/draft"):
        tab.write_note("Mine")
    elsewhere = open_tab()
    elsewhere.start()
    assert elsewhere.form() == ([], "Mine")
    elsewhere.start("lena", "/items/1")
    assert elsewhere.form() == ([], "")

    with tab.server_down(), page.expect_event("requestfailed"):
        tab.write_note("Quotes the text")
    tab.queue.run("purge", "--id", "a", "--yes")
    with page.expect_response("**/review/draft"):
        page.reload()
    assert (tab.form(), tab.drafts()) == (([], ""), [])
    with page.expect_response("**/review/draft"):
        tab.write_note("Another")
    assert tab.drafts() == [([], "Another")]
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("h1")).to_have_text("Log in")
    assert (tab.drafts(), copies(page)) == ([], "")


@pytest.mark.parametrize("where", ["here", "in another tab", "in another tab, then here"])
def test_a_decision_outlives_the_login(tab, where):
    tab.queue.add(line())
    page = tab.start()
    tab.write_note("Kept")
    with tab.queue.database.write() as session:
        session.execute(delete(Token))
    if where != "in another tab":
        turn(page, "2")
        expect(page.locator("main")).not_to_contain_text("Text a")
    if where != "here":
        other = page.context.new_page()
        log_in(other, tab.url, "mia")
        expect(other.locator("[name=note]")).to_have_value("Kept")
        other.close()
    if where == "in another tab":
        turn(page, "2")
    else:
        fill_in(page, "mia", PASSWORD)
    for words in ("Not saved yet", "Text a", "You chose rude", "Kept"):
        expect(page.locator("main")).to_contain_text(words)
    turn(page, "Enter")
    assert (tab.made(), page.url) == ([("label", ["rude"], "Kept")], f"{tab.url}/review")


def test_ticks_and_notes_outlive_undo_and_why_flagged(tab):
    tab.queue.add(*several(*"abcd"))
    page = tab.start()
    tab.write_note("On a")
    turn(page, "1", "2", "Enter")
    tab.write_note("On b")
    turn(page, "3", "e")
    with tab.network(lambda route: route.abort(), "/review/draft"):
        tab.write_note("On c")
        turn(page, "2", "w")
        turn(page, "Escape")
        assert tab.form() == (["rude"], "On c")
        turn(page, "u")
        turn(page, "u")
    for expected in ((["calm", "rude"], "On a"), (["spam"], "On b"), (["rude"], "On c")):
        assert tab.form() == expected
        turn(page, "Enter")
    assert (tab.form(), tab.drafts()) == (([], ""), [])


def test_a_note_typed_during_a_save_goes_to_the_item_on_the_screen(tab):
    tab.queue.add(*map(line, "abcdefg"))
    page = tab.start()
    ready(page)
    with tab.delaying("/review"):
        page.keyboard.type("2nthese ")
    expect(page.locator("#progress")).to_contain_text("Finish your note")
    page.keyboard.type("uses seem 1")
    expect(page.locator(".text")).to_have_text("Text a")
    page.keyboard.press("Escape")
    expect(page.locator(".text")).to_have_text("Text b")
    assert (tab.made(), tab.form()) == ([("label", ["rude"], "these uses seem 1")], ([], ""))


@pytest.mark.parametrize("labels", [3, 28])
def test_no_key_of_a_stream_acts_on_an_item_that_appears_during_it(tab, labels):
    fields = {"label": "joy", **samples.FEELINGS} if labels == 28 else {}
    tab.queue.add(*(line(key, **fields) for key in "abcdefg"))
    tab.page.clock.install(time=0)
    page = tab.start()
    ready(page)
    page.clock.pause_at(600)  # from here on, time passes only as the test says
    with tab.delaying("/review"):
        page.keyboard.type("joy\n\nsa" if fields else "2 the")
    expect(page.locator(".text")).to_have_text("Text b")
    for key in "sen1\n!>":
        page.clock.run_for(400)
        page.keyboard.type(key)
    expect(page.locator("#progress")).to_contain_text("Keys are paused")
    page.clock.resume()
    ready(page)
    assert (len(tab.made()), tab.form()) == (1, ([], ""))
    turn(page, "!" if fields else "e")
    assert [kind for kind, *_ in tab.made()] == ["label", "escalate"]


def test_a_hung_server_gives_a_message_and_the_work_can_be_sent_again(tab):
    tab.queue.add(line("a"), line("b"))
    tab.page.clock.install()
    page = tab.start()
    ready(page)
    with tab.network(lambda route: None):
        page.keyboard.press("2")
        page.clock.run_for(2_100)
        expect(page.locator("#progress")).to_contain_text("slow to answer")
        page.clock.run_for(8_000)
        expect(page.get_by_role("alert")).to_contain_text("Nothing is lost")
    turn(page, "Enter")
    assert tab.made() == [("label", ["rude"], "")]


def test_after_a_lost_answer_the_page_says_which_decision_stands(tab):
    tab.queue.add(*map(line, "abcd"))
    page = tab.start()
    for then in (["Enter"], ["3", "Escape"], ["3", "Enter"]):
        with tab.losing_answers("/review"):
            fails(page, "2")
        for key in then:
            turn(page, key)
            if key == "3":
                expect(page.locator("main")).to_contain_text("“rude”, was saved and stands")
    with tab.repeating("/review"):
        turn(page, "1")
    assert tab.queue.feed() == [
        (key, [label], "person")
        for key, label in zip("abccd", ("rude", "rude", "rude", "spam", "calm"), strict=True)
    ]
    assert [kind for kind, *_ in tab.made()] == [*["label"] * 3, "undo", "label", "label"]


def test_after_a_rulings_answer_is_lost_the_page_says_which_stands(tab):
    tab.queue.add(*map(line, "abc"))
    for key in "abc":
        tab.queue.decide("mia", key, action="escalate")
    page = tab.start("lena", "/adjudicate")
    for key, second in (("a", "3"), ("b", "r")):
        with tab.losing_answers("/items/rule"):
            fails(page, "2")
        tab.write_note("Second thoughts")
        turn(page, second)
        expect(page.get_by_role("alert")).to_contain_text(f"Item {key} has the verdict “rude”")
        assert (tab.queue.item(key).verdict, tab.form()[1]) == (["rude"], "Second thoughts")
        if second == "r":
            page.get_by_role("button", name="Reopen").click()
            expect(page.locator("main")).to_contain_text("The verdict, “rude”, is withdrawn")
        turn(page, "Enter")
    assert (tab.queue.item("a").verdict, tab.queue.item("b").state) == (["spam"], "open")

    with tab.repeating("/items/rule"):
        turn(page, "1")
    expect(page.locator("h1")).to_have_text("Nothing needs a ruling")
    with tab.repeating("/items/undo"):
        turn(page, "u")
    assert (tab.queue.item("c").state, tab.form()) == ("disputed", (["calm"], ""))
    assert [kind for kind, *_ in tab.made()][-2:] == ["ruling", "undo"]


def test_the_users_page_makes_one_link_and_one_token_whatever_is_repeated(tab):
    page = tab.start("lena", "/users")
    for field, button in (("Name", "Add"), ("What will use", "Make a token")):
        page.get_by_label(field).fill("noor")
        with tab.repeating("/*"), page.expect_navigation():
            page.get_by_role("button", name=button).dblclick()
        secret = page.locator(".secret").inner_text()
        page.reload()
        expect(page.locator(".secret")).to_have_text(secret)
    assert tab.queue.all(select(User.name).order_by(User.id)) == ["lena", "noor"]
    page.get_by_role("button", name="Revoke").click()
    turn(page, "Escape")
    page.get_by_role("button", name="Revoke").click()
    turn(page, "Enter")
    expect(page.get_by_role("status")).to_have_text("The token “noor” is revoked.")


def test_two_leads_edit_one_task(tab):
    marked = "Keep \u2067שלום\u2069 apart"
    tab.queue.add(line("a"))
    page = tab.start("lena", "/tasks/1")
    page.get_by_label("Guidelines").fill(marked)
    tab.queue.need(3)
    tab.queue.decide("mia", "a", "rude")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed the number of decisions")
    expect(page.get_by_label("Decisions for each")).to_have_value("3")
    page.get_by_label("Decisions for each").fill("1")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("settles 1 open item at once")
    assert tab.queue.item("a").state == "open"
    page.get_by_role("button", name="Save, and settle them").click()
    expect(page.get_by_role("status")).to_have_text("Saved. That settled 1 item.")
    expect(page.get_by_label("Guidelines")).to_have_value(marked)
