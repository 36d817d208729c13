import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from examples import demo
from harness_plugin import read_predictions


def test_without_goemotions_it_scores_the_samples_and_names_the_queue(tiny, tmp_path):
    command = [sys.executable, demo.__file__, "--model", tiny(), "--limit", "10"]
    no_data = os.environ | {"SECONDLOOK_DATA": str(tmp_path)}
    said = subprocess.check_output(command, cwd=tmp_path, env=no_data, text=True, timeout=300)
    assert "GoEmotions cannot be had" in said and "model-labelled" in said
    predictions = list(read_predictions(tmp_path / "demo" / "predictions.jsonl"))
    assert [p.task for p in predictions] == ["sample_comments"] * 10
    assert "sample_comments" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    program, serve, *db = shlex.split(said.splitlines()[-1])
    stats = subprocess.check_output([program, "stats", "--json", *db], cwd=tmp_path)
    assert serve == "serve"
    assert json.loads(stats)["items"] == sum(p.route == "review" for p in predictions) > 0


@pytest.fixture
def goemotions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDLOOK_DATA", str(tmp_path))
    Path("goemotions").mkdir()
    Path("goemotions/test.tsv").write_text("Thank you!\t15\tx1\n")


def test_any_free_port_can_be_asked_for(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)
    monkeypatch.setattr(subprocess, "call", lambda command: 0)
    assert CliRunner().invoke(demo.demo, ["--port", "0"]).output.endswith(" --port 0\n")


def test_with_goemotions_it_scores_that_and_stops_at_a_failure(goemotions, monkeypatch):
    monkeypatch.setattr(subprocess, "call", lambda command: 3)
    result = CliRunner().invoke(demo.demo)
    assert "lm_eval --model calibrated_hf --tasks goemotions --limit 150" in result.output
    assert result.exit_code == 1 and "lm_eval stopped with status 3" in result.output
