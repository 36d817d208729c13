"""A platform that uses the API, and a worker without a model. Every answer that the platform
gets is checked against the OpenAPI document."""

import json
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from urllib.parse import urlencode

from jsonschema import Draft202012Validator
from werkzeug import Response

from review_queue.api.views import description
from review_queue.db.columns import now
from review_queue.db.models import Worker
from review_queue.live import claims, setups
from review_queue.tasks import settings
from tests.review_queue.support import line


def check_schema(value, schema):
    Draft202012Validator(schema | {"components": description()["components"]}).validate(value)


def check_conformance(method, path, answer):
    document = description()
    documented = document["paths"][path][method.lower()]["responses"][str(answer.status_code)]
    if name := documented.get("$ref"):
        documented = document["components"]["responses"][name.rpartition("/")[2]]
    assert all(header in answer.headers for header in documented.get("headers", ()))
    check_schema(answer.json, documented["content"][answer.headers["Content-Type"]]["schema"])


def text(key="a", **fields):
    return {"task": "tone", "id": key, "text": f"Text {key}"} | fields


def set_up(queue, task="tone", **options):
    with queue.database.write() as session:
        setups.remember(session, task, {"model": "none"}, **options)
        settings.task_named(session, task).require_guarantee = False  # so that lines are accepted
        return setups.every_setup(session)[task].task_id


class Platform:
    def __init__(self, site, token=None):
        self.queue, self._site, self._token = site.queue, site, token or site.queue.token()

    def request(self, method, path, **options):
        answer = self.unchecked(method, path, **options)
        check_conformance(method, f"/api/v1/{path}".partition("?")[0], answer)
        return answer

    def unchecked(self, method, path, *, headers=(), **options):
        headers = {"Authorization": f"Bearer {self._token}"} | dict(headers)
        return self._send(method, f"/api/v1/{path}", headers, **options)

    def _send(self, method, path, headers, data=None, **options):
        return self._site.nobody().open(path, method=method, headers=headers, data=data, **options)

    def post(self, *texts, **query):
        body = "\n".join(map(json.dumps, texts))
        return self.request("POST", f"texts?{urlencode(query, doseq=True)}", data=body)

    def item(self, key, task="tone"):
        return self.request("GET", f"item?{urlencode({'task': task, 'id': key})}").json

    def appeal(self, key, reason="It was a quotation.", **fields):
        body = json.dumps({"task": "tone", "id": key, "reason": reason} | fields)
        return self.request("POST", "appeals", data=body)

    def report(self, key, reason="It is about me.", **fields):
        body = json.dumps({"task": "tone", "id": key, "reason": reason} | fields)
        return self.request("POST", "reports", data=body)

    def live(self):
        return self.request("GET", "health").json["live"]


class RemotePlatform(Platform):
    """The same over HTTP, to a `serving.Server`."""

    def __init__(self, server, token):
        self._server, self._token = server, token

    def _send(self, method, path, headers, data=None):
        with closing(HTTPConnection("127.0.0.1", self._server.port, timeout=120)) as connection:
            connection.request(method, path, data, headers)
            answer = connection.getresponse()
            return Response(answer.read(), answer.status, answer.getheaders())


class Hand:
    """A worker's steps, taken one by one."""

    def __init__(self, queue, name="w1", task="tone"):
        self._database, self.name, self._task = queue.database, name, task
        with self._database.read() as session:
            self._task_id = setups.every_setup(session)[task].task_id
        self.beat()

    def beat(self, seconds=60, tasks=None, problems=()):
        with self._database.write() as session:
            times = {"seen_at": now(), "alive_until": now() + timedelta(seconds=seconds)}
            session.merge(
                Worker(id=self.name, name=self.name, tasks=tasks, problems=problems, **times)
            )

    def die(self):
        self.beat(-1)

    def claim(self, limit=100):
        with self._database.write() as session:
            return claims.claim(session, self.name, self._task_id, limit)

    def finish(self, claimed, route="accept", **fields):
        fields |= {"task": self._task, "route": route}
        lines = {x.number: line(x.id, 0.9, text=x.text, **fields) for x in claimed}
        with self._database.write() as session:
            return claims.finish(session, self.name, lines)

    def score(self, route="accept", **fields):
        return self.finish(self.claim(), route, **fields)

    def hand_back(self, **options):
        with self._database.write() as session:
            claims.hand_back(session, self.name, **options)
