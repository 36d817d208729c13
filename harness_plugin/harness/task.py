"""An lm-eval task made from a label set, so that its prompt is the one that `score` uses."""

from pathlib import Path
from typing import Any

import datasets
from lm_eval.api.task import ConfigurableTask, MultipleChoiceTask

from harness_plugin import tasks
from harness_plugin.core.label_set import LabelSet
from harness_plugin.files.label_set_file import read_label_set

_MARKER = "\ue000"
# In lm-eval 0.5 each kind of task has a class. In 0.4 that name belongs to tasks without a YAML.
_Base: Any = (
    MultipleChoiceTask if issubclass(MultipleChoiceTask, ConfigurableTask) else ConfigurableTask
)


def is_predict_only(task: Any) -> bool:
    """--predict_only reaches neither a task nor a model. It replaces the task's metrics."""
    return "bypass" in task.higher_is_better()


class LabelSetTask(_Base):
    """A bundled task, or with `label_set` and `custom_dataset` in its YAML, someone's own.

    A document has `id`, `text` and `gold`, a list of label names of which any one is right.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        config = {key: value for key, value in config.items() if key != "class"}
        metadata = config.get("metadata") or {}
        self.label_set: LabelSet
        if path := config.pop("label_set", None):
            folder = Path(metadata.get("config_source", "")).parent
            self.label_set = read_label_set(folder / path)
        else:
            self._bundled = metadata.get("bundled", config["task"])
            self.label_set = tasks.label_set(self._bundled)
            config.setdefault("fewshot_split", "validation")
        if "split" in metadata:
            config["test_split"] = metadata["split"]
        self.blank_question = self.label_set.question("")
        self.end_of_turn = ""
        """What a chat template puts after the question. It may well hold a short text's words."""
        question = self.label_set.question("{{text}}")
        defaults = {
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": question.prompt,  # for the record; the method below makes the prompts
            "doc_to_choice": list(question.labels),
            "doc_to_target": "gold",
            "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
        }
        super().__init__(config=defaults | config)

    def download(self, dataset_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if self.config.custom_dataset or self.config.dataset_path:
            super().download(dataset_kwargs, **kwargs)
        else:
            self.dataset = _Splits(self._bundled)

    def fewshot_docs(self) -> Any:
        # lm-eval asks once before it knows the number of examples; most runs need none.
        return super().fewshot_docs() if self.config.num_fewshot else []

    def build_all_requests(self, **options: Any) -> None:
        if self.config.num_fewshot:
            self.sampler.replace_df(list(self.fewshot_docs()))
        template, turn = options.get("chat_template"), {"role": "user", "content": _MARKER}
        self.end_of_turn = str(template([turn])).rpartition(_MARKER)[2] if template else ""
        # lm-eval's request cache knows neither the split nor the label set.
        super().build_all_requests(**options | {"cache_requests": False})

    def doc_to_text(self, doc: dict[str, Any], doc_to_text: Any = None) -> str:
        blank = self.blank_question
        return blank.before + self.label_set.passage(doc["text"], doc) + blank.after + blank.cue

    def doc_to_target(self, doc: dict[str, Any], doc_to_target: Any = None) -> int:
        """The first right label, which is what a few-shot example shows."""
        return self.label_set.names.index(doc["gold"][0])

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, float]:
        if is_predict_only(self):
            return {}
        best = max(range(len(results)), key=lambda index: results[index][0])
        return {"acc": float(self.label_set.labels[best].name in doc["gold"])}


class _Splits(dict[str, datasets.Dataset]):
    """Reads a split when it is first asked for."""

    def __init__(self, task: str) -> None:
        self._task = task

    def __missing__(self, split: str) -> datasets.Dataset:
        self[split] = datasets.Dataset.from_list(tasks.documents(self._task, split))
        return self[split]
