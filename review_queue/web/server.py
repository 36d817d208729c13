"""Runs the site under waitress."""

import gc
import logging
import re
import signal
import sys
from datetime import timedelta
from urllib.parse import urlsplit

import click
from waitress import create_server

from review_queue import limits
from review_queue.accounts import users
from review_queue.db import jobs
from review_queue.db.engine import open_database
from review_queue.db.stalled import ending_stalled_sessions
from review_queue.errors import QueueError, quoted
from review_queue.web import proxy
from review_queue.web.app import create_app

_WAIT_SECONDS = 30.0
"""Seconds that a request waits for SQLite's writer before its form is offered again."""
_LARGEST_BODY = 4 * limits.API_REQUEST_BYTES
"""A body up to this size is taken in, since a client that is still sending misses the refusal."""
_OBJECTS_BETWEEN_COLLECTIONS = 5_000
"""By default Python would collect during every decision, and find almost nothing to free."""
_API_CONNECTIONS = 12
"""A request that waits for a model holds none."""
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~-]+)*", re.ASCII)


def run(
    db: str | None,
    *,
    host: str,
    port: int,
    public_url: str | None,
    trusted_proxy: str | None,
    lease: timedelta,
    threads: int,
    api_threads: int,
) -> None:
    if public_url and not _PUBLIC_URL.fullmatch(public_url := public_url.rstrip("/")):
        raise QueueError(
            f"--public-url is {quoted(public_url)}. Write it as https://example.org/queue."
        )
    proxies = proxy.trusted_networks(trusted_proxy) if trusted_proxy else []
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every short wait

    connections = threads + min(api_threads, _API_CONNECTIONS)
    with open_database(db, wait_seconds=_WAIT_SECONDS, connections=connections) as database:
        app = create_app(database, public_url=public_url, lease=lease, api_threads=api_threads)
        prefix = urlsplit(public_url or "").path
        try:
            server = create_server(
                proxy.behind(proxies, app) if proxies else app,
                host=host,
                port=port,
                threads=threads + api_threads,
                url_prefix=prefix,
                ident="secondlook",
                max_request_body_size=_LARGEST_BODY,
                connection_limit=500,
                asyncore_use_poll=True,
                clear_untrusted_proxy_headers=not proxies,
            )
        except (OSError, ValueError) as error:
            cause = str(getattr(error, "strerror", error)).rstrip(".")
            raise QueueError(
                f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
            ) from None

        bound = getattr(server, "effective_port", None) or server.effective_listen[0][1]
        local = f"http://{f'[{host}]' if ':' in host else host}:{bound}{prefix}"
        lines = [f"Serving {database} at {local}/" + (f" for {public_url}/" if public_url else "")]
        with database.write() as session:
            if not users.has_lead(session):
                link = f"{public_url or local}/setup/{users.issue_token(session, 'setup', None)}"
                lines.append(f"Open this link to create the first lead. It works once:\n  {link}")
        click.echo("\n".join(lines))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        gc.freeze()  # or a full collection would walk every imported module during some request
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        with jobs.finishing_in_background(database), ending_stalled_sessions(database):
            server.run()
