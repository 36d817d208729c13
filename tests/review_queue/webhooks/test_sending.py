import random
import ssl
from datetime import timedelta

import pytest
import trustme
from sqlalchemy import select

from review_queue.db.columns import now
from review_queue.db.models import Delivery, Webhook
from review_queue.live.status import live_status
from review_queue.verdicts import feed
from review_queue.webhooks import outbox
from review_queue.webhooks.sending import Sender
from tests.review_queue.posting import check_schema
from tests.review_queue.receiver import Proxy, Receiver
from tests.review_queue.support import line


class Hook:
    """A webhook whose sender is stepped by hand, under a clock that the test moves."""

    def __init__(self, queue, receiver, monkeypatch, *options):
        self.queue, self.receiver, self.ahead = queue, receiver, timedelta()
        monkeypatch.setattr(outbox, "now", lambda: now() + self.ahead)
        receiver.secret = queue.run("webhook", "add", receiver.url, *options).stdout.strip()

    def send(self, after=0):
        """As a worker would that has just started."""
        self.ahead += timedelta(seconds=after)
        sender = Sender(self.queue.database, self.queue.all(select(Webhook))[0])
        while sender.step():
            pass

    def figures(self):
        with self.queue.database.read() as session:
            return live_status(session)["webhooks"][0]


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
def hook(queue, receiver, monkeypatch):
    queue.add(*map(line, "abc"))
    return Hook(queue, receiver, monkeypatch)


@pytest.fixture
def sqlite_hook(sqlite_queue, receiver, monkeypatch):
    sqlite_queue.add(*map(line, "abc"))
    return Hook(sqlite_queue, receiver, monkeypatch)


def test_each_entry_of_the_feed_is_sent_signed_and_as_documented(hook, receiver):
    hook.queue.add(line("é \ud83d"))
    hook.queue.decide("mia", "é \ud83d", "rude")
    hook.queue.undo("mia")
    hook.send()
    with hook.queue.database.read() as session:
        assert receiver.entries == feed.since(session, 0, 10)
    assert [entry["final"] for entry in receiver.entries] == [["rude"], None]
    assert len({message_id for _, message_id, _ in receiver.attempts}) == 2
    check_schema(receiver.attempts[0][2], {"$ref": "#/components/schemas/Event"})
    assert (hook.figures()["waiting"], hook.queue.count(Delivery), receiver.forged) == (0, 0, 0)


def test_a_refused_message_holds_up_only_its_own_item(hook, receiver):
    receiver.answer = lambda entry: 422 if entry["id"] == "a" else 200
    hook.queue.decide("mia", "a", "rude")
    hook.queue.rule("a", "spam")
    hook.send()
    hook.send(after=5)
    hook.queue.decide("mia", "b", "calm")
    hook.send()
    assert receiver.finals() == {"b": ["calm"]}
    figures = hook.figures()
    assert (figures["waiting"], figures["error"]) == (2, "the receiver answered 422")
    assert "failing: the receiver answered 422" in hook.queue.run("webhook", "list").output

    receiver.answer = lambda entry: 200
    hook.send(after=5)
    assert [x["final"] for x in receiver.entries if x["id"] == "a"] == [["rude"], ["spam"]]
    retried = {name for _, name, event in receiver.attempts if event["data"]["final"] == ["rude"]}
    assert (len(retried), hook.figures()["failing"]) == (1, False)


def test_a_failing_receiver_is_asked_less_and_less_often_but_never_given_up(sqlite_hook, receiver):
    receiver.answer = lambda entry: 503
    sqlite_hook.queue.decide("mia", "a", "rude")
    counts = []
    for _ in range(6):
        before = len(receiver.attempts)
        for _ in range(12):
            sqlite_hook.send(after=5)
        counts.append(len(receiver.attempts) - before)
    assert counts[0] >= 5 and sum(counts[2:]) <= 2
    receiver.answer = lambda entry: 200
    sqlite_hook.send(after=outbox.LONGEST_WAIT)
    assert receiver.finals() == {"a": ["rude"]}


def test_a_dead_receiver_loses_nothing(hook, receiver):
    receiver.__exit__()
    for key in "abc":
        hook.queue.decide("mia", key, "rude")
        hook.send(after=100)
    figures = hook.figures()
    assert (figures["waiting"], figures["failing"]) == (3, True)
    assert figures["error"] == "the connection failed (Connection refused)"
    with Receiver(receiver.server_port) as revived:
        revived.secret = receiver.secret
        hook.send(after=100)
        assert revived.finals() == {key: ["rude"] for key in "abc"}


def test_messages_that_are_always_due_again_do_not_starve_later_ones(sqlite_hook, monkeypatch):
    send, dropped = Sender._send, outbox.Failure("the connection failed")
    monkeypatch.setattr(
        Sender, "_send", lambda self, x: send(self, x) if x["id"] == "c" else dropped
    )
    for key in "abc":
        sqlite_hook.queue.decide("mia", key, "rude")
        for _ in range(4):
            sqlite_hook.send(after=outbox.LONGEST_WAIT)
    assert sqlite_hook.receiver.finals() == {"c": ["rude"]}


def test_a_redirect_is_not_followed_and_retry_after_is_kept(sqlite_hook, receiver):
    receiver.answer = lambda entry: (307, {"Location": "/elsewhere", "Retry-After": "120"})
    sqlite_hook.queue.decide("mia", "a", "rude")
    sqlite_hook.send()
    sqlite_hook.send(after=100)
    assert [path for path, _, _ in receiver.attempts] == ["/hooks/secret-path"]
    assert "redirects are not followed" in sqlite_hook.figures()["error"]
    sqlite_hook.send(after=21)
    assert len(receiver.attempts) == 2


def test_whatever_fails_each_items_changes_arrive_whole_and_in_order(hook, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "_AT_ONCE", 4)
    chance = random.Random(0)
    receiver.answer = lambda entry: chance.choice((200, 200, 500))
    for label in ("rude", "spam", "calm") * 2:
        for key in "abc":
            hook.queue.rule(key, label)
        hook.send(after=1)
    while hook.figures()["waiting"]:
        hook.send(after=300)
    for key in "abc":
        sent = [x["final"] for x in receiver.entries if x["id"] == key]
        assert sent == [final for each, final, _ in hook.queue.feed() if each == key]


def test_a_webhook_may_take_one_task_and_begin_in_the_past(queue, receiver, monkeypatch):
    queue.add(line("a"), line("b", task="other"), line("c"))
    for key in "abc":
        queue.decide("mia", key, "rude")
    hook = Hook(queue, receiver, monkeypatch, "--task", "tone", "--after", "1")
    assert hook.figures()["waiting"] == 1
    hook.send()
    assert list(receiver.finals()) == ["c"]


def test_a_receiver_that_is_gone_is_left_alone_until_the_webhook_is_resumed(hook, receiver):
    hook.queue.decide("mia", "a", "rude")
    hook.send()
    receiver.answer = lambda entry: 410
    for key in "bc":
        hook.queue.decide("mia", key, "rude")
        hook.send(after=outbox.LONGEST_RETRY_AFTER)
    assert (len(receiver.attempts), hook.figures()["waiting"]) == (2, 2)
    with hook.queue.database.read() as session:
        assert "`secondlook webhook resume 1`" in live_status(session)["problems"][0]
    assert "stopped: the receiver answered 410" in hook.queue.run("webhook", "list").output
    receiver.answer = lambda entry: 200
    assert "2 messages to send" in hook.queue.run("webhook", "resume", "1").output
    hook.send()
    assert sorted(entry["id"] for entry in receiver.entries) == ["a", "b", "c"]


@pytest.fixture
def authority(receiver, tmp_path):
    """Makes the receiver speak HTTPS, and gives the file of the authority that vouches for it."""
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    receiver.tls, receiver.url = context, receiver.url.replace("http:", "https:")
    issuer.cert_pem.write_to_path(tmp_path / "authority.pem")
    return str(tmp_path / "authority.pem")


def test_https_needs_a_certificate_that_is_trusted(authority, sqlite_hook, receiver, monkeypatch):
    sqlite_hook.queue.decide("mia", "a", "rude")
    sqlite_hook.send()
    assert "certificate is not trusted" in sqlite_hook.figures()["error"]
    assert receiver.attempts == []
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    sqlite_hook.send(after=5)
    assert receiver.finals() == {"a": ["rude"]}


def test_messages_go_through_the_proxy_that_is_named(
    authority, sqlite_queue, receiver, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    sqlite_queue.add(line("a"), line("b"))
    with Proxy(receiver) as proxy:
        address = f"http://firm:hunter%402@127.0.0.1:{proxy.server_port}"
        hook = Hook(sqlite_queue, receiver, monkeypatch, "--proxy", address)
        sqlite_queue.decide("mia", "a", "rude")
        hook.send()
    assert (receiver.finals(), proxy.logins) == ({"a": ["rude"]}, [b"firm:hunter@2"])
    sqlite_queue.decide("mia", "b", "rude")
    hook.send()
    listed = sqlite_queue.run("webhook", "list").output
    assert "the proxy cannot be reached" in listed and "hunter" not in listed
