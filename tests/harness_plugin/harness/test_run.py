"""What a run adds: figures, files, the queue, and its refusals."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from lm_eval.loggers import EvaluationTracker
from sklearn.metrics import brier_score_loss, roc_auc_score

import review_queue
from cli import main
from harness_plugin import SecondlookError
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.files.predictions_file import read_predictions
from tests.harness_plugin.harness.releases import IS_NEXT


@pytest.fixture
def no_scoring(monkeypatch):
    return lambda: monkeypatch.delattr(LocalModel, "_gather")


def test_the_command_prints_figures_and_fills_the_queue(command, tiny, tmp_path):
    said = command(
        *("--model", "calibrated_hf", "--tasks", "goemotions", "--output_path", "out"),
        *("--model_args", f"pretrained={tiny('t5')}", "--log_samples"),
    )
    rows = [[cell.strip() for cell in line.split("|")] for line in said.out.splitlines()]
    assert {"softmax", "semantic"} <= {row[3] for row in rows if "ece" in row}
    assert "30/30" in said.err
    assert (tmp_path / "secondlook.db").exists()
    assert len(list(tmp_path.glob("out/predictions_*.jsonl"))) == 1
    assert len(list(tmp_path.glob("out/*/samples_goemotions_*.jsonl"))) == 1


def test_every_method_has_figures_with_errors(run, capsys):
    results = run("civil_comments")
    figures = results["results"]["civil_comments"]
    early, _, table = capsys.readouterr().err.partition("Now come the hints")
    assert figures["acc,softmax"] == pytest.approx(figures["acc,none"])
    for method in LOCAL_METHODS:
        (row,) = re.findall(rf"^\| {method} .*", table, flags=re.M)
        assert f"{figures[f'ece,{method}']:.3f} ± {figures[f'ece_stderr,{method}']:.3f}" in row
        assert (row in early) == (f"| {method} " in early) == (method not in ("calidist", "fused"))
        for metric in ("acc", "macro_f1", "ece", "brier", "auroc", "aurc"):
            assert 0 <= figures[f"{metric},{method}"] <= 1
            assert figures[f"{metric}_stderr,{method}"] > 0
    toxic = [x.methods["softmax"].probs[1] - x.gold_share for x in results["predictions"]]
    assert figures["soft_brier,softmax"] == pytest.approx(np.mean(np.square(toxic)), abs=1e-4)
    assert results["higher_is_better"]["civil_comments"]["ece"] is False


def test_a_group_pools_its_documents_and_is_fitted_together(run, capsys):
    results = run("quiz")
    titles = re.findall(r"(.+): (\d+) documents with gold", capsys.readouterr().err)
    assert titles == [("quiz, before the hints", "80"), ("quiz", "80")]
    predictions = results["predictions"]
    right = [x.methods["softmax"].label in x.gold for x in predictions]
    confidence = [x.methods["softmax"].confidence for x in predictions]
    for table in ("results", "groups"):
        group = results[table]["quiz"]
        assert group["auroc,softmax"] == pytest.approx(roc_auc_score(right, confidence))
        assert group["brier,softmax"] == pytest.approx(brier_score_loss(right, confidence))
    # 40 documents are too few to fit on; the group's 80 are enough.
    assert "ece,temperature" in results["results"]["quiz::quiz_one" if IS_NEXT else "quiz_one"]
    assert {x.task for x in predictions} == {"quiz_one", "quiz_two"}
    assert "temperature" in run("quiz_one")["left_out"]["quiz_one"]


def test_what_does_not_apply_is_left_out_with_its_reason(run, tiny, capsys):
    results = run("endings,contexts", args={"pretrained": tiny("mamba")}, limit=4)
    left_out = results["left_out"]
    assert "sentences" in left_out["endings"]["semantic"]
    assert "MLP outputs" in left_out["endings"]["trajectory"]
    assert "prompt of its own" in left_out["contexts"]["calidist"]
    assert "sentences" in capsys.readouterr().err
    assert not [key for key in results["results"]["endings"] if "semantic" in key or "f1" in key]


def test_a_task_that_only_compares_sentences(run):
    results = run("sentences", limit=3, apply_chat_template=True)
    assert all(x.text == "\n".join(x.labels) for x in results["predictions"])
    assert "no question" in results["left_out"]["sentences"]["calidist"]


@pytest.mark.parametrize(("metric", "right"), [("acc", slice(1, None)), ("bias", slice(0))])
def test_gold_is_what_a_tasks_own_scoring_rewards(run, made_up, tmp_path, metric, right):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/rule.py").write_text(
        f"def score(doc, results): return {{'{metric}': float(max(results) != results[0])}}"
    )
    (tmp_path / "own/own.yaml").write_text(
        f"include: {made_up}/tasks/quiz_one.yaml\ntask: own\ndoc_to_target: 0\n"
        "process_results: !function rule.score\n"
        f"metric_list: [{{metric: {metric}, aggregation: mean, higher_is_better: true}}]"
    )
    for found in run("own", include=[tmp_path / "own"], limit=4)["predictions"]:
        assert (found.gold or []) == found.labels[right]


@pytest.mark.skipif(IS_NEXT, reason="lm-eval 0.5 skips such a document itself")
def test_a_document_that_the_figures_leave_out_is_counted(run, made_up, tmp_path, capsys):
    rows = [{"q": f"day {n}", "choices": ["joy", "fear"], "gold": n} for n in (0, 1, 2)]
    (tmp_path / "own").mkdir()
    (tmp_path / "own/rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "own/own.yaml").write_text(
        f"include: {made_up}/tasks/quiz_one.yaml\ntask: own\n"
        f"dataset_kwargs: {{data_files: {{test: {tmp_path}/own/rows.jsonl}}}}"
    )
    left_out = run("own", include=[tmp_path / "own"])["left_out"]["own"]
    assert "not one of their choices" in left_out["1 of 3 documents"]
    said = capsys.readouterr().err
    assert "Left out of own: 1 of 3 documents" in said
    assert "own: 2 documents with gold labels" in said


def test_predict_only_gives_predictions_and_no_figures(run, capsys):
    results = run("quiz_one,goemotions_ekman", limit=3, predict_only=True)
    assert len(results["predictions"]) == 6
    keys = [key for figures in results["results"].values() for key in figures if "," in key]
    assert not [key for key in keys if not key.startswith("bypass")]
    assert "softmax" not in capsys.readouterr().err


def test_another_split(run):
    found = run("goemotions", limit=2, metadata={"split": "validation"})["predictions"]
    assert [x.id for x in found] == ["dev0", "dev1"]
    assert found[0].multi_label
    assert "neutral" in found[0].gold


def test_predictions_go_beside_the_output_path(run, tmp_path):
    tracker = EvaluationTracker(output_path=str(tmp_path / "out"))
    run("quiz_one", args={"predictions": None}, limit=3, evaluation_tracker=tracker)
    (path,) = (tmp_path / "out").glob("predictions_*.jsonl")
    assert len(list(read_predictions(path))) == 3


def test_doubtful_predictions_are_queued(run, capsys):
    run("goemotions_ekman", args={"queue": "on", "review_rate": 0.2, "audit_rate": 0})
    assert "secondlook serve" in capsys.readouterr().err
    assert '"items": 6' in CliRunner().invoke(main, ["stats", "--json"]).output


def test_a_queue_that_fails_at_the_end_loses_nothing(run, tmp_path, monkeypatch, capsys):
    def down(lines, db):
        raise review_queue.QueueError("The database is down.")

    monkeypatch.setattr(review_queue, "enqueue", down)
    results = run("quiz_one", args={"queue": "on", "predictions": None}, limit=3)
    (path,) = tmp_path.glob("predictions_*.jsonl")
    assert len(list(read_predictions(path))) == 3
    assert "ece,softmax" in results["results"]["quiz_one"]
    assert f"secondlook enqueue {path.name}" in capsys.readouterr().err


def test_a_calibrator_holds_only_for_its_model_and_prompt(run, tiny, no_scoring):
    run("civil_comments", metadata={"split": "validation"})
    fitted = CliRunner().invoke(main, ["fit", "predictions.jsonl", "--out", "calibrator.json"])
    assert fitted.exit_code == 0, fitted.output
    args = {"calibrator": "calibrator.json"}
    found = run("civil_comments_ambiguous", args=args, limit=5)["predictions"]
    assert {x.method for x in found} == {"fused"}
    assert all(x.evidence.distracted for x in found)

    no_scoring()
    with pytest.raises(SecondlookError, match="model"):
        run("civil_comments", args=args | {"pretrained": tiny(seed=1)})
    with pytest.raises(SecondlookError, match="prompt"):
        run("civil_comments", args=args, num_fewshot=1)
    with pytest.raises(SecondlookError, match="labels"):
        run("goemotions", args=args)


def test_a_calibrator_that_reads_no_hints_gets_none(run):
    scored = run(
        "civil_comments",
        metadata={"split": "validation"},
        limit=70,
        args={"methods": "softmax+semantic+trajectory"},
    )
    fitted = CliRunner().invoke(main, ["fit", "predictions.jsonl", "--out", "calibrator.json"])
    assert fitted.exit_code == 0, fitted.output
    args = {"calibrator": "calibrator.json"}
    results = run("civil_comments", args=args, limit=3)
    for found in results["predictions"]:
        assert (found.method, found.source) == ("fused", scored["predictions"][0].source)
        assert found.evidence.distracted is None
        assert found.evidence.hidden is not None  # the next fit may use it
    assert "calidist" in results["left_out"]["civil_comments"]
    named = run("civil_comments", args=args | {"methods": "calidist"}, limit=1)
    assert named["predictions"][0].evidence.distracted


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"tua": 0.8}, "Unknown model argument 'tua'. Did you mean 'tau'"),
        ({"max_lenght": 9}, "Did you mean 'max_length'"),
        ({"methods": "softmax+semantik"}, "Unknown method 'semantik'. Did you mean 'semantic'"),
        ({"tau": 1.5}, "tau=1.5 is not possible"),
        ({"tau": "high"}, "tau=high is not possible"),
        ({"tau": float("nan")}, "tau=nan is not possible"),
        ({"review_rate": 10}, "a share from 0 to 1"),
        ({"pretrained": "/no/such/model"}, "Cannot load the model '/no/such/model'"),
        ({"enable_thinking": True, "think_end_token": "x"}, "Leave enable_thinking out"),
        ({"dtype": "flaot32"}, "Did you mean 'float32'"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"batch_size": "0"}, "batch_size=0 is not possible"),
        ({"calibrator": "none.json"}, "Cannot read the calibrator"),
        ({"distractor_templates": "none.yaml"}, "Cannot read the templates"),
        ({"predictions": "."}, "it is a folder"),
        ({"queue": "sqlite:////dev/null/queue.db"}, "queue=off"),
        ({"queue": "postgresql://me:secret@localhost/queue"}, "SECONDLOOK_DB"),
    ],
)
def test_mistakes_are_named_before_any_scoring(run, no_scoring, args, message):
    no_scoring()
    with pytest.raises(SecondlookError, match=message):
        run("quiz_one", args=args)
