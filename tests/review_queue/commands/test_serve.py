import http.client
import json
import signal
import socket
from contextlib import closing

import pytest

from review_queue import limits
from tests.review_queue.serving import Server, Visitor
from tests.review_queue.support import command


def test_serve_listens_on_loopback_and_stops_cleanly(sqlite_queue):
    with Server(sqlite_queue.url) as server:
        assert server.url.startswith("http://127.0.0.1:")
        path = server.setup_link().removeprefix(server.url)
        visitor = Visitor()
        assert "Create the first lead" in visitor.request(server.port, path)[1]
        visitor.close()

        taken = sqlite_queue.run("serve", "--port", server.port)
        assert (taken.exit_code, "Choose another" in taken.output) == (1, True)

        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            size = 4 * limits.API_REQUEST_BYTES + 1
            head = f"POST /api/v1/predictions HTTP/1.1\r\nContent-Length: {size}\r\n\r\n"
            connection.sendall(head.encode())
            assert b" 413 " in connection.recv(100)  # before any of the body is sent

        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0


@pytest.mark.parametrize("url", ["example.org/queue", "https://example.org/a b", "/queue"])
def test_a_public_url_must_be_whole(url):
    assert "Write it as https://" in command("serve", "--public-url", url).output


def test_a_post_just_over_the_limit_gets_the_apis_own_refusal(sqlite_queue):
    headers = {"Authorization": f"Bearer {sqlite_queue.token()}"}
    with Server(sqlite_queue.url) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
        with closing(connection):
            connection.request("POST", "/api/v1/predictions", b" " * 33 * limits.MEGABYTE, headers)
            answer = connection.getresponse()
            assert (answer.status, "32 MB" in json.load(answer)["error"]) == (413, True)
