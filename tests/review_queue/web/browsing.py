"""A person at a keyboard, in a real browser."""

from contextlib import contextmanager

from sqlalchemy import select

from review_queue.accounts import users
from review_queue.db.models import Decision, Draft
from tests.review_queue.support import PASSWORD

PREFIX = "/tools/queue"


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


class Tab:
    """A page, its queue, and a network between them that a test can make unreliable."""

    def __init__(self, page, url, site):
        self.page, self.url, self.site, self.queue = page, url, site, site.queue
        self.faults = []
        page.on("request", lambda x: x.url.startswith(f"{url}/") or self.faults.append(x.url))
        page.on("response", lambda x: x.status == 500 and self.faults.append(x.url))
        page.on("pageerror", lambda x: self.faults.append(x))
        page.on("console", lambda x: "Security Policy" in x.text and self.faults.append(x.text))

    def start(self, name="mia", path="/review"):
        """Open a page as someone who has logged in, without the login form."""
        self.queue.user(name)
        with self.queue.database.write() as session:
            login = users.issue_token(session, "login", users.named(session, name))
        app = self.site.app
        value = app.session_interface.get_signing_serializer(app).dumps({"login": login})
        cookie = {"name": app.config["SESSION_COOKIE_NAME"], "value": value}
        self.page.context.add_cookies([cookie | {"domain": "127.0.0.1", "path": PREFIX}])
        self.page.goto(self.url + path)
        return self.page

    def made(self):
        decisions = self.queue.all(select(Decision).order_by(Decision.id))
        return [(x.kind, x.labels, x.note) for x in decisions]

    def drafts(self):
        return [(x.labels, x.note) for x in self.queue.all(select(Draft).order_by(Draft.item_id))]

    def form(self):
        """The ticked labels and the note."""
        ticked = self.page.locator(".choice:has(:checked) bdi").all_inner_texts()
        return ticked, self.page.locator("[name=note]").input_value()

    def write_note(self, text):
        ready(self.page)
        self.page.locator("[name=note]").fill(text)
        self.page.keyboard.press("Escape")

    @contextmanager
    def network(self, handle, path="/**"):
        """Within the block, `handle` decides what becomes of each POST to `path`."""
        self.page.route(self.url + path, lambda x: handle(x) if _is_post(x) else x.continue_())
        yield
        self.page.unroute(self.url + path)

    def server_down(self):
        return self.network(lambda route: route.abort())

    def losing_answers(self, path):
        return self.network(lambda route: (route.fetch(max_redirects=0), route.abort()), path)

    def repeating(self, path):
        return self.network(lambda route: (route.fetch(max_redirects=0), route.continue_()), path)

    @contextmanager
    def delaying(self, path):
        """What is posted within the block reaches the server when the block ends."""
        held, state = [], {"holding": True}
        with self.network(lambda x: held.append(x) if state["holding"] else x.continue_(), path):
            yield
            while not held:
                self.page.wait_for_timeout(10)
            state["holding"] = False
            for route in held:
                route.continue_()


def _is_post(route):
    return route.request.method == "POST"
