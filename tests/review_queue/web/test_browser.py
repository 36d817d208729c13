"""The pages in Chromium. The site is served under a sub-path throughout."""

import re
from contextlib import closing

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from sqlalchemy import select, update

from review_queue.accounts import users
from review_queue.db.models import Decision, User
from tests.review_queue import samples
from tests.review_queue.serving import Server
from tests.review_queue.support import PASSWORD, line
from tests.review_queue.web.browsing import fill_in, log_in, ready, turn

PREFIX = "/tools/queue"


@pytest.fixture
def queue(sqlite_queue):
    sqlite_queue.user("lena", "lead")
    return sqlite_queue


@pytest.fixture
def server(queue):
    with Server(queue.url, "--public-url", f"http://127.0.0.1{PREFIX}") as running:
        yield running


@pytest.fixture
def page(chromium, server):
    faults = []

    def check(request):
        if not request.url.startswith(f"{server.url}/"):
            faults.append(request.url)

    with closing(chromium.new_context(viewport={"width": 1280, "height": 760})) as context:
        page = context.new_page()
        page.on("request", check)
        page.on("pageerror", faults.append)
        page.on("console", lambda x: "Content Security Policy" in x.text and faults.append(x.text))
        yield page
    assert faults == []


def made(queue):
    return [(x.kind, x.labels, x.note) for x in queue.all(select(Decision).order_by(Decision.id))]


def test_a_few_labels_take_one_key_and_nothing_is_decided_by_accident(queue, server, page):
    # Labels that look like our keys, and texts of very different lengths and directions.
    keys = {"labels": ["s", "2", "e"], "label": "s"}
    texts = ("Short", "Long " * 900, "שלום, עולם!", "Last")
    queue.add(*(line(str(n), text=text, **keys) for n, text in enumerate(texts)))
    log_in(page, server.url, "lena")
    place = page.locator(".choices").bounding_box()

    page.keyboard.type("n1 seu!<>\n2")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+2")
    page.locator("[name=label]").first.focus()
    page.keyboard.press("ArrowDown")
    assert made(queue) == []
    turn(page, "1", "1")  # a double press
    assert made(queue) == [("label", ["s"], "1 seu!<>\n2")]
    assert page.locator(".choices").bounding_box() == place

    page.keyboard.down("3")
    expect(page.locator(".text")).to_contain_text("שלום")
    ready(page)
    page.keyboard.down("3")  # still held, so it repeats
    page.keyboard.up("3")
    assert page.eval_on_selector(".text p", "p => getComputedStyle(p).direction") == "rtl"
    for key in "seuu":
        turn(page, key)
    kinds = [kind for kind, *_ in made(queue)]
    assert kinds == ["label", "label", "skip", "escalate", "undo", "undo"]

    turn(page, "w")
    expect(page.locator("h1")).to_contain_text("Why was this flagged?")
    turn(page, "Escape")
    page.locator(".choice").nth(1).dblclick()
    expect(page.locator(".text")).to_contain_text("Last")
    ready(page)
    assert made(queue)[6:] == [("label", ["2"], "")]


def test_type_ahead_for_28_and_77_labels(queue, server, page):
    many = ["#tag", "card", "card_arrival", "Café", *(f"reason_{n}" for n in range(73))]
    banking = {"task": "banking", "labels": many, "label": "card"}
    queue.add(line("f", label="joy", **samples.FEELINGS), *(line(x, **banking) for x in "abcde"))
    log_in(page, server.url, "lena")

    page.keyboard.type("sad\nthanks\nre")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("\nsad\nzzz\n")  # a second pick takes "sadness" away; no match does nothing
    page.keyboard.press("Escape")
    assert made(queue) == []
    turn(page, "Enter")
    for typed in ("card", "c arr", "cafe", "#"):
        page.keyboard.type(typed)
        turn(page, "Enter")
    turn(page, "!")
    assert [labels for _, labels, _ in made(queue)] == [
        ["gratitude", "relief"],
        *(["card"], ["card_arrival"], ["Café"], ["#tag"], None),
    ]


def test_a_hidden_text_waits_for_a_key(queue, server, page):
    queue.add(line("a"), line("b"))
    with queue.database.write() as session:
        session.execute(update(User).values(hide_text=True))
    log_in(page, server.url, "lena")
    expect(page.get_by_text("Text a")).to_be_hidden()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_have_text("Show the text first.")
    page.keyboard.press("Space")
    expect(page.get_by_text("Text a")).to_be_visible()
    turn(page, "2")
    expect(page.get_by_text("Text b")).to_be_hidden()
    assert made(queue) == [("label", ["rude"], "")]


def test_work_survives_a_dead_server_and_then_an_ended_login(queue, server, page):
    queue.add(line())
    log_in(page, server.url, "lena")
    page.keyboard.type("nKept")
    page.keyboard.press("Escape")
    server.kill()
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text("Nothing is lost")
    server.start()
    page.context.clear_cookies()
    turn(page, "Enter")
    fill_in(page, "lena", PASSWORD)
    turn(page, "Enter")
    assert made(queue) == [("label", ["rude"], "Kept")]
    assert page.url == f"{server.url}/review"


def test_without_javascript(queue, server, chromium):
    queue.add(line("a"), line("f", label="joy", **samples.FEELINGS))
    with closing(chromium.new_context(java_script_enabled=False)) as context:
        page = context.new_page()
        page.goto(server.url)
        page.get_by_label("Name").fill("lena")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        for labels in (["rude"], ["joy", "love"]):
            for label in labels:
                page.get_by_label(label).check()
            expect(page.locator("[data-find]")).to_be_hidden()
            page.get_by_role("button", name="Save").click()
        expect(page.locator("h1")).to_have_text("All done")
    assert [labels for _, labels, _ in made(queue)] == [["rude"], ["joy", "love"]]


def test_every_page_is_accessible_fits_a_phone_and_keeps_the_prefix(queue, server, page):
    samples.fill(queue)
    queue.add(line("x", task="wide" * 50, text="W" * 500, labels=["calm", "M" * 200]))
    queue.decide("mia", "x", "M" * 200, note="N" * 300)
    with queue.database.write() as session:
        invitation = users.issue_token(session, "invitation", users.named(session, "mia"))
    axe = Axe()

    def inspect(path):
        page.goto(server.url + path)
        page.evaluate(axe.axe_script)
        for scheme, width in (("light", 1280), ("dark", 400)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 760})
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            assert [(x["id"], x["nodes"][0]["html"]) for x in found] == [], (path, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        links = re.findall(r'(?:href|src|action)="([^"#][^"]*)"', page.content())
        assert [link for link in links if not link.startswith(f"{PREFIX}/")] == []

    for path in ("/login", f"/invitation/{invitation}"):
        inspect(path)
    log_in(page, server.url, "lena")
    for path in (
        *("/review?task=1", "/review?task=2", "/review?task=3", "/review/1/why", "/adjudicate"),
        *("/items", "/items/10", "/dashboard", "/tasks", "/tasks/1", "/users", "/settings", "/no"),
    ):
        inspect(path)
