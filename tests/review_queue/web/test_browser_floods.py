"""Floods in Chromium: on the review page and in the list, with a platform that listens."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from review_queue.db.models import Webhook
from review_queue.webhooks.sending import Sender
from tests.review_queue import samples
from tests.review_queue.receiver import Receiver
from tests.review_queue.web.browsing import ready, turn


@pytest.fixture
def removed(tab):
    """Gives the ids that the platform takes for spam, having checked it against the export."""
    queue = tab.queue
    with Receiver() as receiver:
        receiver.secret = queue.run("webhook", "add", receiver.url).stdout.strip()
        queue.add_live(*samples.flood())

        def ask():
            sender = Sender(queue.database, queue.all(select(Webhook))[0])
            while sender.step():
                pass
            exported = {key: x["final"] for key, x in queue.export(everything=True).items()}
            assert dict.fromkeys(exported) | receiver.finals() == exported
            return {key for key, final in exported.items() if final == ["spam"]}

        yield ask


ADVERTS = {f"ad{n}" for n in range(20)}


def test_a_lead_finds_and_rules_on_a_flood_in_four_actions_and_undoes_it_in_one(tab, removed):
    page = tab.start("lena", "/items")
    page.get_by_label("Words, author or id").fill("watches cheap")
    page.keyboard.press("Enter")
    page.get_by_label("Select all 20").check()
    page.get_by_label("spam").check()
    assert removed() == set()
    page.get_by_role("button", name="Rule on the 20 selected").click()
    expect(page.locator(".previous")).to_contain_text("on ad0 and 19 more: spam")
    assert removed() == ADVERTS
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_have_text("Your ruling on 20 items is withdrawn.")
    assert removed() == set()


def test_a_moderator_decides_a_flood_with_two_keys_and_sees_how_it_differs(tab, removed):
    page = tab.start()
    group = page.get_by_role("region", name="19 more are like this one")
    expect(group.locator("p", has_text="Words added")).to_contain_text("genuine")
    expect(group).not_to_contain_text("never")
    turn(page, "a", "4")
    assert removed() == ADVERTS
    assert tab.queue.item("ad7").copy_of == tab.queue.item("ad0").id
    expect(page.locator(".previous")).to_contain_text("and 19 more")
    turn(page, "u")
    assert removed() == set()

    ready(page)
    page.keyboard.press("a")
    page.get_by_label("Item ad5:").uncheck()
    tab.queue.rule("ad6", "fine")
    turn(page, "4")
    assert removed() == ADVERTS - {"ad5", "ad6"}
