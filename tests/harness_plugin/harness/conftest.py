import json
import random
import sys
from pathlib import Path

import lm_eval
import pytest
import yaml
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
from lm_eval.tasks.manager import TaskIndex

from harness_plugin.files.predictions_file import read_predictions
from harness_plugin.harness.registration import TASKS
from tests.harness_plugin.harness.releases import prompt_for_each_choice
from tests.tiny import WORDS


def sentence(rng, most=9):
    return " ".join(rng.choices(WORDS.split(), k=rng.randint(3, most)))


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="session")
def made_up(tmp_path_factory):
    """A data folder for the bundled tasks, and in `tasks/` one task of each other kind."""
    folder = tmp_path_factory.mktemp("made-up")
    rng = random.Random(0)
    (folder / "goemotions").mkdir()
    for file, split in (("test", "test"), ("dev", "validation")):
        lines = [f"{sentence(rng)}\t{rng.randrange(27)},27\t{file}{i}\n" for i in range(30)]
        (folder / "goemotions" / f"{file}.tsv").write_text("".join(lines))
        comments = [{"text": sentence(rng), "toxicity": i % 11 / 10} for i in range(121)]
        write_rows(folder / "civil_comments" / f"{split}.jsonl", comments)

    rows = []
    for _ in range(80):
        choices = rng.sample(["joy", "anger", "annoyed", "fear", "pride"], rng.randint(2, 4))
        endings = [sentence(rng) + " and so on" for _ in choices]
        gold = rng.randrange(len(choices))
        rows.append({"q": sentence(rng), "choices": choices, "endings": endings, "gold": gold})
    write_rows(folder / "one.jsonl", rows[:40])
    write_rows(folder / "two.jsonl", rows[40:])
    choice = {"output_type": "multiple_choice", "doc_to_target": "gold"}
    quiz = choice | {"doc_to_text": "Question: {{q}}?\nAnswer:", "doc_to_choice": "choices"}
    plain = {"doc_to_text": "{{q}}", "doc_to_target": " {{choices[0]}}"}
    definitions = {
        "quiz_one": quiz,
        "quiz_two": quiz,
        "mutual": quiz | {"metric_list": [{"metric": "acc"}, {"metric": "acc_mutual_info"}]},
        "endings": choice | {"doc_to_text": "{{q}}", "doc_to_choice": "endings"},
        "contexts": choice | prompt_for_each_choice("endings", "q"),
        "sentences": choice | {"doc_to_text": "", "doc_to_choice": "endings"},
        "cloze": plain | {"output_type": "loglikelihood"},
        "perplexity": plain | {"output_type": "loglikelihood_rolling", "doc_to_target": "q"},
        "generation": plain
        | {
            "output_type": "generate_until",
            "generation_kwargs": {"until": ["\n"], "max_gen_toks": 4},
        },
    }
    (folder / "tasks").mkdir()
    for name, config in definitions.items():
        file = folder / ("two.jsonl" if name == "quiz_two" else "one.jsonl")
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(file)}}}
        config = config | data | {"task": name, "test_split": "test", "fewshot_split": "test"}
        (folder / "tasks" / f"{name}.yaml").write_text(yaml.safe_dump(config))
    group = {
        "group": "quiz",
        "task": ["quiz_one", "quiz_two"],
        "aggregate_metric_list": [{"metric": "acc", "weight_by_size": True}],
    }
    (folder / "tasks" / "quiz.yaml").write_text(yaml.safe_dump(group))
    return folder


@pytest.fixture
def surroundings(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDLOOK_DATA", str(made_up))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("SECONDLOOK_DB", raising=False)
    # These two ask pip and the hub about things that no test reads.
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    monkeypatch.setattr("lm_eval.models.huggingface.HFLM.get_model_info", lambda self: {})


@pytest.fixture
def command(surroundings, monkeypatch, capsys):
    """`lm_eval` in this process, without the ten seconds that it takes to list its own tasks."""
    files, own = TaskIndex._iter_yaml_files, Path(lm_eval.tasks.__file__).parent
    others = staticmethod(lambda root: () if root == own else files(root))
    monkeypatch.setattr(TaskIndex, "_iter_yaml_files", others)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["lm_eval", *map(str, arguments)])
        cli_evaluate()
        return capsys.readouterr()

    return call


@pytest.fixture
def run(surroundings, tiny, made_up, tmp_path):
    """`simple_evaluate` on a tiny model. Our predictions are under the results' "predictions"."""

    def evaluate(tasks, model="calibrated_hf", args=None, include=(), metadata=None, **options):
        path = tmp_path / "predictions.jsonl"
        path.unlink(missing_ok=True)
        given = {"pretrained": tiny(), "device": "cpu", "dtype": "float32"}
        if model != "hf":
            given |= {"queue": "off", "predictions": str(path)}
        manager = TaskManager(
            include_path=[TASKS, made_up / "tasks", *include],
            include_defaults=False,
            metadata=metadata,
        )
        results = lm_eval.simple_evaluate(
            model,
            given | (args or {}),
            tasks.split(","),
            task_manager=manager,
            bootstrap_iters=100,
            **options,
        )
        return results | {"predictions": list(read_predictions(path)) if path.exists() else None}

    return evaluate
