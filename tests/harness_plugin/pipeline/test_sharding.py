import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from cli import main
from harness_plugin import read_predictions

# Several runs in one launch, since starting torch takes longer than any of them.
PROGRAM = """
import json, os, sys
from harness_plugin import SecondlookError
from harness_plugin.commands.score import score
from harness_plugin.pipeline import batch_job

batch_job.WINDOW = 4
if os.environ["RANK"] != "0":
    os.chdir("elsewhere")  # as on a node that sees none of the files
for arguments in json.loads(sys.argv[1]):
    try:
        score(arguments, standalone_mode=False)
    except SecondlookError as error:
        os.write(1, f"rank {os.environ['RANK']}: {error}\\n".encode())
assert "lm_eval" not in sys.modules
"""


def items(db):
    CliRunner().invoke(main, ["export", "--all", "--db", db, "--out", "items.jsonl"])
    return [(p.id, p.label, p.state) for p in read_predictions("items.jsonl")]


def test_two_processes_give_what_one_does(score, comments, tiny):
    runs = [["missing.csv", "--labels", "a,b", "--out", "none.jsonl"]]
    for rows in (13, 1):
        _, *labels = comments(rows)
        options = [str(Path("in.csv").rename(f"{rows}.csv")), *labels, "--model", tiny()]
        score(*options, "--db", f"sqlite:///one{rows}.db", out=f"one{rows}.jsonl")
        runs.append([*options, "--db", f"sqlite:///two{rows}.db", "--out", f"two{rows}.jsonl"])
    Path("program.py").write_text(PROGRAM)
    Path("elsewhere").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes", "2", "--main_process_port", port, "program.py", json.dumps(runs)]
    on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    result = subprocess.run(launch, capture_output=True, text=True, timeout=300, env=on_cpu)
    assert result.returncode == 0, result.stderr

    assert all(f"rank {rank}: Cannot read missing.csv" in result.stdout for rank in (0, 1))
    assert result.stdout.count("Wrote ") == 2
    assert not list(Path("elsewhere").iterdir())
    for rows in (13, 1):
        one, two = (list(read_predictions(f"{name}{rows}.jsonl")) for name in ("one", "two"))
        assert [(p.id, p.source, p.route) for p in one] == [(p.id, p.source, p.route) for p in two]
        np.testing.assert_allclose(*([p.confidence for p in x] for x in (one, two)), atol=1e-4)
        stored = items(f"sqlite:///two{rows}.db")
        assert stored == items(f"sqlite:///one{rows}.db") and len(stored) == rows
