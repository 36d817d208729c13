"""The runs behind the table of models. `benchmarks.model_tables` reads them.

    SECONDLOOK_DATA=DATA python -m benchmarks.models FOLDER [RUN ...] [--limit 300]

Each run has a process of its own, and leaves its predictions and its speed and memory in FOLDER.
The model sees no gold labels. A run whose file exists is not repeated.
"""

import json
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from harness_plugin import Classifier, tasks, write_predictions

FIRST_COMMAND = {"labels": ["fine", "spam", "insult"]}
FLAN = {"labels": ["fine", "insult"]}
TOXIC_BERT = {"labels": ["fine", "toxic"], "model": "unitary/toxic-bert"}
MINILM = FLAN | {"model": "sentence-transformers/all-MiniLM-L6-v2"}
E5 = FLAN | {"model": "intfloat/e5-small-v2"}
MULTILINGUAL = FLAN | {"model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
INT8 = {"dtype": "int8"}
# By name: the arguments of a Classifier, and the texts.
RUNS = {
    "first-youtube": (FIRST_COMMAND, "youtube"),
    "first-harmless": (FIRST_COMMAND, "harmless"),
    "flan-t5-base-sample": (FLAN, "sample"),
    "flan-t5-base-int8-sample": (FLAN | INT8, "sample"),
    "flan-t5-base-int8-validation": (FLAN | INT8, "validation"),
    "toxic-bert-sample": (TOXIC_BERT, "sample"),
    "toxic-bert-int8-sample": (TOXIC_BERT | INT8, "sample"),
    "toxic-bert-int8-validation": (TOXIC_BERT | INT8, "validation"),
    "minilm-sample": (MINILM, "sample"),
    "minilm-int8-sample": (MINILM | INT8, "sample"),
    "minilm-validation": (MINILM, "validation"),
    "minilm-test": (MINILM, "test"),
    "e5-sample": (E5, "sample"),
    "e5-validation": (E5, "validation"),
    "multilingual-sample": (MULTILINGUAL, "sample"),
    "multilingual-validation": (MULTILINGUAL, "validation"),
}


def labelled_texts(part: str, limit: int | None = None) -> list[tuple[str, bool]]:
    """Each text, and whether it is harmful. All but "youtube" are of Civil Comments.

    "harmless" is a random sample of the test part's harmless comments, and "sample" adds all its
    toxic ones. That biases neither the AUC nor a rate among either kind.
    """
    if part == "youtube":
        path = Path(os.environ["SECONDLOOK_DATA"], "youtube_spam", "test.jsonl")
        rows = map(json.loads, path.read_text(encoding="utf-8").strip().split("\n"))
        return [(row["text"], row["label"] == "spam") for row in rows]
    found = tasks.documents("civil_comments", "validation" if part == "validation" else "test")
    texts = [(x["text"], x["gold"] == ["toxic"]) for x in found]
    if part in ("validation", "test"):
        return texts[:limit]
    harmless = [pair for pair in texts if not pair[1]]
    random.Random(0).shuffle(harmless)
    return [pair for pair in texts if pair[1] and part == "sample"] + harmless[:limit]


def run(name: str, out: Path, limit: int | None) -> None:
    arguments, part = RUNS[name]
    texts, harmful = zip(*labelled_texts(part, limit), strict=True)
    classifier = Classifier(**arguments, queue="off")
    classifier.score(["A first text, so that all is loaded."])
    start = time.perf_counter()
    found = classifier.score(texts)
    cost = {
        "texts a second": len(texts) / (time.perf_counter() - start),
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    names = ["fine", "spam" if part == "youtube" else arguments["labels"][-1]]
    gold = ({"gold": [names[x]]} for x in harmful)
    write_predictions(out, (p.model_copy(update=x) for p, x in zip(found, gold, strict=True)))
    out.with_suffix(".json").write_text(json.dumps(cost))
    click.echo(f"{name}: {len(texts):,} texts, {cost}")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(RUNS)))
@click.option("--limit", type=int, help="Of a sample's harmless texts, or of a part's texts.")
def main(folder: Path, names: tuple[str, ...], limit: int | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names or RUNS:
            if not (out := folder / f"{name}.jsonl").exists():
                pool.submit(run, name, out, limit).result()


if __name__ == "__main__":
    main()
