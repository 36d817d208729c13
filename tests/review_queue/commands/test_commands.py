import json
import re
import signal
import socket
from pathlib import Path

import click
import pytest

from review_queue import limits
from review_queue.accounts import logins
from review_queue.commands import COMMANDS
from tests.review_queue import samples
from tests.review_queue.serving import Server, Visitor
from tests.review_queue.support import command, line

MANUAL = Path(__file__).parents[3] / "docs" / "queue.md"


def test_enqueue_and_stats_with_the_default_database():
    Path("p.jsonl").write_text(f"{line('a')}\n{line('b')}\n")
    assert command("enqueue", "p.jsonl").output.startswith("Queued 2 of 2 ")
    assert command("enqueue", "-", stdin=line("c")).exit_code == 0
    assert json.loads(command("stats", "--json").output)["items"] == 3


def test_a_bad_line_names_the_file_and_stores_nothing(sqlite_queue):
    Path("p.jsonl").write_text(f"{line('a')}\nid,text\n")
    result = sqlite_queue.run("enqueue", "p.jsonl")
    assert result.exit_code == 1
    assert "p.jsonl, line 2: it is not JSON" in result.output
    assert sqlite_queue.stats()["scored"] == 0


def test_stats_for_people(queue):
    samples.fill(queue)
    queue.add(line(task="clear\x1b[2J\ud83d"))
    output = queue.run("stats").output
    assert output.startswith("9 items for review, of 10 scored; 5 waiting.")
    assert re.search(r"comments +1 +1 +2 +4 .* 33% of 3 +0% of 1 \(0% to 79%\)", output)
    assert "clear[U+001B][2J[U+D83D]" in output


def test_task_settings(queue):
    queue.add(line())
    Path("rules.txt").write_text("Be fair.\r\nÉcoute.", encoding="utf-16")
    options = ("--decisions", 3, "--guess", "shown", "--labels", "several")
    assert queue.run("task", "set", "tone", *options, "--guidelines", "rules.txt").exit_code == 0
    assert queue.run("task", "list").output.split()[4:] == ["tone", "3", "shown", "several"]
    assert queue.run("task", "show", "tone").output.endswith("version 1:\nBe fair.\nÉcoute.\n")
    Path("rules.txt").write_bytes(b"PK\3\4\0\0")
    assert "not UTF-8" in queue.run("task", "set", "tone", "--guidelines", "rules.txt").output


@pytest.mark.parametrize(
    ("encoding", "notice"),
    [("utf-8", ""), ("utf-8-sig", ""), ("cp1252", "Read rules.txt as windows-1252.\n")],
)
def test_guidelines_in_another_encoding_are_read_and_it_is_named(sqlite_queue, encoding, notice):
    sqlite_queue.add(line())
    text = "Écoute, s'il te plaît."
    Path("rules.txt").write_text(text, encoding=encoding)
    assert sqlite_queue.run("task", "set", "tone", "--guidelines", "rules.txt").stderr == notice
    assert sqlite_queue.run("task", "show", "tone").output.endswith(f"version 1:\n{text}\n")


def test_user_commands(queue):
    def user(*arguments, stdin=None):
        return queue.run("user", *arguments, stdin=stdin).output

    assert "10 to" in user("add", "Lena", "--password-stdin", stdin="short\n")
    assert "Added" in user("add", "Lena", "--role", "lead", stdin="a long phrase\n" * 2)
    assert "already a user" in user("add", " LENA", "--password-stdin", stdin="a long phrase")
    assert "only lead" in user("set", "lena", "--disable")
    assert "only lead" in user("set", "lena", "--role", "moderator")
    assert "no user 'leo'" in user("set", "leo", "--enable")
    user("password", "lena", "--password-stdin", stdin=" another phrase \r\n")
    assert logins.authenticate(queue.database, "lena", " another phrase ", "here").name == "Lena"
    queue.user("mia")
    assert "Only a lead" in user("token", "mia")
    user("set", "mia", "--disable")
    assert user("list").split()[3:] == ["Lena", "lead", "active", "mia", "moderator", "disabled"]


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
            size = limits.API_REQUEST_BYTES + 1
            head = f"POST /api/v1/predictions HTTP/1.1\r\nContent-Length: {size}\r\n\r\n"
            connection.sendall(head.encode())
            assert b" 413 " in connection.recv(100)  # before any of the body is sent

        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0


@pytest.mark.parametrize("url", ["example.org/queue", "https://example.org/a b", "/queue"])
def test_a_public_url_must_be_whole(url):
    assert "Write it as https://" in command("serve", "--public-url", url).output


def test_the_manual_has_every_command_option_and_limit():
    def words(group):
        for each in group:
            yield each.name
            yield from (x for p in each.params if isinstance(p, click.Option) for x in p.opts)
            yield from words(getattr(each, "commands", {}).values())

    manual = MANUAL.read_text()
    assert [word for word in words(COMMANDS) if word not in manual] == []
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            assert f"{value // limits.MEGABYTE} MB" in manual
        elif name.endswith("_CHARACTERS") and isinstance(value, int):
            assert f"{value:,} characters" in manual
