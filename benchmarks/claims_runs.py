"""The model runs behind the papers' claims, in parts that each leave a predictions file.

SECONDLOOK_DATA=DATA python -m benchmarks.claims_runs FOLDER [--questions 1000]

The questions come in a seeded random order, and the models and tasks take turns. So whatever is
finished is a random sample of each task, and the same command continues from there.
"""

import os
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np

import harness_plugin
from benchmarks import local_tasks
from harness_plugin.core.settings import DEFAULT_MODEL
from harness_plugin.harness.registration import TASKS as BUNDLED

TASKS = ("commonsense_qa", "goemotions")
PART = 50
ANSWER_PREFIXES = {"goemotions": "The emotion expressed in the comment is "}
"""In a chat the model begins a sentence, and a bare label gets 2% of its probability. After these
words, on validation comments, the labels get 40%."""


@dataclass(frozen=True)
class Model:
    name: str
    chat: bool

    def folder(self, root: Path, task: str) -> Path:
        return root / self.name.rpartition("/")[2] / task


MODELS = (Model("HuggingFaceTB/SmolLM2-1.7B-Instruct", True), Model(DEFAULT_MODEL, False))


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--questions", default=1000, help="Of each task, for each model.")
def main(folder: Path, questions: int) -> None:
    from lm_eval import simple_evaluate
    from lm_eval.api.registry import get_model
    from lm_eval.tasks import TaskManager

    if not (data := os.environ.get("SECONDLOOK_DATA")):
        raise click.UsageError("Set SECONDLOOK_DATA to the folder of data sets.")
    harness_plugin.register()
    definitions = [BUNDLED, local_tasks.write(Path(data), folder / "tasks")]
    manager = TaskManager(include_path=definitions, include_defaults=False)
    sizes = {name: len(x.eval_docs) for name, x in manager.load(list(TASKS))["tasks"].items()}
    orders = {x: np.random.default_rng(0).permutation(sizes[x])[:questions] for x in TASKS}
    latest = folder / "latest.jsonl"

    @cache
    def loaded(model: Model) -> Any:
        return get_model("calibrated_hf")(model.name, queue="off")

    @cache
    def asked(model: Model, task: str) -> Any:
        return get_model("calibrated_hf")(
            loaded(model).model,
            tokenizer=loaded(model).tokenizer,
            answer_prefix=ANSWER_PREFIXES.get(task) if model.chat else None,
            queue="off",
            predictions=str(latest),
        )

    for number in count():
        parts = [
            (model, task, rows)
            for model in MODELS
            for task in TASKS
            if (rows := orders[task][number * PART :][:PART].tolist())
        ]
        if not parts:
            return
        for model, task, rows in parts:
            path = model.folder(folder, task) / f"{number:04}.jsonl"
            if not path.exists() or len(path.read_bytes().splitlines()) < len(rows):
                options = {"samples": {task: rows}, "apply_chat_template": model.chat}
                simple_evaluate(asked(model, task), tasks=[task], task_manager=manager, **options)
                path.parent.mkdir(parents=True, exist_ok=True)
                latest.replace(path)


if __name__ == "__main__":
    main()
