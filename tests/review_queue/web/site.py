"""The site without a server or JavaScript."""

import atexit
import tempfile
from functools import cache

from flask.testing import FlaskClient
from jinja2 import FileSystemBytecodeCache

from review_queue.web.app import create_app
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import PASSWORD


class Person(FlaskClient):
    def form(self, path="/review"):
        return hidden_fields(self.get(path).text)

    def send(self, path, **fields):
        """Post as a page of the site would."""
        return self.post(path, data=self.form("/login") | fields)

    def log_in(self, name, password=PASSWORD, **fields):
        return self.send("/login", name=name, password=password, **fields)

    def decide(self, label=0, **fields):
        return self.post("/review", data=self.form() | {"label": label} | fields)


class Site:
    def __init__(self, queue, **options):
        self.queue = queue
        self.app = create_app(queue.database, **options)
        self.app.testing = True
        self.app.test_client_class = Person
        self.app.jinja_env.bytecode_cache = _compiled_templates()

    def nobody(self):
        return self.app.test_client()

    def moderator(self, name="mia", role="moderator"):
        self.queue.user(name, role)
        person = self.nobody()
        assert person.log_in(name).status_code == 303
        return person

    def lead(self, name="lena"):
        return self.moderator(name, "lead")


@cache
def _compiled_templates():
    """Compiling them for every test would take longer than the tests."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return FileSystemBytecodeCache(folder.name)
