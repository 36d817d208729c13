from pathlib import Path

import pytest

from tests.review_queue.support import accepted, line


def test_task_settings(queue):
    queue.add(line())
    Path("rules.txt").write_text("Be fair.\r\nÉcoute.", encoding="utf-16")
    options = ("--decisions", 3, "--guess", "shown", "--labels", "several")
    assert queue.run("task", "set", "tone", *options, "--guidelines", "rules.txt").exit_code == 0
    assert queue.run("task", "list").output.split()[6:] == [
        "tone",
        "3",
        "shown",
        "several",
        "forever",
    ]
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


def test_fields_guarantee_and_warnings(queue):
    queue.add(line(fields={"parent": "Said before", "answer": "rude"}))

    def change(*options):
        return queue.run("task", "set", "tone", *options).output

    assert "no field 'parnet'. They have: 'parent', 'answer'" in change("--show-columns", "parnet")
    change("--show-columns", "parent", "--require-guarantee")
    shown = queue.run("task", "show", "tone").output
    assert "moderators see: 'parent'\nOther fields: 'answer'\n" in shown
    assert "accepts nothing without a guarantee" in shown
    queue.add(accepted("b"))
    assert (queue.item("b").state, queue.item("b").reason) == ("open", "no guarantee")
    change("--show-columns", "", "--no-require-guarantee")
    assert queue.run("task", "show", "tone").output.endswith(
        "none\nOther fields: 'parent', 'answer'\n"
    )

    queue.user("mia")
    assert "only 1 person can log in" in change("--decisions", 2)
    queue.decide("mia", "a", "rude")
    assert "settles 1 open item at once" in change("--decisions", 1)
    assert queue.item("a").verdict == ["rude"]
