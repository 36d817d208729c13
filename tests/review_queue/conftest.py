import os
import shutil
from contextlib import ExitStack, closing, nullcontext
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import create_engine, text
from werkzeug.security import generate_password_hash

from review_queue.accounts import users
from review_queue.db import bulk, jobs, pacing, sqlite
from review_queue.db.engine import open_database
from review_queue.db.models import Base
from review_queue.intake import storing
from tests.review_queue import postgres
from tests.review_queue.support import Queue
from tests.review_queue.web.site import Site


def needs(program, found):
    """Users may lack a program; CI may not."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("SECONDLOOK_DB", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _cheap_passwords(monkeypatch):
    """scrypt is made to be slow. Tests that run a real process still use it."""
    cheap = partial(generate_password_hash, method="pbkdf2:sha256:1")
    monkeypatch.setattr(users, "generate_password_hash", cheap)


@pytest.fixture(scope="session")
def compiled_statements(migrated_file):
    """A cache of them, and the dialect that is part of its keys."""
    with open_database(str(migrated_file)) as database:
        return {}, database.engine.dialect


@pytest.fixture(autouse=True)
def _compile_once(compiled_statements, monkeypatch):
    """Each test has its own SQLite engines, which would spend a quarter of its time compiling."""
    cache, dialect = compiled_statements

    def sharing(*arguments, **options):
        engine = create_engine(*arguments, execution_options={"compiled_cache": cache}, **options)
        engine.dialect = dialect
        return engine

    monkeypatch.setattr(sqlite, "create_engine", sharing)


@pytest.fixture(scope="session")
def cluster():
    """With THROUGH_PGBOUNCER=1, every test reaches PostgreSQL through PgBouncer."""
    needs("PostgreSQL", postgres.programs())
    with postgres.cluster() as server, ExitStack() as stack:
        if os.environ.get("THROUGH_PGBOUNCER"):
            stack.enter_context(server.pooler())
            server.pooled = True
        yield server


@pytest.fixture
def pooled_url(cluster):
    """A database without tables, behind PgBouncer in transaction mode."""
    needs("PgBouncer", postgres.pgbouncer())
    with nullcontext() if cluster.pooled else cluster.pooler():
        yield cluster.new_database(pooled=True)


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "empty.db"
    with open_database(str(path)):
        return path


@pytest.fixture(scope="session")
def migrated_postgresql(cluster):
    with open_database(cluster.new_database()) as database:
        yield database


@pytest.fixture
def sqlite_queue(migrated_file, tmp_path):
    with open_database(str(shutil.copy(migrated_file, tmp_path / "queue.db"))) as database:
        yield Queue(database)


@pytest.fixture
def postgresql_queue(migrated_postgresql, cluster, request):
    if cluster.pooled and "postgresql_is_down" in request.node.name:
        pytest.skip("PgBouncer goes on refusing clients for a while after an outage")
    with migrated_postgresql.write() as session:
        # Far quicker than TRUNCATE or a new database. The first line switches the triggers off.
        session.execute(text("SET LOCAL session_replication_role = replica"))
        session.execute(text(";".join(f"DELETE FROM {name}" for name in Base.metadata.tables)))
        session.execute(text("SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'"))
    with closing(migrated_postgresql):
        yield Queue(migrated_postgresql)


@pytest.fixture(params=["sqlite", "postgresql"])
def queue(request):
    """An empty queue, built by the migrations, on each database in turn."""
    return request.getfixturevalue(f"{request.param}_queue")


@pytest.fixture
def small_steps(monkeypatch):
    """Make a few lines a long job of several steps, which others take over at once."""
    monkeypatch.setattr(bulk, "BATCH_ROWS", 2)
    monkeypatch.setattr(storing, "LINES_IN_ONE_TRANSACTION", 2)
    monkeypatch.setattr(jobs, "STALLED_AFTER", timedelta(0))
    monkeypatch.setattr(pacing, "_SHORT_PAUSE_SECONDS", 0)


@pytest.fixture
def site(queue):
    return Site(queue)


@pytest.fixture
def sqlite_site(sqlite_queue):
    """For what does not depend on the database."""
    return Site(sqlite_queue)


@pytest.fixture(params=["sqlite", "postgresql"])
def blank_url(request, tmp_path):
    """A database without tables."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/blank.db"
    return request.getfixturevalue("cluster").new_database()


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    needs("Chromium", program)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
