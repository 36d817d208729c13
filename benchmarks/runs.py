"""Model runs for docs/measurements.md. Each leaves a predictions file, and is not made twice.

SECONDLOOK_DATA=DATA python -m benchmarks.runs FOLDER [NAME ...]
"""

import os
import subprocess
import sys
from pathlib import Path

import click

# lm-eval's arguments for each. All use the default model.
RUNS = {
    "goemotions-train": "--tasks goemotions --metadata split=train --limit 2000",
    "goemotions-validation": "--tasks goemotions --metadata split=validation --limit 1500",
    "goemotions-test": "--tasks goemotions --limit 1500",
    "civil_comments-validation": "--tasks civil_comments --metadata split=validation",
    "civil_comments-test": "--tasks civil_comments",
    "goemotions-hints": "--tasks goemotions --metadata split=train --limit 2000",
}
WITH_HINTS = {"goemotions-hints"}


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(RUNS)))
def main(folder: Path, names: tuple[str, ...]) -> None:
    """Make the runs that are named, or all of them."""
    if not (data := os.environ.get("SECONDLOOK_DATA")):
        raise click.UsageError("Set SECONDLOOK_DATA to the folder of data sets.")
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"SECONDLOOK_DATA": str(Path(data).resolve())}
    for name in names or RUNS:
        if not (folder / f"{name}.jsonl").exists():
            command = [sys.executable, "-m", "lm_eval", "--model", "calibrated_hf"]
            hints = "" if name in WITH_HINTS else "distractors=0,"
            command += ["--model_args", f"{hints}queue=off,predictions={name}.jsonl"]
            subprocess.run(command + RUNS[name].split(), cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    main()
