import pytest

from review_queue.db.models import Webhook
from tests.review_queue.support import line

URL = "http://127.0.0.1:9/hook"  # nothing is sent, since no worker runs


def test_add_list_and_remove(queue):
    queue.add(line("a"), line("b"))
    queue.decide("mia", "a", "rude")
    secret = queue.run("webhook", "add", URL).stdout.strip()
    assert secret.startswith("whsec_")
    assert "already sends there" in queue.run("webhook", "add", URL, "--task", "tone").output
    queue.decide("mia", "b", "rude")
    listed = queue.run("webhook", "list").output
    assert listed.splitlines()[1].split() == ["1", URL, "all", "1", "ok"] and secret not in listed
    assert "no webhook '2'" in queue.run("webhook", "remove", "2").output
    assert "1 message left" in queue.run("webhook", "remove", URL).output
    assert "no webhooks" in queue.run("webhook", "list").output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["127.0.0.1/hook"], "needs an address"),
        (["ftp://127.0.0.1/hook"], "needs an address"),
        (["http://127.0.0.1:port/"], "needs an address"),
        (["http://me:hunter2@127.0.0.1/"], "no password"),
        ([URL, "--task", "tones"], "no task 'tones'"),
        ([URL, "--proxy", "me:hunter2@127.0.0.1"], "--proxy needs an address"),
        ([URL, "--after", "5"], "newest cursor is 0"),
    ],
)
def test_a_bad_webhook_is_refused(sqlite_queue, arguments, words):
    result = sqlite_queue.run("webhook", "add", *arguments)
    assert result.exit_code == 1 and words in result.output and "hunter2" not in result.output
    assert sqlite_queue.count(Webhook) == 0
