"""The import hook and several processes, which need a new Python."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cli import main
from harness_plugin.files.predictions_file import read_predictions
from harness_plugin.harness.registration import TASKS

BIN = Path(sys.executable).parent


def call(*command, cwd=None, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )


def python(code, **environment):
    done = call(sys.executable, "-c", code, cwd=BIN, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_starting_python_imports_nothing_but_the_hook():
    loaded = python("import sys; print(*sys.modules)").split()
    assert "_secondlook_autoload" in loaded
    assert not {"torch", "lm_eval", "harness_plugin"} & set(loaded)


def test_the_hook_can_be_turned_off_and_registration_is_then_explicit():
    code = """
import lm_eval.models, harness_plugin
from lm_eval.api.registry import model_registry
print("calibrated_hf" in model_registry)
harness_plugin.register(); harness_plugin.register()
print("calibrated_hf" in model_registry)
"""
    assert python(code, SECONDLOOK_AUTOLOAD="0").split() == ["False", "True"]


def test_a_broken_plugin_does_not_break_lm_eval():
    code = "import sys; sys.modules['harness_plugin'] = None; import lm_eval.models; print('on')"
    assert python(code) == "on"


EVALUATE = """
import json, sys, lm_eval, lm_eval.evaluator
lm_eval.evaluator.add_env_info = lambda results: None  # It runs pip.
from lm_eval.tasks import TaskManager
model, paths, samples = json.loads(sys.argv[1])
results = lm_eval.simple_evaluate(
    "calibrated_hf", {"pretrained": model, "predictions": "launched.jsonl"}, list(samples),
    samples=samples, num_fewshot=1, bootstrap_iters=100,
    task_manager=TaskManager(include_path=paths, include_defaults=False),
)
if results:
    print(json.dumps(results["results"]))
"""


def test_two_nodes_give_what_one_process_gives(run, tiny, made_up, tmp_path):
    """An odd number of documents, and fewer documents than processes. Both processes have the
    local rank 0, as on two machines."""
    samples = {"civil_comments": list(range(61)), "quiz_one": [3], "generation": [0, 1, 2]}
    one = run(",".join(samples), args={"queue": "sqlite:///one.db"}, samples=samples, num_fewshot=1)

    (tmp_path / "evaluate_tasks.py").write_text(EVALUATE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = json.dumps([tiny(), [str(TASKS), str(made_up / "tasks")], samples])
    launch = [BIN / "accelerate", "launch", "--multi_gpu", "--num_processes=2", "--num_machines=2"]
    launch += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    nodes = [
        subprocess.Popen(
            [*launch, f"--machine_rank={rank}", "evaluate_tasks.py", job],
            env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    ]
    try:
        printed = [node.communicate(timeout=400)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0]
    assert "civil_comments" not in printed[1]
    for task, figures in json.loads(printed[0].splitlines()[-1]).items():
        assert figures == pytest.approx(one["results"][task], abs=5e-3)
    routes = [(x.id, x.label, x.route) for x in read_predictions("launched.jsonl")]
    assert routes == [(x.id, x.label, x.route) for x in one["predictions"]]
    asked = (["stats", "--json", "--db", f"sqlite:///{x}"] for x in ("one.db", "secondlook.db"))
    stats = [json.loads(CliRunner().invoke(main, arguments).stdout) for arguments in asked]
    assert stats[0]["items"] == stats[1]["items"] > 0
