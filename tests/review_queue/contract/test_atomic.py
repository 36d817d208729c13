import subprocess
import sys
from pathlib import Path

from review_queue.contract.atomic import replacing

KILLED_WHILE_WRITING = """
import os, pathlib, signal
from review_queue.contract.atomic import replacing
with replacing(pathlib.Path("monday.db")) as partial:
    partial.write_text("users' texts")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_next_writer_removes_what_a_killed_one_left_and_nothing_else():
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING])
    assert [path.read_text() for path in Path().glob(".*/*/monday.db")] == ["users' texts"]
    Path(".notes.partial").write_text("someone else's")

    with replacing(Path("slow.db")) as slow:
        slow.write_text("still being written")
        with replacing(Path("tuesday.db")) as partial:
            partial.write_text("whole")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "slow.db": "still being written",
        "tuesday.db": "whole",
        ".notes.partial": "someone else's",
    }
