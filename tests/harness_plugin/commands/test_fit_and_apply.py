import random
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.calibration.sampling import side_draw
from harness_plugin.commands.apply import apply
from harness_plugin.commands.fit import fit
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, write_predictions
from tests.synthetic import fitted, line, run


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(command, arguments, status=0):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def routed_without_gold(predictions, **settings):
    hidden = [p.model_copy(update={"gold": None}) for p in predictions]
    return predict(hidden, Settings(**settings)).predictions


def test_the_loop_keeps_its_promise_on_new_text():
    labelled = run(1500)
    truth = {p.id: p.gold for p in labelled}
    predictions = routed_without_gold(labelled, review_rate=0.2, audit_rate=0.2)
    verdicts = [
        p.model_copy(update={"gold": truth[p.id], "decided_by": "person"})
        for p in predictions
        if p.route == "review"
    ]
    write_predictions("run.jsonl", predictions)
    write_predictions("labels.jsonl", verdicts)
    write_predictions("new.jsonl", run(1000, seed=1))

    output = invoke(fit, "run.jsonl labels.jsonl --out c.json --max-error 0.1")
    audited = sum(p.audit for p in predictions)
    assert f"1,500 documents, {len(verdicts)} with labels, {audited} of those" in output
    before, after = map(float, re.findall(r"(?:before|after) \(\w+\) +([\d.]+)", output))
    assert before == pytest.approx(0.7, abs=0.05)  # The reviewed lines alone score about 0.55.
    assert after > before + 0.05
    assert "With probability 95%, at most 10% of the texts accepted with no person" in output

    output = invoke(apply, "c.json new.jsonl --out routed.jsonl")
    accepted = [p for p in read_predictions("routed.jsonl") if p.route == "accept"]
    assert f"toy: {len(accepted)} of 1,000 accepted" in output
    assert len(accepted) > 400
    assert sum(p.label not in p.gold for p in accepted) < 0.1 * len(accepted)


def test_the_labels_that_test_the_threshold_take_no_part_in_the_fit(tmp_path):
    honest, changed = run(300), run(300)
    for p in changed:
        if side_draw(p.text) >= 0.5:
            p.gold = p.labels
            p.evidence.loglikelihoods = p.evidence.loglikelihoods[::-1]
    first, second = (fitted(tmp_path, x, "--max-error", "0.3").fits[0] for x in (honest, changed))
    assert first.model_dump()["methods"] == second.model_dump()["methods"]
    assert first.labelled + first.guarantee.tested == 300
    assert second.guarantee.errors == 0 < first.guarantee.errors


def test_the_order_of_lines_does_not_change_the_calibrator(tmp_path):
    predictions = run(120)
    first = fitted(tmp_path, predictions).model_dump()
    random.Random(0).shuffle(predictions)
    assert fitted(tmp_path, predictions).model_dump() == first


def test_doubtful_labels_alone_give_no_guarantee():
    queued = {"route": "review", "audit": False, "review_probability": 1, "decided_by": "person"}
    write_predictions("labels.jsonl", run(200, **queued))
    output = invoke(fit, "labels.jsonl --out c.json --max-error 0.2")
    assert "Only a uniform sample can prove it" in output
    (stored,) = Calibrator.load("c.json").fits
    assert (stored.guarantee, stored.labelled) == (None, 200)


def test_a_few_labels_still_give_a_calibrator_for_what_needs_none():
    write_predictions("run.jsonl", run(2) + run(40, seed=1, gold=None))
    output = invoke(fit, "run.jsonl --out c.json --max-error 0.05")
    assert "needs 50 different labelled texts, not 2" in output
    assert "partly labelled" in output
    write_predictions("one.jsonl", run(1, seed=2))
    invoke(apply, "c.json one.jsonl --out one.jsonl")
    assert list(next(read_predictions("one.jsonl")).methods) == ["softmax", "debiased", "semantic"]


def test_another_classifiers_confidence_gets_a_threshold():
    lines = [line(i, label="a", confidence=i / 1000, gold=["ab"[i < 400]]) for i in range(1000)]
    write_predictions("run.jsonl", lines)
    invoke(fit, "run.jsonl --out c.json --max-error 0.05")
    invoke(apply, "c.json run.jsonl --out routed.jsonl --audit-rate 0")
    accepted = [p.confidence for p in read_predictions("routed.jsonl") if p.route == "accept"]
    assert 0.368 <= min(accepted) <= 0.41  # Below 0.368, more than 5% are wrong.


def test_one_file_holds_several_tasks_and_groups(tmp_path):
    subjects = run(40, task="s1", group="g") + run(40, seed=1, task="s2", group="g")
    calibrator = fitted(tmp_path, subjects + run(60, labels=2) + run(5, task="bare", gold=None))
    assert [(list(x.sources), x.route_by) for x in calibrator.fits] == [
        (["bare"], "softmax"),
        (["s1", "s2"], "fused"),
        (["toy"], "fused"),
    ]


def test_apply_keeps_the_runs_audit_sample(tmp_path):
    fitted(tmp_path, run(60)).save("c.json")
    predictions = routed_without_gold(run(100, seed=1), audit_rate=0.3)
    write_predictions("run.jsonl", predictions)
    invoke(apply, "c.json run.jsonl --out routed.jsonl --review-rate 0.25")
    routed = list(read_predictions("routed.jsonl"))
    assert [p.audit for p in routed] == [p.audit for p in predictions]
    assert sum(p.reason == "low confidence" for p in routed) == 25


@pytest.mark.parametrize(
    ("command", "arguments", "status", "message"),
    [
        (fit, "bare.jsonl --out x", 1, "no gold labels in bare.jsonl"),
        (fit, "empty.jsonl --out x", 1, "no gold labels"),
        (fit, "absent.jsonl --out x", 1, "Cannot read absent.jsonl"),
        (fit, "labels.csv --out x", 1, "export to a .jsonl file"),
        (fit, "run.jsonl --out run.jsonl", 1, "is an input, and would be lost"),
        (fit, "run.jsonl --out x --max-error 5", 2, "Write 5% as 0.05"),
        (fit, "run.jsonl --out x --confidence nan", 2, "between 0 and 1"),
        (apply, "run.jsonl c.json --out x", 1, "a predictions file, not a calibrator"),
        (apply, "c.json empty.jsonl --out x", 1, "no predictions"),
        (apply, "c.json bare.jsonl --out x", 1, "another label list"),
        (apply, "c.json run.jsonl --out c.json", 1, "is an input, and would be lost"),
        (apply, "c.json run.jsonl --out x --review-rate 10", 1, "a share from 0 to 1"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(tmp_path, command, arguments, status, message):
    fitted(tmp_path, run(3)).save("c.json")
    write_predictions("run.jsonl", run(3))
    write_predictions("bare.jsonl", run(3, labels=2, gold=None))
    write_predictions("empty.jsonl", [])
    (tmp_path / "labels.csv").write_text("task,id,text\n")
    assert message in invoke(command, arguments, status)
    assert not (tmp_path / "x").exists()


def test_neither_command_imports_a_model_library():
    write_predictions("run.jsonl", run(60))
    script = """
import sys
from harness_plugin.commands import apply, fit
fit.main("run.jsonl --out c.json --max-error 0.3".split(), standalone_mode=False)
apply.main("c.json run.jsonl --out routed.jsonl".split(), standalone_mode=False)
assert not {"torch", "transformers", "lm_eval"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert len(list(read_predictions("routed.jsonl"))) == 60
