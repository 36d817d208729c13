"""The model runs behind docs/results.md. Each leaves a predictions file, and is not made twice.

SECONDLOOK_DATA=DATA python -m benchmarks.runs FOLDER [NAME ...]
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import local_tasks

T5 = "google/flan-t5-base"
SMOL_135M, SMOL_360M, SMOL_1700M = (
    f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")
)


@dataclass(frozen=True)
class Run:
    model: str
    task: str
    limit: int | None = None
    arguments: str = ""
    split: str | None = None

    def command(self, name: str) -> list[str]:
        """To be run in the folder of predictions files."""
        given = [f"pretrained={self.model}", self.arguments, f"queue=off,predictions={name}.jsonl"]
        command = ["lm_eval", "--model", "calibrated_hf", "--tasks", self.task]
        command += ["--model_args", ",".join(filter(None, given))]
        if not self.task.startswith(("goemotions", "civil_comments")):
            command += ["--include_path", "tasks"]
        if self.limit:
            command += ["--limit", str(self.limit)]
        if self.split:
            command += ["--metadata", f"split={self.split}"]
        return command


COMPARED = {
    "goemotions": Run(T5, "goemotions", 500),
    "civil_comments": Run(T5, "civil_comments", 500),
    "civil_comments_ambiguous": Run(T5, "civil_comments_ambiguous", 300),
    "commonsense_qa": Run(T5, "commonsense_qa", 500),
    "mmlu": Run(T5, "mmlu", 60),
    "hellaswag": Run(T5, "hellaswag", 100),
    "mnli": Run(T5, "mnli", 300),
    "aqua_rat": Run(T5, "aqua_rat"),
    "goemotions-135m": Run(SMOL_135M, "goemotions", 300),
    "goemotions-360m": Run(SMOL_360M, "goemotions", 300),
    "civil_comments-360m": Run(SMOL_360M, "civil_comments", 150),
    "commonsense_qa-360m": Run(SMOL_360M, "commonsense_qa", 150),
    "goemotions-1.7b": Run(SMOL_1700M, "goemotions", 100),
}
STYLES = {
    f"commonsense_qa-{style}": Run(T5, "commonsense_qa", 200, f"distractor_style={style}")
    for style in ("probe", "corruption")
}
# Larger runs, for the loop and the guarantee. Without hints they take a quarter of the time.
LARGE = {
    "goemotions-test": Run(T5, "goemotions", None, "distractors=0"),
    "civil_comments-test": Run(T5, "civil_comments", 2000, "distractors=0"),
    "civil_comments-validation": Run(T5, "civil_comments", 1000, "distractors=0", "validation"),
}
RUNS = COMPARED | STYLES | LARGE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RUNS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(RUNS):
        parser.error(f"there is no run called {unknown.pop()!r}")
    if not (data := os.environ.get("SECONDLOOK_DATA")):
        parser.error("set SECONDLOOK_DATA to the folder of data sets")
    local_tasks.write(Path(data), options.folder / "tasks")
    environment = os.environ | {"SECONDLOOK_DATA": str(Path(data).resolve())}
    for name in options.names or RUNS:
        if not (options.folder / f"{name}.jsonl").exists():
            command = [sys.executable, "-m", *RUNS[name].command(name)]
            subprocess.run(command, cwd=options.folder, env=environment, check=True)


if __name__ == "__main__":
    main()
