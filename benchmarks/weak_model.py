"""`fused` on a model that knows almost nothing, beside n-grams alone.

    SECONDLOOK_DATA=DATA python -m benchmarks.weak_model [--labels 1000] [--draws 4]

Each task is drawn from the GoEmotions training comments. As among abusive tweets, one label has
most texts, one is told by its words, and a rare one is easily taken for the first.
"""

import click
import numpy as np
from sklearn.metrics import f1_score

from benchmarks.rivals import ngrams_alone
from harness_plugin import tasks
from harness_plugin.calibration.cross_fitting import training_set
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Evidence, ScoredDocument
from harness_plugin.methods.fused import Fused

TASKS = (("neutral", "amusement", "annoyance"), ("neutral", "admiration", "disapproval"))
SHARES = (0.77, 0.17, 0.06)
JUDGED = 2000
SKILL = 0.3
"""What the right label's log-likelihood gains, beside noise of 1."""


def drawn(pool: list, labels: tuple[str, ...], count: int, seed: int) -> list[ScoredDocument]:
    random, found = np.random.default_rng(seed), []
    for column, (label, share) in enumerate(zip(labels, SHARES, strict=True)):
        own = [x for x in pool if x["gold"] == [label]]
        for index in random.choice(len(own), round(share * count), replace=False):
            scores = random.normal(size=3) + SKILL * np.eye(3)[column]
            evidence = Evidence(loglikelihoods=scores)
            found.append(ScoredDocument(task="t", labels=labels, evidence=evidence, **own[index]))
    return [found[index] for index in random.permutation(len(found))]


@click.command()
@click.option("--labels", "size", default=1000)
@click.option("--draws", default=4, help="Of each task.")
def main(size: int, draws: int) -> None:
    comments, rows = tasks.documents("goemotions", "train"), []
    for labels in TASKS:
        for seed in range(draws):
            texts = drawn(comments, labels, size + JUDGED, seed)
            known, new = texts[:size], Batch(texts[size:], labels)
            (pool,) = survey((p, 1) for p in known)
            training = training_set(pool, known, np.ones(size), "robust")
            gold = new.gold.argmax(axis=1)
            answers = Fused.fit(training).answer(new), ngrams_alone(training.batch, new)
            rows.append(
                [
                    [np.mean(x.choice == gold), f1_score(gold, x.choice, average="macro")]
                    for x in answers
                ]
            )
    for name, (accuracy, f1) in zip(("fused", "n-grams alone"), np.mean(rows, axis=0), strict=True):
        click.echo(f"{name}: accuracy {accuracy:.3f}, macro-F1 {f1:.3f}")


if __name__ == "__main__":
    main()
