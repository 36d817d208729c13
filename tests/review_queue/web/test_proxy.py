import pytest
from werkzeug import Client, Request, Response

from review_queue.web import proxy
from tests.review_queue.support import command


@pytest.mark.parametrize(
    ("option", "peer", "seen"),
    [
        ("10.0.0.0/8", "10.2.3.4", "203.0.113.9"),
        ("10.0.0.0/8", "11.2.3.4", "11.2.3.4"),
        ("127.0.0.1", "127.0.0.1", "203.0.113.9"),
        ("127.0.0.1", "::1", "::1"),
        ("*", "::1", "203.0.113.9"),
    ],
)
def test_only_a_trusted_proxy_names_the_visitor(option, peer, seen):
    app = Request.application(lambda request: Response(request.remote_addr))
    client = Client(proxy.behind(proxy.trusted_networks(option), app))
    headers = {"X-Forwarded-For": "192.0.2.1, 203.0.113.9"}
    assert client.get(headers=headers, environ_overrides={"REMOTE_ADDR": peer}).text == seen


def test_a_proxy_that_is_no_address_is_refused():
    assert "network such as" in command("serve", "--trusted-proxy", "the-proxy").output
