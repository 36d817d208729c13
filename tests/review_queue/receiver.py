"""A platform's webhook receiver on loopback, which checks each signature with the library.

`python -m tests.review_queue.receiver PORT FILE` runs one that writes each message to the file
before it acknowledges it. The secret is in WEBHOOK_SECRET.
"""

import base64
import json
import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError


def eventually(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Receiver(ThreadingHTTPServer):
    """`answer(entry)` gives the status, or the status and headers, or "hang"."""

    daemon_threads = True
    request_queue_size = 64
    secret = tls = None

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/secret-path"
        self.answer = lambda entry: 204
        self.attempts, self.entries, self.forged = [], [], 0
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, address

    def keep(self, entry):
        self.entries.append(entry)

    def finals(self):
        """What a platform believes that acts on each message as it comes."""
        return {entry["id"]: entry["final"] for entry in list(self.entries)}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        try:
            event = Webhook(server.secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            server.forged += 1
            answer = 401
        else:
            server.attempts.append((self.path, self.headers["webhook-id"], event))
            answer = server.answer(event["data"])
        if answer == "hang":
            server.closing.wait(60)
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status < 300:
            server.keep(event["data"])
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": "0"}).items():
                self.send_header(name, value)
            self.end_headers()


class Proxy(Receiver):
    """A firm's proxy, which opens tunnels to one receiver and to nothing else."""

    def __init__(self, receiver):
        super().__init__()
        self.RequestHandlerClass, self.target, self.logins = _Tunnel, receiver.server_address, []


class _Tunnel(_Handler):
    def do_CONNECT(self):
        assert self.path == "{}:{}".format(*self.server.target)
        self.server.logins.append(base64.b64decode(self.headers["Proxy-Authorization"].split()[1]))
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.target) as far, suppress(ConnectionError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


if __name__ == "__main__":
    with Path(sys.argv[2]).open("ab", buffering=0) as log:
        Receiver.secret = os.environ["WEBHOOK_SECRET"]
        Receiver.keep = lambda _, entry: log.write(f"{json.dumps(entry)}\n".encode())
        Receiver(int(sys.argv[1])).closing.wait()
