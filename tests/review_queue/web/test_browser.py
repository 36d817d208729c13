"""The keys and the look of the pages, in Chromium."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from sqlalchemy import update

from review_queue.accounts import users
from review_queue.db.models import User
from tests.review_queue import samples
from tests.review_queue.support import PASSWORD, line
from tests.review_queue.web.browsing import PREFIX, ready, turn

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def test_a_few_labels_take_one_key_and_nothing_is_decided_by_accident(tab):
    # Labels that look like our keys, and texts of very different lengths and directions.
    keys = {"labels": ["s", "2", "e"], "label": "s"}
    texts = ("Short", "Long " * 900, "שלום, עולם!", "Last")
    tab.queue.add(*(line(str(n), text=text, **keys) for n, text in enumerate(texts)))
    page = tab.start()
    ready(page)
    place = page.locator(".choices").bounding_box()

    page.keyboard.type("n1 seu!<>\n2")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+2")
    page.locator("[name=label]").first.focus()
    page.keyboard.press("ArrowDown")
    assert tab.made() == []
    turn(page, "1", "1")  # a double press
    assert tab.made() == [("label", ["s"], "1 seu!<>\n2")]
    assert page.locator(".choices").bounding_box() == place

    page.keyboard.down("3")
    expect(page.locator(".text")).to_contain_text("שלום")
    ready(page)
    page.keyboard.down("3")  # still held, so it repeats
    page.keyboard.up("3")
    assert page.eval_on_selector(".text p", "p => getComputedStyle(p).direction") == "rtl"
    for key in "seuu":
        turn(page, key)
    kinds = [kind for kind, *_ in tab.made()]
    assert kinds == ["label", "label", "skip", "escalate", "undo", "undo"]

    turn(page, "w")
    expect(page.locator("h1")).to_contain_text("Why was this flagged?")
    turn(page, "Escape")
    page.locator(".choice").nth(1).dblclick()
    expect(page.locator(".text")).to_contain_text("Last")
    ready(page)
    assert tab.made()[6:] == [("label", ["2"], "")]


def test_type_ahead_for_28_and_77_labels(tab):
    many = ["#tag", "card", "card_arrival", "Café", *(f"reason_{n}" for n in range(73))]
    banking = {"task": "banking", "labels": many, "label": "card"}
    tab.queue.add(
        line("f", label="joy", **samples.FEELINGS), *(line(x, **banking) for x in "abcde")
    )
    page = tab.start()
    ready(page)

    page.keyboard.type("sad\nthanks\nre")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("\nsad\nzzz\n")  # a second pick takes "sadness" away; no match does nothing
    page.keyboard.press("Escape")
    assert tab.made() == []
    turn(page, "Enter")
    for typed in ("card", "c arr", "cafe", "#"):
        page.keyboard.type(typed)
        turn(page, "Enter")
    turn(page, "!")
    assert [labels for _, labels, _ in tab.made()] == [
        ["gratitude", "relief"],
        *(["card"], ["card_arrival"], ["Café"], ["#tag"], None),
    ]


def test_a_hidden_text_waits_for_a_key(tab):
    tab.queue.add(line("a", fields={"parent": "Said before"}, show_columns=["parent"]), line("b"))
    with tab.queue.database.write() as session:
        session.execute(update(User).values(hide_text=True))
    page = tab.start("lena")
    ready(page)
    expect(page.get_by_text("Text a")).to_be_hidden()
    expect(page.get_by_text("Said before")).to_be_hidden()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_have_text("Show the text first.")
    page.keyboard.press("Space")
    expect(page.get_by_text("Text a")).to_be_visible()
    turn(page, "2")
    expect(page.get_by_text("Text b")).to_be_hidden()
    assert tab.made() == [("label", ["rude"], "")]


def test_a_click_on_a_label_ends_the_search(tab):
    tab.queue.add(*(line(key, label="joy", **samples.FEELINGS) for key in "abc"))
    page = tab.start()
    for target in (".choice:has-text('disgust') bdi", ".choice:has-text('disgust') input"):
        ready(page)
        page.keyboard.type("dis")
        page.locator(target).click()
        expect(page.locator("[data-find]")).to_have_value("")
        turn(page, "Enter", "Enter")
    assert tab.made() == [("label", ["disgust"], "")] * 2


def test_shift_with_a_digit_is_no_action(tab):
    tab.queue.add(line("a"), line("b"))
    page = tab.start()
    ready(page)
    for digit in "138":
        page.keyboard.press(f"Shift+Digit{digit}")
    turn(page, "2")
    assert tab.made() == [("label", ["rude"], "")]


def test_a_text_runs_the_way_of_most_of_its_letters(tab):
    arabic = "هذا الاقتراح لن ينجح"
    texts = {
        f"@a_rather_long_handle_indeed {arabic} https://example.org/a/long/address": ["rtl"],
        "مرحبا is how they greeted me at the door": ["ltr"],
        f"A first line in English, and a long one\n{arabic}": ["ltr", "rtl"],
    }
    tab.queue.add(*(line(str(n), text=text) for n, text in enumerate(texts)))
    page = tab.start()
    for text, ways in texts.items():
        found = "parts => parts.map(part => getComputedStyle(part).direction)"
        assert page.eval_on_selector_all(".text :is(p, span)", found) == ways
        assert page.locator(".text p").text_content() == text
        turn(page, "1")


def test_a_moderator_sees_the_chosen_fields_and_no_other(tab):
    link = "https://example.org/t/7?a=1&b=2"
    fields = {
        "parent": "What was said <b>before</b><script>alert(1)</script>",
        "link": f"See {link}.",
        "trap": 'javascript:alert(1) <a href="data:text/html,x">here</a>',
        "answer": "GOLDEN",
    }
    tab.queue.add(line(fields=fields, show_columns=["parent", "link", "trap"]))
    page = tab.start()
    context = page.get_by_role("region", name="Context")
    assert context.locator("dd").all_inner_texts() == list(fields.values())[:3]
    assert context.locator("b, script").count() == 0
    text, beside = page.locator(".text").bounding_box(), context.bounding_box()
    assert (beside["y"], beside["x"] > text["x"] + text["width"]) == (text["y"], True)

    # The browser is given a stand-in for the page, so nothing leaves the machine.
    page.context.route("https://example.org/**", lambda route: route.fulfill(body="The thread"))
    with page.context.expect_page() as opened:
        context.get_by_role("link").click()
    opened.value.wait_for_load_state()
    assert opened.value.evaluate("[location.href, opener, document.referrer]") == [link, None, ""]
    opened.value.close()

    sources = [page.content()]
    turn(page, "1")
    turn(page, "w")
    expect(context).to_contain_text("What was said")
    assert not re.search("GOLDEN|>answer<", "".join([*sources, page.content()]))


def test_without_javascript(open_tab):
    tab = open_tab(java_script_enabled=False)
    tab.queue.add(line("a"), line("f", label="joy", **samples.FEELINGS))
    page = tab.page
    page.goto(f"{tab.url}/")
    page.get_by_label("Name").fill("lena")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_label("rude").check()
    page.get_by_role("button", name="Save").click()

    expect(page.locator("[data-find]")).to_be_hidden()
    page.get_by_label("joy").check()
    page.get_by_role("button", name="Why flagged").click()
    page.get_by_role("link", name="Back to review").click()
    page.get_by_label("Note").fill("Begun")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_label("rude")).to_be_checked()
    page.get_by_role("button", name="Save").click()
    page.get_by_label("love").check()
    page.keyboard.press("Enter")  # in a field, it must press Save and not Undo
    expect(page.locator("h1")).to_have_text("All done")
    assert tab.made()[2:] == [("label", ["rude"], ""), ("label", ["joy", "love"], "Begun")]


def test_on_a_phone(open_tab):
    tab = open_tab(**PHONE)
    samples.fill(tab.queue)
    labels = ["self_harm_instructions", "misinformation", "fine"]
    tab.queue.add(line("long", 0, task="long", text="Many words. " * 150, labels=labels, label=""))
    page = tab.start("lena")
    assert page.eval_on_selector(".text", "box => box.scrollHeight <= box.clientHeight")
    ready(page)
    page.get_by_text("misinformation").tap()
    expect(page.locator(".previous")).to_contain_text("misinformation")

    too_small = """all => all.filter(each => {
        const {width, height} = each.getBoundingClientRect();
        return width > 1 && Math.min(width, height) < 43.9
    }).map(each => each.outerHTML)"""
    broken = """all => all.filter(each => {
        const range = new Range();
        range.selectNodeContents(each);
        return !each.textContent.includes(" ") && range.getClientRects().length > 1
    }).map(each => each.textContent)"""
    targets = "button, .button, .choice, select, textarea, .top a, .previous a, td a, th a"
    tab.queue.reopen("long")
    for path in ("/review?task=3", "/review?task=2", "/items", "/users", "/tasks/1", "/items/3"):
        page.goto(tab.url + path)
        assert page.eval_on_selector_all(targets, too_small) == [], path
        assert page.eval_on_selector_all(":is(.choice, td, .history) bdi", broken) == [], path
    expect(page.get_by_text("Is this a joke between them?").first).to_be_in_viewport(ratio=1)


def test_every_page_is_accessible_fits_a_phone_and_keeps_the_prefix(tab):
    queue, page = tab.queue, tab.page
    samples.fill(queue)
    wide = {"task": "wide" * 50, "text": "W" * 500, "labels": ["calm", "M" * 200]}
    wide |= {"fields": {"F" * 99: "V" * 300}, "show_columns": ["F" * 99]}
    queue.add(line("x" * 300, **wide), line("y" * 300, **wide))
    queue.decide("mia", "x" * 300, "M" * 200, note="N" * 300)
    queue.add(*samples.flood())
    queue.token()
    with queue.database.write() as session:
        invitation = users.issue_token(session, "invitation", users.named(session, "mia"))
    page.add_init_script(Axe().axe_script)

    def inspect(path=None):
        if path:
            page.goto(tab.url + path)
        for scheme, width in (("light", 1280), ("dark", 390)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 760})
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            assert [(x["id"], x["nodes"][0]["html"]) for x in found] == [], (page.url, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        links = re.findall(r'(?:href|src|action)="([^"#][^"]*)"', page.content())
        assert [link for link in links if not link.startswith(f"{PREFIX}/")] == []

    for path in ("/login", f"/invitation/{invitation}"):
        inspect(path)
    tab.start("lena", "/settings")
    for path in (
        *("/review?task=1", "/review?task=2", "/review?task=3", "/review/1/why", "/items?q=the"),
        *("/items", "/items/10", "/dashboard", "/tasks", "/tasks/3", "/users", "/settings", "/no"),
        *("/quality", "/adjudicate"),
    ):
        inspect(path)
    turn(page, "r")
    expect(page.locator("h1")).to_have_text("Reopen item c1?")
    inspect()
