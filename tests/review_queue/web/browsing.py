"""A person at a keyboard, in a real browser."""

from tests.review_queue.support import PASSWORD


def ready(page):
    page.wait_for_selector("body[data-ready]", state="attached")


def turn(page, *keys):
    """Press keys, the last of which brings a new page, and wait until that takes keys again."""
    ready(page)
    page.evaluate("document.body.dataset.old = ''")
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_selector("body[data-ready]:not([data-old])", state="attached")


def fill_in(page, *values):
    """Type into the focused field and those after it, and send the form."""
    ready(page)
    page.keyboard.type(values[0])
    for value in values[1:]:
        page.keyboard.press("Tab")
        page.keyboard.type(value)
    turn(page, "Enter")


def log_in(page, url, name):
    page.goto(f"{url}/login")
    fill_in(page, name, PASSWORD)
