"""Many moderators at once over HTTP, while their servers are killed. Also run as a benchmark."""

import http.client
import json
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from sqlalchemy import select

from review_queue.db.models import Decision, Item, Verdict
from tests.review_queue.serving import NEXT_PAGE, Server, Visitor, hidden_fields
from tests.review_queue.support import line

LABELS = ["calm", "rude", "spam"]


class Crowd:
    """Every item needs two decisions, so `decisions` must be even."""

    def __init__(self, queue, *, clients, decisions):
        self.queue, self.decisions = queue, decisions
        self.users = {f"user{n}": queue.user(f"user{n}") for n in range(clients)}
        self.acknowledged = []
        self.statuses = Counter()
        self.resent = 0
        self._lock = threading.Lock()
        self._stop = threading.Event()
        queue.add(*(line(str(n), n % 7 / 10) for n in range(decisions // 2)))
        queue.need(2)

    def work(self, *, servers, kills):
        with ExitStack() as stack, ThreadPoolExecutor(len(self.users)) as pool:
            stack.callback(self._stop.set)
            running = [stack.enter_context(Server(self.queue.url)) for _ in range(servers)]
            ports = [server.port for server in running]
            visitors = {name: Visitor().log_in(ports[0], name) for name in self.users}
            jobs = [pool.submit(self._moderate, *each, ports) for each in visitors.items()]
            try:
                for turn in range(1, kills + 1):
                    self._wait_for(self.decisions * turn // (kills + 1), jobs)
                    server = running[turn % servers]
                    server.kill()
                    # Checked now, before a client could mend a loss by deciding again.
                    assert set(self.acknowledged) <= set(self._stored())
                    server.start()
                self._wait_for(self.decisions, jobs)
            finally:
                self._stop.set()
            for job in jobs:
                job.result()

    def check(self):
        stored = self._stored()
        assert set(self.statuses) <= {200, 303}
        assert Counter(stored) == Counter(self.acknowledged)
        assert len(stored) == len(set(stored)) == self.decisions
        ballots = {}
        for item_id, _, label in stored:
            ballots.setdefault(item_id, []).append(label)
        agreed = []
        for item in self.queue.all(select(Item)):
            first, second = ballots[item.id]
            expected = ("decided", [first]) if first == second else ("disputed", None)
            assert (item.state, item.verdict) == expected
            agreed += [item.id] * (first == second)
        assert sorted(self.queue.all(select(Verdict.item_id))) == sorted(agreed)

    def _stored(self):
        return [(x.item_id, x.user_id, *x.labels) for x in self.queue.all(select(Decision))]

    def _wait_for(self, count, jobs):
        seen, since = -1, time.monotonic()
        while len(self.acknowledged) < count:
            for job in jobs:
                assert not job.done(), job.result()
            if len(self.acknowledged) > seen:
                seen, since = len(self.acknowledged), time.monotonic()
            assert time.monotonic() - since < 60, f"stuck at {seen} decisions"
            time.sleep(0.01)

    def _moderate(self, name, visitor, ports):
        chance = random.Random(name)

        # Most have the page's script, and get the next page as the answer to a decision.
        scripted = chance.random() < 0.8
        headers, answer = (NEXT_PAGE, 200) if scripted else ({}, 303)

        def ask(form=None):
            """Like a person, try again until there is an answer."""
            while not self._stop.is_set():
                try:
                    status, page = visitor.request(chance.choice(ports), "/review", form, headers)
                except (OSError, http.client.HTTPException):
                    with self._lock:
                        self.resent += bool(form)
                    time.sleep(0.1)
                    continue
                with self._lock:
                    self.statuses[status] += 1
                assert status == (answer if form else 200), json.dumps([status, page])
                return page
            return None

        with closing(visitor):
            page = ask()
            while page is not None:
                form = hidden_fields(page)
                if "ticket" not in form:
                    time.sleep(0.2)
                    page = ask()
                    continue
                item_id = int(re.search(r'data-draft="(\d+) ', page)[1])
                label = chance.choices(range(3), (8, 1, 1))[0]
                if (page := ask(form | {"label": label})) is not None:
                    self.acknowledged.append((item_id, self.users[name], LABELS[label]))
                if chance.random() < 0.05:
                    page = ask(form | {"label": label})  # a double click
                if not scripted:
                    page = ask()
