import json
import logging

import pytest
import yaml
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

import harness_plugin
from harness_plugin.files.predictions_file import read_predictions
from tests.fake_server import FakeServer, prompt_of
from tests.harness_plugin.harness.releases import prompt_for_each_choice

CHOICES = ["sits.", "reads a very long book, and then another one."]
TASKS = {
    "quiz": {"doc_to_text": "{{text}}\nAnswer:", "doc_to_choice": ["no", "yes"]},
    "endings": {"doc_to_text": "{{text}}", "doc_to_choice": CHOICES[::-1]},
    "contexts": prompt_for_each_choice("choices", "text"),
    "essay": {"doc_to_text": "{{text}}", "output_type": "generate_until", "metric_list": []},
}
GOLD = [1, 1, 1, 0]


def toy(prompt):
    if "JSON" in prompt:
        return {"": {'{"answer": "yes", "confidence": 90}': 1.0}}
    return {"": {"B": 0.5, "A": 0.4} if "letter" in prompt else {"yes": 0.6, "no": 0.2}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    rows = [
        json.dumps({"text": f"Case {n}", "gold": gold, "choices": CHOICES})
        for n, gold in enumerate(GOLD)
    ]
    (folder / "rows.jsonl").write_text("\n".join(rows))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {"test": str(folder / "rows.jsonl")},
            "cache_dir": str(folder / "cache"),
        },
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    }
    for name, config in TASKS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"task": name, **common, **config}))
    return folder


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SECONDLOOK_API_KEY", "dummy-key-0123456789")
    with FakeServer(toy) as server:
        yield server


@pytest.fixture
def evaluate(folder, fake, monkeypatch):
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)  # It runs pip.
    harness_plugin.register()

    def evaluate(*tasks, arguments="", **options):
        return simple_evaluate(
            "calibrated_api",
            f"base_url={fake.url},cache=off,queue=off,{arguments}",
            list(tasks),
            task_manager=TaskManager(include_path=str(folder), include_defaults=False),
            batch_size=1,
            device="cpu",
            **options,
        )

    return evaluate


def test_figures_worked_by_hand(evaluate, fake, capsys):
    results = evaluate("quiz", "endings")
    quiz, endings = results["results"]["quiz"], results["results"]["endings"]
    assert quiz["acc,none"] == quiz["acc,softmax"] == 0.75
    assert quiz["ece,softmax"] == pytest.approx(0, abs=1e-6)
    assert quiz["brier,softmax"] == pytest.approx((3 * 0.25**2 + 0.75**2) / 4)
    # The letter of the short ending is likelier, however long the other one is.
    assert endings["acc,none"] == endings["acc_norm,none"] == endings["acc,softmax"] == 0.75
    assert "Case 0\nAnswer:" in map(prompt_of, fake.asked)
    assert capsys.readouterr().err.count(f"Documents: 8. Requests: {len(fake.asked)},") == 1
    assert results["config"]["served_usage"]["calidist"]["replies"] == 24


def test_stated_confidence_with_one_refusal(evaluate, fake, tmp_path):
    fake.fault = lambda prompt, earlier: "refusal" if "Case 0" in prompt else None
    path = tmp_path / "predictions.jsonl"
    quiz = evaluate("quiz", arguments=f"logprobs=off,predictions={path}")["results"]["quiz"]
    assert (quiz["acc,verbalized"], quiz["unanswered_rate,verbalized"]) == (0.5, 0.25)
    assert quiz["ece,verbalized"] == pytest.approx(0.9 - 2 / 3)
    refused = next(read_predictions(path))
    assert (refused.label, refused.route) == ("", "review")


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        (["quiz", "contexts"], {}, "contexts needs the likelihood of given text"),
        (["essay"], {}, "essay asks for free text"),
        (["quiz"], {"apply_chat_template": True}, "Leave out --apply_chat_template"),
    ],
)
def test_what_a_chat_server_cannot_do_costs_nothing(evaluate, fake, tasks, options, message):
    with pytest.raises(harness_plugin.SecondlookError, match=message):
        evaluate(*tasks, **options)
    assert not fake.asked


def test_the_stock_command_leaves_the_key_nowhere(command, folder, fake, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    said = command(
        *("--model", "calibrated_api", "--model_args", f"base_url={fake.url}", "--tasks", "quiz"),
        *("--log_samples", "--include_path", folder, "--output_path", "out"),
    )
    assert "softmax" in said.out and "HTTP Request" not in said.err
    assert set(fake.keys) == {"Bearer dummy-key-0123456789"}
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"secondlook.db", "replies.db"} < {path.name for path in files}
    for text in (*said, caplog.text, *(path.read_text("latin-1") for path in files)):
        assert "dummy-key" not in text
