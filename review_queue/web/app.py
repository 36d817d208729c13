"""Assembles the Flask application."""

import threading
import zlib
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, request, url_for
from flask_wtf.csrf import generate_csrf
from jinja2 import pass_eval_context
from markupsafe import Markup
from werkzeug import Response
from werkzeug.routing import IntegerConverter

from review_queue import limits, wording
from review_queue.accounts import api_tokens, user_views, users
from review_queue.accounts import views as account_views
from review_queue.api import routes as api_routes
from review_queue.dashboard import views as dashboard_views
from review_queue.db.columns import stamp
from review_queue.db.engine import Database
from review_queue.folders import folder
from review_queue.items import views as item_views
from review_queue.live.batching import Batcher
from review_queue.live.dispatcher import Dispatcher
from review_queue.pages import typesetting
from review_queue.pages.context import LARGEST_ID
from review_queue.quality import views as quality_views
from review_queue.review import leases
from review_queue.review import views as review_views
from review_queue.tasks import views as task_views
from review_queue.web import access, failures

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_app(
    database: Database,
    *,
    public_url: str | None = None,
    lease: timedelta = limits.LEASE,
    api_threads: int = 64,
) -> Flask:
    with database.write() as session:
        key = users.signing_key(session)
    public = urlsplit(public_url or "")
    templates = folder("templates")
    app = Flask(__name__, template_folder=templates, static_folder=templates / "static")
    app.config.update(
        DATABASE=database,
        DISPATCHER=Dispatcher(database),
        GRANT_OF=Batcher(partial(api_tokens.grants_of, database)),
        LEASE=lease,
        SLOW_LANE=threading.BoundedSemaphore(api_threads),
        ORIGIN=f"{public.scheme}://{public.netloc}" if public_url else None,
        SECRET_KEY=key,
        # Browsers share cookies between ports, so two queues on one machine need two names.
        SESSION_COOKIE_NAME=f"secondlook-{users.digest(key).hex()[:8]}",
        SESSION_COOKIE_PATH=public.path or "/",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=public.scheme == "https",
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=limits.FORM_BYTES,
        MAX_FORM_MEMORY_SIZE=limits.FORM_BYTES,
        MAX_FORM_PARTS=limits.LABELS + 100,
        PROVIDE_AUTOMATIC_OPTIONS=False,
        SEND_FILE_MAX_AGE_DEFAULT=timedelta(days=365),
    )
    app.url_map.converters["id"] = partial(IntegerConverter, max=LARGEST_ID)  # type: ignore[assignment]
    for views in (
        account_views,
        user_views,
        review_views,
        item_views,
        dashboard_views,
        quality_views,
        task_views,
        api_routes,
    ):
        app.register_blueprint(views.pages)
    app.before_request(access.guard)
    app.after_request(_add_headers)
    failures.install(app)
    _set_up_templates(app, templates / "static")
    return app


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    elif "v" not in request.args:  # a script that another imports has no version in its address
        response.headers["Cache-Control"] = "no-cache"
    return response


def _set_up_templates(app: Flask, static: Path) -> None:
    jinja = app.jinja_env
    jinja.trim_blocks = jinja.lstrip_blocks = True
    jinja.finalize = _finalize
    jinja.filters.update(
        number="{:,}".format,
        counted=wording.counted,
        percent=wording.percent,
        duration=wording.duration,
        age=wording.age,
        stamp=stamp,
        capped=_capped,
        direction=typesetting.direction,
        typeset=typesetting.typeset,
        editable=typesetting.editable,
    )
    jinja.globals.update(
        csrf_token=generate_csrf,
        url_for=_remembering_url_for(),
        limits=limits,
        assets=zlib.crc32(b"".join(path.read_bytes() for path in sorted(static.iterdir()))),
    )


def _remembering_url_for() -> Callable[..., str]:
    """A page has a dozen addresses that never change, and building them is a third of its cost."""

    @lru_cache(maxsize=1024, typed=True)
    def build(prefix: str, endpoint: str, /, **values: Any) -> str:
        return url_for(endpoint, **values)

    return lambda endpoint, **values: build(request.script_root, endpoint, **values)


@pass_eval_context  # which keeps Jinja from applying it to the templates' own text
def _finalize(_: object, value: Any) -> Any:
    """Every value that a page prints passes through here, so no template can forget."""
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return wording.visible(value) if plain else value


def _capped(count: int) -> str:
    return f"{count - 1:,}+" if count >= leases.COUNT_UP_TO else f"{count:,}"
