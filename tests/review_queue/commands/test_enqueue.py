import json
from pathlib import Path

from tests.review_queue.support import command, line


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
