import os
import subprocess
import sys
from itertools import count, islice

import pytest

from harness_plugin import SecondlookError
from harness_plugin.core import processes


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(processes, "cores", lambda: 2)


def test_results_come_in_order_and_few_jobs_are_read_ahead():
    jobs = count()
    assert list(islice(processes.in_processes(str, jobs), 30)) == list(map(str, range(30)))
    assert next(jobs) <= 35


def test_a_process_that_dies_gives_a_clear_error():
    with pytest.raises(SecondlookError, match="lack of memory"):
        list(processes.in_processes(os._exit, [1]))


def test_the_processes_end_when_their_parent_is_killed():
    script = (
        "import itertools, time; from harness_plugin.core import processes as p\n"
        "p.cores = lambda: 2\n"
        "for _ in p.in_processes(time.sleep, itertools.repeat(0.05)): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline()
        parent.kill()
        parent.communicate(timeout=30)  # The pipe stays open while any of them lives.
