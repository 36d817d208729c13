import os
import shutil
from contextlib import closing

import pytest
from sqlalchemy import text

from review_queue.db.engine import open_database
from review_queue.db.models import Base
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


@pytest.fixture(scope="session")
def cluster():
    needs("PostgreSQL", postgres.programs())
    with postgres.cluster() as server:
        yield server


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
def postgresql_queue(migrated_postgresql):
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
