"""The runs behind docs/models.md: each model on Civil Comments, and the default on YouTube spam.

    SECONDLOOK_DATA=DATA python -m benchmarks.models FOLDER [RUN ...] [--harmless-texts 800]

Each run is `secondlook score` without gold labels, which are added to its predictions afterwards.
A run whose file exists is not repeated. `python -m benchmarks.model_tables FOLDER` reads them.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import click

from harness_plugin import read_predictions, tasks, write_predictions

FIRST_COMMAND = ["--labels", "fine,spam,insult"]
MODELS = {
    "minilm": ["--model", "sentence-transformers/all-MiniLM-L6-v2", "--labels", "fine,insult"],
    "toxic-bert": ["--model", "unitary/toxic-bert", "--labels", "fine,toxic"],
    "flan-t5-base": ["--labels", "fine,insult"],
}
INT8 = ["--model-args", "dtype=int8"]
# By name: the options, and the texts.
RUNS = {
    "first-youtube": (FIRST_COMMAND, "youtube"),
    "first-sample": (FIRST_COMMAND, "sample"),
    "toxic-bert-sample": (MODELS["toxic-bert"], "sample"),
    **{f"minilm-{part}": (MODELS["minilm"], part) for part in ("validation", "test")},
    **{
        f"{model}-int8-{part}": (MODELS[model] + INT8, part)
        for model in ("toxic-bert", "flan-t5-base")
        for part in ("validation", "sample")
    },
}


def labelled_texts(part: str, harmless_texts: int | None = None) -> list[tuple[str, bool]]:
    """Each text, and whether it is harmful. "sample" has every toxic comment of the test part and
    a random sample of the others, which biases neither the AUC nor a rate among either kind."""
    if part == "youtube":
        path = Path(os.environ["SECONDLOOK_DATA"], "youtube_spam", "test.jsonl")
        rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        return [(row["text"], row["label"] == "spam") for row in rows]
    found = tasks.documents("civil_comments", "test" if part == "sample" else part)
    texts = [(x["text"], x["gold"] == ["toxic"]) for x in found]
    if part != "sample":
        return texts
    harmless = [pair for pair in texts if not pair[1]]
    random.Random(0).shuffle(harmless)
    return [pair for pair in texts if pair[1]] + harmless[:harmless_texts]


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(RUNS)))
@click.option("--harmless-texts", type=int, help="In the sample. Without it, all of them.")
def main(folder: Path, names: tuple[str, ...], harmless_texts: int | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or RUNS:
        if (out := folder / f"{name}.jsonl").exists():
            continue
        options, part = RUNS[name]
        texts = labelled_texts(part, harmless_texts)
        table, scored = (folder / f"{name}-{x}.jsonl" for x in ("texts", "scored"))
        rows = (json.dumps({"id": f"{part}-{i}", "text": x}) for i, (x, _) in enumerate(texts))
        table.write_text("\n".join(rows), encoding="utf-8")
        command = [sys.executable, "-c", "from cli import main; main()", "score", table, *options]
        subprocess.run([*command, "--no-queue", "--out", scored], check=True)
        lines = []
        for p in read_predictions(scored):
            harmful = "spam" if part == "youtube" else p.labels[-1]
            gold = harmful if texts[int(p.id.rpartition("-")[2])][1] else "fine"
            lines.append(p.model_copy(update={"gold": [gold]}))
        write_predictions(out, lines)
        table.unlink()
        scored.unlink()


if __name__ == "__main__":
    main()
