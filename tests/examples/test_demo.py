import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import click
import pytest
from click.testing import CliRunner

from examples import demo
from harness_plugin import read_predictions
from review_queue.db.engine import open_database
from review_queue.db.models import Worker
from tests.review_queue.support import Queue


def test_without_goemotions_it_serves_the_samples_and_its_curl_line_works(tiny, tmp_path):
    command = [sys.executable, demo.__file__, "--model", tiny(), "--limit", "10"]
    no_data = os.environ | {"SECONDLOOK_DATA": str(tmp_path)}
    options = {"cwd": tmp_path, "env": no_data, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--serve", "--port", "0"], **options) as running:
        try:
            said = ""
            while not (line := running.stdout.readline()).startswith("curl "):
                assert line, said
                said += line
            _, address, _, header, _, body = shlex.split(line)
            url = urlsplit(address)
            assert url.hostname == "127.0.0.1"
            for _ in range(3):  # the model may take longer to load than one request waits
                with closing(HTTPConnection(url.hostname, url.port)) as connection:
                    headers = dict([header.split(": ")])
                    connection.request("POST", f"{url.path}?{url.query}", body, headers)
                    (item,) = json.load(connection.getresponse())["items"]
        finally:
            running.terminate()
    assert running.returncode == 0
    assert "GoEmotions cannot be had" in said and "model-labelled" in said and "/setup/" in said
    predictions = list(read_predictions(tmp_path / "demo" / "predictions.jsonl"))
    assert [p.task for p in predictions] == ["sample_comments"] * 10
    assert "sample_comments" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    assert item["label"] in predictions[0].labels
    with open_database(str(tmp_path / "demo" / "queue.db")) as database:
        stored = Queue(database).export(everything=True)
        assert Queue(database).count(Worker) == 0, "the worker was stopped too"
    assert stored.keys() == {item["id"], *(p.id for p in predictions)}
    assert len({json.dumps(x["source"]) for x in stored.values()}) == 1, "one model and prompt"


@pytest.fixture
def goemotions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDLOOK_DATA", str(tmp_path))
    Path("goemotions").mkdir()
    Path("goemotions/test.tsv").write_text("Thank you!\t15\tx1\n")


def test_off_a_terminal_it_prints_the_commands(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)
    monkeypatch.setattr(subprocess, "call", lambda command: 0)
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "secret")
    said = CliRunner().invoke(demo.demo, ["--port", "8123"]).output
    curl, _, work, serve = said.splitlines()[-4:]
    assert "http://127.0.0.1:8123/api/v1/texts" in curl and "Bearer secret" in curl
    assert shlex.split(work)[1:] == ["work", "--db", "sqlite:///demo/queue.db"]
    assert shlex.split(serve)[1:] == ["serve", "--db", "sqlite:///demo/queue.db", "--port", "8123"]


def test_with_goemotions_it_scores_that_and_stops_at_a_failure(goemotions, monkeypatch):
    monkeypatch.setattr(subprocess, "call", lambda command: 3)
    result = CliRunner().invoke(demo.demo)
    assert "lm_eval --model calibrated_hf --tasks goemotions --limit 150" in result.output
    assert result.exit_code == 1 and "lm_eval stopped with status 3" in result.output


def test_it_serves_on_a_system_without_sighup(monkeypatch):
    handled = []
    monkeypatch.delattr(signal, "SIGHUP")
    monkeypatch.setattr(signal, "Signals", [signal.SIGINT, signal.SIGTERM])
    monkeypatch.setattr(signal, "signal", lambda number, handler: handled.append(number))
    with pytest.raises(click.ClickException, match="has stopped"):
        demo._serve([sys.executable, "-S", "-c", ""], [], "task", "token")
    assert handled == [signal.SIGTERM]
