"""A throw-away PostgreSQL server and PgBouncer, reached only through sockets in their folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

POOLER_PORT = 6432  # it only names the socket
# Taking the server's sessions in turn brings out whatever a client has left behind in one.
POOLER_SETTINGS = """
[databases]
* = host={folder}
[pgbouncer]
pool_mode = transaction
server_round_robin = 1
server_idle_timeout = 5
server_login_retry = 0
query_wait_timeout = 5
listen_port = {port}
unix_socket_dir = {folder}
auth_type = trust
auth_file = {folder}/users.txt
"""


def programs():
    """The folder of initdb and pg_ctl, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).resolve().parent if found else None


def pgbouncer():
    """The program, or None. Debian puts it where only root's PATH looks."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _owner():
    """Both servers refuse to run as root."""
    return "postgres" if os.geteuid() == 0 else None


class Cluster:
    def __init__(self, folder, options):
        self.folder = folder
        self.pooled = False
        """Whether `new_database` gives URLs that lead through PgBouncer."""
        self._options = options
        self._numbers = itertools.count()

    def run(self, program, *arguments):
        command = [programs() / program, *arguments]
        done = subprocess.run(
            command, user=_owner(), cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    def start(self):
        options = f"-k {self.folder} -c listen_addresses= -c timezone=Asia/Tokyo {self._options}"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def url(self, name, *, pooled=False):
        port = f"&port={POOLER_PORT}" if pooled else ""
        return f"postgresql://postgres@/{name}?host={self.folder}{port}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, *, pooled=None):
        name = f"queue{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name, pooled=self.pooled if pooled is None else pooled)

    @contextmanager
    def pooler(self):
        """Run PgBouncer in transaction mode in front of every database."""
        settings, users = Path(self.folder, "pgbouncer.ini"), Path(self.folder, "users.txt")
        settings.write_text(POOLER_SETTINGS.format(folder=self.folder, port=POOLER_PORT))
        users.write_text('"postgres" ""')
        with subprocess.Popen([pgbouncer(), "--quiet", settings], user=_owner()) as process:
            try:
                while not Path(self.folder, f".s.PGSQL.{POOLER_PORT}").exists():
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.01)
                yield
            finally:
                process.terminate()


@contextmanager
def cluster(*, durable=False):
    """`durable` keeps PostgreSQL's default settings; tests do without its writes to disk."""
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        server = Cluster(folder, "" if durable else "-c fsync=off")
        server.run(
            *("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"),
            *("--encoding=UTF8", "--locale=C.UTF-8"),
        )
        server.start()
        try:
            yield server
        finally:
            server.stop()
