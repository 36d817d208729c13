"""How many human decisions a limit costs, on real texts and through a real queue.

    python -m benchmarks.human_work lines DATA goemotions runs/angry.jsonl
    python -m benchmarks.human_work learn runs/angry.jsonl -- --max-miss angry=0.2 --max-error 1
    python -m benchmarks.human_work rivals runs/angry.jsonl angry

A data set's labels stand in for moderators. They decide what `learn` asks for until it asks for
nothing, and then all that is still open. `rivals` needs `pip install bargain==0.1.3`.
"""

import json
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.testing import CliRunner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sqlalchemy import select

from harness_plugin.commands.learn import learn as learn_command
from harness_plugin.core.arrays import Bools, Floats, Ints
from review_queue.db.engine import Database, open_database
from review_queue.db.models import Item, Task
from review_queue.intake.storing import store
from review_queue.labels.importing import import_labels

Line = dict[str, Any]
_ANGRY = {"2", "3"}
"""GoEmotions' anger and annoyance."""
_TEXTS = 20_000


@click.group()
def main() -> None:
    """Human decisions on real texts."""


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("name", type=click.Choice(["goemotions", "goemotions-tuning", "civil"]))
@click.argument("out", type=click.Path(path_type=Path))
def lines(data: Path, name: str, out: Path) -> None:
    """Write a TF-IDF classifier's predictions for texts that it was not trained on."""
    if name == "civil":
        label, parts = "toxic", [_civil(data, part) for part in ("validation", "test")]
    else:
        label, parts = "angry", [_goemotions(data, part) for part in ("dev", "train")]
    known, texts = parts[0], [x for x in parts[1].items() if x[0] not in parts[0]]
    texts = texts[_TEXTS : 2 * _TEXTS] if name.endswith("tuning") else texts[:_TEXTS]
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    model = make_pipeline(words, LogisticRegression(C=5)).fit(list(known), list(known.values()))
    chances = model.predict_proba([text for text, _ in texts]).round(6).tolist()
    labels = ["fine", label]
    with out.open("w", encoding="utf-8") as file:
        for number, ((text, harmful), probs) in enumerate(zip(texts, chances, strict=True)):
            line = {"format": 1, "task": name, "id": str(number), "text": text, "labels": labels}
            line |= {"label": labels[probs[1] > 0.5], "confidence": max(probs), "probs": probs}
            file.write(json.dumps(line | {"gold": [labels[harmful]]}) + "\n")


def _goemotions(data: Path, part: str) -> dict[str, bool]:
    rows = (data / "goemotions" / f"{part}.tsv").read_text(encoding="utf-8").split("\n")
    cells = [row.split("\t") for row in rows if row]
    return {text: not _ANGRY.isdisjoint(labels.split(",")) for text, labels, _ in cells}


def _civil(data: Path, part: str) -> dict[str, bool]:
    rows = _read(data / "civil_comments" / f"{part}.jsonl")
    return {row["text"]: row["toxicity"] >= 0.5 for row in rows}


def _read(path: Path) -> list[Line]:
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.argument("options", nargs=-1)
@click.option("--orders", default=20, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first order's seed.")
def learn(file: Path, options: Sequence[str], orders: int, first: int) -> None:
    """One line for each order. OPTIONS are those of `secondlook learn`."""
    given = _read(file)
    for order in range(first, first + orders):
        with (
            tempfile.TemporaryDirectory() as folder,
            open_database(f"sqlite:///{folder}/queue.db") as database,
        ):
            click.echo(json.dumps({"order": order} | moderated(database, given, options, order)))


def moderated(database: Database, given: list[Line], options: Sequence[str], order: int) -> Line:
    shuffled = enumerate(random.Random(order).sample(given, len(given)))
    texts = [line | {"id": f"{order}-{number}"} for number, line in shuffled]
    gold = {line["id"]: line.pop("gold") for line in texts}
    with database.write() as session:  # Only the guarantee is measured.
        session.add(Task(name=texts[0]["task"], group_near_copies=False, second_opinions=0))
    store(database, map(json.dumps, texts))
    arguments, rounds = [*options, "--json", "--db", str(database)], 0
    while True:
        result = CliRunner().invoke(learn_command, arguments, catch_exceptions=False)
        said, rounds = json.loads(result.stdout), rounds + 1
        if not said["asked"]:
            break
        with database.read() as session:
            asked = session.scalars(select(Item.key).where(Item.state == "open", Item.asked)).all()
        import_labels(database, None, [(x, None, gold[x]) for x in asked], origin="the data set")
    with database.read() as session:
        covered = select(Item.key, Item.label).where(Item.state == "accepted", Item.promised)
        accepted = [(label, *gold[key]) for key, label in session.execute(covered)]
    harmless = given[0]["labels"][0]
    return {
        "decisions": len(texts) - len(accepted),
        "error": sum(label != right for label, right in accepted) / max(len(accepted), 1),
        "missed": sum(label == harmless != right for label, right in accepted)
        / sum(labels != [harmless] for labels in gold.values()),
        "rounds": rounds,
    }


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.argument("label")
@click.option("--orders", default=20, show_default=True)
def rivals(file: Path, label: str, orders: int) -> None:
    """The decisions of BARGAIN with each number of labels, and of the best threshold, on the
    file's own scores. The limits are 20% of LABEL missed, and 5% wrong."""
    given = _read(file)
    confidence = np.array([line["confidence"] for line in given])
    called = np.array([line["label"] == label for line in given])
    harmful = np.array([label in line["gold"] for line in given])
    risk, wrong = np.where(called, 0, 1 - confidence), called != harmful
    missed = (harmful & ~called)[np.argsort(risk)].cumsum() / harmful.sum()
    error = wrong[np.argsort(-confidence)].cumsum() / np.arange(1, len(given) + 1)
    for name, kept in (("miss", missed <= 0.2), ("error", error <= 0.05)):
        click.echo(f"{name}: the best threshold, {len(given) - np.flatnonzero(kept)[-1] - 1:,}")
    for labels in (x for x in (250, 500, 1000, 2000, 4000) if x < len(given)):
        miss, errors = [], []
        for order in range(orders):
            flagged, asked = _bargain(
                "R", np.where(called, confidence, risk), harmful, labels, order
            )
            miss.append((flagged & ~called | asked).sum())
            sure, asked = _bargain("P", confidence, ~wrong, labels, order)
            errors.append((~sure | asked).sum())
        click.echo(
            f"BARGAIN, {labels:,} labels: miss {np.mean(miss):,.0f}, error {np.mean(errors):,.0f}"
        )


def _bargain(
    kind: str, value: Floats, positive: Bools, labels: int, seed: int
) -> tuple[Bools, Bools]:
    """Which texts it returns, and which it has had labelled."""
    import BARGAIN

    asked = np.zeros(len(value), bool)

    class Proxy(BARGAIN.Proxy):
        def get_preds_and_scores(self, rows: Ints, _: object) -> tuple[Floats, Floats]:
            return np.ones(len(rows)), value[rows]

    class Oracle(BARGAIN.Oracle):
        def get_pred(self, _: object, rows: Ints) -> Bools:
            asked[rows] = True
            return positive[rows]

    method, target = (BARGAIN.BARGAIN_P, 0.95) if kind == "P" else (BARGAIN.BARGAIN_R, 0.8)
    rival = method(Proxy(), Oracle(), delta=0.05, target=target, budget=labels, seed=seed)
    return np.isin(np.arange(len(value)), rival.process(list(range(len(value))))), asked


if __name__ == "__main__":
    main()
