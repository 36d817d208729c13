import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cli import main
from harness_plugin import SecondlookError, read_predictions, tasks
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.pipeline import batch_job, queueing
from harness_plugin.pipeline.checkpoint import Checkpoint
from tests.fake_server import prompt_of

BIN = Path(sys.executable).parent


def secondlook(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def queued(*db):
    return json.loads(secondlook("stats", "--json", *db))["items"]


def numbered(count):
    Path("in.txt").write_text("".join(f"comment <{n}>\n" for n in range(count)))
    return "in.txt"


def test_a_file_is_scored_in_order_routed_and_queued_once(score, comments, tiny):
    options = [*comments(30, columns=2), "--model", tiny()]
    said = score(*options)
    predictions = list(read_predictions("out.jsonl"))
    assert [p.id for p in predictions] == [f"{n:03}" for n in range(1, 31)]
    assert {"softmax", "semantic"} <= predictions[0].methods.keys()
    assert predictions[0].always_review == ["threat"]
    reviewed = sum(p.route == "review" for p in predictions)
    assert queued() == 30 and reviewed >= 3  # Nothing is final without a guarantee.
    assert "held with a provisional label" in said and " accepted" not in said.split("Wrote")[1]
    assert "The model's answers: " in said and "Left out" not in said
    assert not Path("out.jsonl.partial").exists()
    score(*options)
    assert queued() == 30


def test_a_calibrator_from_scored_labels_applies_to_the_next_file(score, comments, tiny):
    model = ["--model-args", f"pretrained={tiny()},methods=softmax+temperature", "--no-queue"]
    assert "of 80 labelled" in score(*comments(80), *model)
    secondlook("fit", "out.jsonl", "--out", "fit.json")
    options = [*comments(3, columns=2), "--calibrator", "fit.json"]
    score(*options, *model, out="new.jsonl")
    assert all("temperature" in p.methods for p in read_predictions("new.jsonl"))
    said = score(*options, *model, "--instruction", "Other?", out="other.jsonl", status=1)
    assert "another prompt" in said and "Scoring" not in said
    assert sorted(path.name for path in Path().iterdir()) == [
        "fit.json",
        "in.csv",
        "new.jsonl",
        "out.jsonl",
    ]


@pytest.mark.parametrize("chat", [False, True])
def test_evidence_and_source_are_those_of_the_lm_eval_task(score, comments, tiny, chat):
    import lm_eval
    from lm_eval.tasks import TaskManager

    import harness_plugin

    harness_plugin.register()
    options = comments(5)
    lm_eval.simple_evaluate(
        "calibrated_hf",
        f"pretrained={tiny()},predictions=harness.jsonl,queue=off",
        tasks=["sample_comments"],
        task_manager=TaskManager(
            include_path=str(Path(options[-1]).parent / "task"), include_defaults=False
        ),
        limit=5,
        apply_chat_template=chat,
    )
    score(*options, "--model", tiny(), "--no-queue", *["--apply-chat-template"] * chat)
    for ours, theirs in zip(*map(read_predictions, ("out.jsonl", "harness.jsonl")), strict=True):
        same = {"task", "id", "text", "gold", "labels", "source", "label", "route", "guidelines"}
        assert ours.model_dump(include=same) == theirs.model_dump(include=same)
        np.testing.assert_allclose(
            ours.evidence.loglikelihoods, theirs.evidence.loglikelihoods, atol=1e-4
        )


def test_a_bundled_task_is_asked_under_its_own_fingerprint(score, server):
    score(numbered(2), "--task", "civil_comments", *server.options[2:], "--no-queue")
    first = next(read_predictions("out.jsonl"))
    assert (first.task, first.label) == ("civil_comments", "toxic")
    assert first.confidence == pytest.approx(0.6 / 0.8)
    assert first.source.prompt == tasks.label_set("civil_comments").fingerprint()


def test_an_interrupted_run_resumes_to_the_same_predictions(score, comments, tiny, monkeypatch):
    monkeypatch.setattr(batch_job, "WINDOW", 8)
    options = [*comments(21), "--model", tiny(), "--model-args", "batch_size=3", "--no-queue"]
    score(*options, out="unbroken.jsonl")
    answer, answered = LocalModel.answer, []

    def interrupted(self, questions):
        for index, evidence in answer(self, questions):
            answered.append(questions[index].text)
            yield index, evidence
            if len(answered) == 11:
                raise KeyboardInterrupt

    monkeypatch.setattr(LocalModel, "answer", interrupted)
    assert "Run this again" in score(*options, status=1)
    assert not Path("out.jsonl").exists()
    assert "11 of 21" in score(*options)
    assert len(answered) == len(set(answered)) == 21
    assert Path("out.jsonl").read_bytes() == Path("unbroken.jsonl").read_bytes()


def test_a_killed_run_asks_for_no_kept_answer_again(score, server):
    options = [numbered(9), *server.options]
    score(*options, "--no-queue", out="unbroken.jsonl")
    stalled, killed = threading.Event(), threading.Event()

    def stall(prompt, earlier):
        if "<5>" in prompt and not killed.is_set():
            stalled.set()
            killed.wait(60)

    server.fault = stall
    command = [BIN / "secondlook", "score", *options, "--out", "out.jsonl"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        assert stalled.wait(60)
        process.kill()
    killed.set()
    before = len(server.asked)
    assert "Resuming" in score(*options)
    assert not any("<0>" in prompt_of(body) for body in server.asked[before:])
    assert Path("out.jsonl").read_bytes() == Path("unbroken.jsonl").read_bytes()
    assert not Path("out.jsonl.partial").exists()


def test_answers_outlive_a_failed_queue_and_an_edit_but_not_another_prompt(
    score, server, monkeypatch
):
    def down(*_):
        raise SecondlookError("The database is down.")

    monkeypatch.setattr(queueing, "enqueue", down)
    assert "secondlook enqueue out.jsonl" in score(numbered(3), *server.options, status=1)
    assert len(list(read_predictions("out.jsonl"))) == 3
    before = len(server.asked)
    assert "3 of 4" in score(numbered(4), *server.options, status=1)
    assert all("<3>" in prompt_of(body) for body in server.asked[before:])
    assert "not resumed" in score("in.txt", *server.options, "--instruction", "New?", status=1)


def test_row_numbers_that_clash_with_another_files_cost_no_answer(score, server):
    Path("a.csv").write_text("id,text\n1,first\n")
    Path("b.csv").write_text("id,text\n1,second\n")
    score("a.csv", *server.options)
    assert "--id-column ''" in score("b.csv", *server.options, status=1)
    score("b.csv", *server.options, "--id-column", "")
    assert (queued(), len(server.asked)) == (2, 2)


def test_a_repeated_text_is_asked_once_and_written_each_time(score, server):
    Path("in.txt").write_text("same\nother\nsame\n")
    score("in.txt", *server.options, "--db", "sqlite:///other.db")
    assert [p.text for p in read_predictions("out.jsonl")] == ["same", "other", "same"]
    assert len(server.asked) == 2
    assert queued("--db", "sqlite:///other.db") == 3


@pytest.mark.parametrize(
    ("options", "out", "message"),
    [
        ([], "in.txt", "is an input"),
        ([], ".", "not a file"),
        ([], "in.txt/out.jsonl", "Cannot write"),
        ([], "out.csv", "name the output out.jsonl"),
        (["--calibrator", "none.json"], "out.jsonl", "Cannot read the calibrator"),
        (["--db", "sqlite:///in.txt"], "out.jsonl", "without a queue"),
        (["--db", "sqlite:///q.db", "--no-queue"], "out.jsonl", "a second time"),
        (["--model-args", "review_rate=10"], "out.jsonl", "a share from 0 to 1"),
        (["--model-args", "predictions=x"], "out.jsonl", "with --out"),
        (["--model", "a", "--model-args", "pretrained=b"], "out.jsonl", "Two models"),
        (["--model", "a", "--model-args", "base_url=x"], "out.jsonl", "calibrated_api"),
        (["--task", "goemotions"], "out.jsonl", "exactly one way"),
        (["--text-column", "body"], "out.jsonl", "no column 'body'"),
    ],
)
def test_mistakes_are_refused_before_a_model_loads(score, monkeypatch, options, out, message):
    monkeypatch.setattr(
        "harness_plugin.backends.resolve_name", lambda *_: pytest.fail("a model was loaded")
    )
    assert message in score(numbered(30), "--labels", "a,b", *options, out=out, status=1)
    assert len(Path("in.txt").read_text().splitlines()) == 30
    assert not list(Path().glob("out*"))


def test_two_runs_cannot_share_an_output(score, server):
    other = Checkpoint(Path("out.jsonl"))
    assert "another run" in score(numbered(1), *server.options, status=1)
    assert other.folder.exists()
    other.close(finished=False)


def test_a_served_run_imports_neither_lm_eval_nor_torch(server):
    program = (
        "import sys; from secondlook_cli import main; main(standalone_mode=False);"
        "assert not {'lm_eval', 'torch'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", program, "score", numbered(2), *server.options]
    subprocess.run([*command, "--out", "out.jsonl"], check=True, capture_output=True)
    assert len(list(read_predictions("out.jsonl"))) == 2


def test_only_a_file_without_labels_is_told_to_start_with_learn(score, server):
    Path("bare.csv").write_text("text\n" + "same\n" * 500)
    Path("gold.csv").write_text("text,label\n" + "same,yes\n" * 500)
    assert "Run `secondlook learn`" in score("bare.csv", *server.options)
    assert "Run `secondlook learn`" not in score("gold.csv", *server.options)


def test_the_harmless_label_is_on_every_line(score, comments, server):
    arguments = [comments(2, columns=2)[0], *server.options, "--no-queue", "--harmless"]
    assert "Did you mean 'no'?" in score(*arguments, "noo", status=1)
    score(*arguments, "no")
    assert [p.harmless for p in read_predictions("out.jsonl")] == ["no", "no"]
