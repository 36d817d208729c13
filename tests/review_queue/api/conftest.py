import json
import threading
from datetime import timedelta

import pytest

from review_queue.live import claims, setups
from review_queue.live.workers import RegisteredWorker
from tests.review_queue.posting import Platform, check_conformance
from tests.review_queue.support import line

LABELS = ["fine", "toxic", "threat", "spam"]
ANSWERS = {
    "Thanks": {"label": "fine", "probs": [0.9, 0.06, 0.01, 0.03], "route": "accept"},
    "Idiot": {"label": "toxic", "probs": [0.1, 0.6, 0.25, 0.05], "route": "accept"},
    "Watches": {"label": "spam", "probs": [0.3, 0.1, 0.1, 0.5], "reason": "low confidence"},
    "Hmm": {"label": "fine", "probs": [0.7, 0.05, 0.2, 0.05], "reason": "possible miss"},
    "Audited": {"label": "fine", "would_accept": True, "audit": True, "reason": "audit"},
    "Early": {"label": "fine", "reason": "no guarantee"},
    "Garbled": {"label": "", "reason": "no answer"},
    "Both": {
        "label": "toxic",
        "route": "accept",
        "scores": {"toxic": 0.9, "threat": 0.6, "spam": 0},
    },
}
"""By a text's first word."""


def prediction(text):
    answer = {"probs": [0.85, 0.05, 0.05, 0.05]} | ANSWERS[text.text.split()[0]]
    own = {"label": answer["label"], "confidence": 0.5, "probs": answer.pop("probs")}
    methods = {"method": "softmax", "methods": {"softmax": own}}
    return line(text.id, text=text.text, fields=text.fields, labels=LABELS, **methods, **answer)


class Service(Platform):
    """A task with a harmless label, and a worker that answers from `ANSWERS` unless `paused`."""

    def __init__(self, site, worker):
        super().__init__(site)
        self.site, self.token, self._worker = site, self._token, worker
        self.paused, self.ending = False, threading.Event()
        self.task_id = self.set_up()

    def set_up(self, task="tone", labels=None, harmless="fine"):
        labels = labels or [{"name": name} for name in LABELS]
        with self.queue.database.write() as session:
            setups.remember(session, task, {"label_set": {"labels": labels, "harmless": harmless}})
            return setups.every_setup(session)[task].task_id

    def work(self):
        worker, database = self._worker, self.queue.database
        while not self.ending.wait(0.005):
            with database.read() as session:
                if self.paused or not any(claims.tasks_with_work(session, worker.id)):
                    continue
            with database.write() as session:
                posted = claims.claim(session, worker.id, self.task_id, 64)
                claims.finish(session, worker.id, {x.number: prediction(x) for x in posted})
                if sealed := worker.sealed.texts(session, self.task_id, 64):
                    worker.sealed.answer(session, {x.number: prediction(x) for x in sealed})

    def call(self, path, body, **options):
        data = body if isinstance(body, str) else json.dumps(body)
        answer = self.site.nobody().post(path, data=data, **options)
        check_conformance("POST", path.partition("?")[0], answer)
        return answer

    def moderate(self, texts, token=None, **more):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return self.call("/v1/moderations", {"input": texts} | more, headers=headers)

    def analyze(self, text, *attributes, **more):
        wanted = {name: {} for name in attributes or ["TOXICITY"]}
        body = {"comment": {"text": text}, "requestedAttributes": wanted} | more
        return self.call(f"/v1alpha1/comments:analyze?key={self.token}", body)

    def suggest(self, text, **values):
        scores = {name: {"summaryScore": {"value": value}} for name, value in values.items()}
        body = {"comment": {"text": text}, "attributeScores": scores}
        return self.call(f"/v1alpha1/comments:suggestscore?key={self.token}", body)


def _running(site):
    with RegisteredWorker(site.queue.database, None, timedelta(minutes=1)) as worker:
        running = Service(site, worker)
        thread = threading.Thread(target=running.work)
        thread.start()
        yield running
        running.ending.set()
        thread.join()


@pytest.fixture
def service(site):
    yield from _running(site)


@pytest.fixture
def sqlite_service(sqlite_site):
    yield from _running(sqlite_site)
