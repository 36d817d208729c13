"""`secondlook serve` as a real process, and people who use it over HTTP."""

import html
import http.client
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.review_queue.support import PASSWORD

SECONDLOOK = Path(sys.executable).with_name("secondlook")
NEXT_PAGE = {"Prefer": "return=representation"}
"""The header with which the page's script asks for the next page in place of a redirect."""


def environment(checkout):
    """Makes `secondlook` run the code of another checkout, such as a release's."""
    return os.environ | {"PYTHONPATH": str(checkout)} if checkout else None


class Server:
    def __init__(self, db, *options, checkout=None):
        self._command = [SECONDLOOK, "serve", "--db", db, *options]
        self._environment = environment(checkout)
        self.port = 0
        self.start()

    def start(self):
        """On the same port as before, if there was one."""
        command = [*self._command, "--port", str(self.port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=self._environment
        )
        self.url = re.search(r" at (http://\S+)/", self.process.stdout.readline())[1]
        self.port = urlsplit(self.url).port

    def setup_link(self):
        self.process.stdout.readline()
        return self.process.stdout.readline().strip()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


class Visitor:
    """The least that a browser does: one cookie, and a connection kept open to each port."""

    def __init__(self):
        self._cookie = ""
        self._connections = {}

    def request(self, port, path, form=None, headers=()):
        """The status and the body. Raises OSError or HTTPException if the server goes away."""
        connection = self._connections.setdefault(
            port, http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        )
        headers = {"Cookie": self._cookie, **dict(headers)}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        body = urlencode(form).encode() if form else None
        try:
            connection.request("POST" if form else "GET", path, body, headers)
            response = connection.getresponse()
            page = response.read().decode()
        except (OSError, http.client.HTTPException):
            connection.close()
            raise
        self._cookie = response.getheader("Set-Cookie", self._cookie).split(";")[0]
        return response.status, page

    def log_in(self, port, name):
        form = hidden_fields(self.request(port, "/login")[1])
        status, _ = self.request(port, "/login", form | {"name": name, "password": PASSWORD})
        assert status == 303
        return self

    def close(self):
        for connection in self._connections.values():
            connection.close()
