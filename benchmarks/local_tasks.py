"""lm-eval's own task definitions, pointed at a folder of data files in place of the hub.

python -m benchmarks.local_tasks DATA OUT
lm_eval --model calibrated_hf --include_path OUT --tasks mmlu,hellaswag,commonsense_qa,mnli
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

# lm-eval reads AQuA-RAT from another repository, in another layout, so this one is ours.
_AQUA_RAT = {
    "output_type": "multiple_choice",
    "test_split": "test",
    "doc_to_text": "Question: {{question}}\n"
    "{% for option in options %}{{option[0]}}. {{option[2:]}}\n{% endfor %}Answer:",
    "doc_to_choice": list("ABCDE"),
    "doc_to_target": "correct",
    "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
}


def write(data: Path, out: Path) -> Path:
    """Write the definitions into `out`, and return it."""
    spec = find_spec("lm_eval")
    assert spec and spec.origin
    stock = Path(spec.origin).parent / "tasks"
    out.mkdir(parents=True, exist_ok=True)

    def define(name: str, base: str | None, files: dict[str, str], **overrides: Any) -> None:
        paths = {split: str(data.resolve() / file) for split, file in files.items()}
        config = {
            **({"include": str(stock / base)} if base else {}),
            "task": name,
            "tag": [],
            "dataset_path": "json",
            "dataset_name": None,
            "dataset_kwargs": {"data_files": paths},
            "training_split": None,
            **overrides,
        }
        (out / f"{name}.yaml").write_text(yaml.safe_dump(config))

    for name, base, split in (
        ("commonsense_qa", "commonsense_qa/default.yaml", "validation"),
        ("hellaswag", "hellaswag/hellaswag.yaml", "validation"),
        ("mnli", "glue/mnli/default.yaml", "validation_matched"),
    ):
        define(name, base, {split: f"{name}/{split}.jsonl"})
    define("aqua_rat", None, {"test": "aqua_rat/test.jsonl"}, **_AQUA_RAT)

    subjects = sorted(folder.name for folder in (data / "mmlu").iterdir())
    for subject in subjects:
        files = {split: f"mmlu/{subject}/{split}.jsonl" for split in ("dev", "test")}
        define(f"mmlu_{subject}", f"mmlu/default/mmlu_{subject}.yaml", files)
    group = yaml.safe_load((stock / "mmlu/default/_mmlu.yaml").read_text())
    group["task"] = [f"mmlu_{subject}" for subject in subjects]
    (out / "mmlu.yaml").write_text(yaml.safe_dump(group))
    return out


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
