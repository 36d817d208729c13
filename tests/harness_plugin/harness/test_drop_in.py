"""Whatever `hf` reports, `calibrated_hf` reports too."""

from itertools import chain

import numpy as np
import pytest

from benchmarks import local_tasks
from harness_plugin.backends.hf import processes
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.harness.calibrated_hf import CalibratedHF
from tests.harness_plugin.harness.releases import IS_NEXT


def assert_same_as_stock(ours, stock):
    for task, figures in stock["results"].items():
        for key, value in figures.items():
            if "," in key and "stderr" not in key:
                assert ours["results"][task][key] == pytest.approx(value, rel=1e-3), (task, key)
    for task, samples in stock["samples"].items():
        for mine, theirs in zip(ours["samples"][task], samples, strict=True):
            assert mine["arguments"] == theirs["arguments"]
            for a, b in zip(*(chain(*x["resps"]) for x in (mine, theirs)), strict=True):
                assert a == (b if isinstance(b, str) else pytest.approx(b, abs=1e-3))


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_every_kind_of_task(run, tiny, architecture):
    tasks = "quiz,endings,contexts,cloze,generation,goemotions_ekman,civil_comments"
    tasks += ",mutual" * (not IS_NEXT)  # In 0.5.0.dev1 it fails with any model.
    tasks += ",perplexity" * (architecture == "llama")
    options = {"args": {"pretrained": tiny(architecture)}, "limit": 5}
    assert_same_as_stock(run(tasks, **options), run(tasks, "hf", **options))


@pytest.mark.parametrize(
    "options",
    [
        {"num_fewshot": 2},
        {"batch_size": "3", "system_instruction": "be kind"},
        {"apply_chat_template": True, "num_fewshot": 2, "fewshot_as_multiturn": True},
        {"apply_chat_template": True, "num_fewshot": 1, "fewshot_as_multiturn": False},
    ],
)
def test_prompt_options(run, options):
    tasks, args = "quiz_one,goemotions_ekman", {"enable_thinking": False}
    ours = run(tasks, args=args, limit=4, **options)
    assert_same_as_stock(ours, run(tasks, "hf", args=args, limit=4, **options))
    assert all(len(x.evidence.distracted) == 3 for x in ours["predictions"])


def test_automatic_batch_size(run):
    tasks = "quiz_one,perplexity,generation"
    assert_same_as_stock(run(tasks, limit=4, batch_size="auto"), run(tasks, "hf", limit=4))


def test_samples_pick_documents_and_ids_stay(run):
    whole = run("quiz_one", limit=8)["predictions"]
    picked = run("quiz_one", samples={"quiz_one": [7, 2]}, log_samples=not IS_NEXT)["predictions"]
    assert [(x.doc_id, x.id) for x in picked] == [(2, whole[2].id), (7, whole[7].id)]


def test_thinking_is_off_for_choices_only(run):
    samples = run("quiz_one,generation", limit=1, apply_chat_template=True)["samples"]
    assert samples["quiz_one"][0]["arguments"][0][0].endswith("assistant\n")
    assert samples["generation"][0]["arguments"][0][0].endswith("<think>")


def test_cached_requests_do_not_reach_stock_hf(run, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "requests"))
    options = {"limit": 1, "apply_chat_template": True, "cache_requests": True}
    run("quiz_one", **options)
    (sample,) = run("quiz_one", "hf", **options)["samples"]["quiz_one"]
    assert sample["arguments"][0][0].endswith("<think>")


def test_cached_requests_never_stand_for_other_documents(run, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "requests"))
    texts = [x.text for x in run("quiz_one", limit=4)["predictions"]]
    options = {"cache_requests": True, "log_samples": False}  # 0.5.0.dev1 cannot log --samples.
    run("quiz_one", "hf", samples={"quiz_one": [0, 2]}, **options)
    for rows in ([0, 2], [1, 3], [3]):
        found = run("quiz_one", samples={"quiz_one": rows}, **options)["predictions"]
        assert [(x.doc_id, x.text) for x in found] == [(row, texts[row]) for row in rows]


def test_repeats_of_a_request_stay_with_one_process(tiny, monkeypatch):
    model = CalibratedHF(tiny())
    monkeypatch.setattr(processes, "world_size", lambda: 2)
    monkeypatch.setattr(processes, "rank", lambda: 0)
    monkeypatch.setattr(processes, "gather", lambda mine: [mine, mine and {2: "other", 3: "other"}])
    first, second = ["first"], ["second"]
    found = model.shared([first, first, second, second], enumerate, repr)
    assert found == [first, first, "other", "other"]


def test_stock_results_get_nothing_added(run, tmp_path):
    results = run("goemotions_ekman", "hf", limit=3)
    assert {key for key in results["results"]["goemotions_ekman"] if "," in key} == {
        "acc,none",
        "acc_stderr,none",
    }
    assert "left_out" not in results
    assert not list(tmp_path.iterdir())


def test_evidence_survives_the_cache_and_stays_with_its_model(run, tiny, tmp_path, monkeypatch):
    options = {"tasks": "quiz_one,cloze", "limit": 4, "use_cache": str(tmp_path / "cache")}
    run(model="hf", args={"pretrained": tiny(seed=1)}, **options)
    first = run(**options)
    assert_same_as_stock(first, run("quiz_one,cloze", "hf", limit=4))

    other = run(args={"pretrained": tiny(seed=1)}, **options)["predictions"][0].evidence
    mine = first["predictions"][0].evidence
    assert not np.allclose(other.loglikelihoods, mine.loglikelihoods, atol=0.01)
    assert len(run(args={"distractors": 1}, **options)["predictions"][0].evidence.distracted) == 1

    monkeypatch.delattr(LocalModel, "_gather")  # the model can no longer be asked
    again = run(**options)
    assert again["results"] == first["results"]
    assert [x.model_dump_json() for x in again["predictions"]] == [
        x.model_dump_json() for x in first["predictions"]
    ]


def test_lm_evals_own_tasks_on_smollm2(run, smollm2, shared_data, tmp_path):
    options = {
        "tasks": "mmlu,hellaswag,commonsense_qa,mnli",
        "include": [local_tasks.write(shared_data, tmp_path / "tasks")],
        "limit": 1,
    }
    loaded = {"pretrained": smollm2.model, "tokenizer": smollm2.tokenizer}
    ours = run(args=loaded | {"distractors": 1}, **options)
    assert_same_as_stock(ours, run(model="hf", args=loaded, **options))
    for task in ("mmlu", "hellaswag", "commonsense_qa", "mnli"):
        assert "brier,softmax" in ours["results"][task]
    assert "sentences" in ours["left_out"]["hellaswag"]["semantic"]
