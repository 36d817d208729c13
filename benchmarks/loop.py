"""What moderators' labels teach, through the real queue and export, beside random labels.

    python -m benchmarks.loop PREDICTIONS [MORE...]

The files are labelled predictions of one task. A hash of the id splits the first into a pool and a
test half; any others join the pool. The pool's gold labels are hidden, and a stand-in moderator
gives them for whichever item the queue serves next. After 250, 500 and 1,000 decisions it exports,
fits, routes the pool again and scores the test half, which no fit ever sees.
"""

import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir

import click
import numpy as np
from click.testing import CliRunner

from cli import main as secondlook
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, write_predictions
from harness_plugin.metrics import figures, formulas
from review_queue.accounts import users
from review_queue.db.engine import open_database
from review_queue.review import decisions, leases

BUDGETS = (250, 500, 1000)
DB = "sqlite:///loop.db"
COLUMNS = ("Accuracy", "Macro-F1", "ECE", "AURC", "Accepted", "Acceptable")


@click.command()
@click.argument("file")
@click.argument("more", nargs=-1)
@click.option("--max-error", default=0.05, show_default=True)
@click.option("--repeats", default=2, show_default=True)
def main(file: str, more: list[str], max_error: float, repeats: int) -> None:
    """Print the mean of the repeats. "Accepted" is the share with the guarantee; "Acceptable" is
    the largest share within --max-error, at a threshold chosen with the test labels."""
    pool = [p for path in more for p in read_predictions(path)]
    test: list[Prediction] = []
    for prediction in read_predictions(file):
        (test if keyed_random("loop", prediction.id) < 0.5 else pool).append(prediction)
    if len(pool) < BUDGETS[-1]:
        raise click.ClickException(f"The pool has {len(pool)} texts, and needs {BUDGETS[-1]}.")
    click.echo(f"{len(pool):,} texts in the pool, {len(test):,} in the test half.\n")
    results = defaultdict(list)
    results[0, "none"].append(_score(test, None, max_error))
    for repeat in range(repeats):
        # Other ids give another audit sample.
        texts = [p.model_copy(update={"id": f"{repeat}-{i}"}) for i, p in enumerate(pool)]
        for how, rounds in (
            ("queue", _through_the_queue(texts, max_error, random_start=False)),
            ("queue, random start", _through_the_queue(texts, max_error, random_start=True)),
            ("random", _at_random(texts, max_error, repeat)),
        ):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for budget, calibrator in zip(BUDGETS, rounds, strict=True):
                    results[budget, how].append(_score(test, calibrator, max_error))
    click.echo(f"| Labels | From | {' | '.join(COLUMNS)} |\n" + "|---" * (len(COLUMNS) + 2) + "|")
    for (budget, how), scores in sorted(results.items()):
        means = np.mean(scores, axis=0)
        cells = [f"{x:.3f}" for x in means[:4]] + [f"{x:.0%}" for x in means[4:]]
        click.echo(f"| {budget:,} | {how} | {' | '.join(cells)} |")


def _through_the_queue(
    pool: list[Prediction], max_error: float, random_start: bool
) -> Iterator[Calibrator]:
    """A random start queues only an audit sample until the first fit."""

    def review_rate(budget: int) -> float:
        """The default, unless the pool is too small to fill the budget with it."""
        return max(Settings().review_rate, budget / len(pool))

    first = Settings(review_rate=review_rate(BUDGETS[0]))
    if random_start:
        first = Settings(review_rate=0, audit_rate=1.25 * BUDGETS[0] / len(pool))
    write_predictions("pool.jsonl", predict(_without_gold(pool), first).predictions)
    gold, done = {p.id: p.gold or [] for p in pool}, 0
    for budget in BUDGETS:
        if done:
            # Without a threshold, so that the queue never runs out before the budget does.
            (fit,) = Calibrator.load("calibrator.json").fits
            Calibrator(fits=[fit.model_copy(update={"guarantee": None})]).save("routing.json")
            rate = review_rate(budget)
            _run(f"apply routing.json pool.jsonl --out pool.jsonl --review-rate {rate}")
        _run(f"enqueue pool.jsonl --db {DB}")
        _moderate(budget - done, gold)
        done = budget
        _run(f"export --out labels.jsonl --db {DB}")
        _run(f"fit pool.jsonl labels.jsonl --out calibrator.json --max-error {max_error}")
        yield Calibrator.load("calibrator.json")


def _at_random(pool: list[Prediction], max_error: float, seed: int) -> Iterator[Calibrator]:
    order = np.random.default_rng(seed).permutation(len(pool))
    write_predictions("pool.jsonl", _without_gold(pool))
    for budget in BUDGETS:
        drawn = (pool[i].model_copy(update={"route": None}) for i in order[:budget])
        write_predictions("labels.jsonl", drawn)
        _run(f"fit pool.jsonl labels.jsonl --out calibrator.json --max-error {max_error}")
        yield Calibrator.load("calibrator.json")


def _moderate(count: int, gold: dict[str, list[str]]) -> None:
    with open_database(DB) as database, database.write() as session:
        name = "stand-in"
        user = users.find(session, name) or users.add(session, name, "moderator", "!")
        for _ in range(count):
            item = leases.claim(session, user.id)
            if item is None:
                raise click.ClickException("The queue ran out of items. Use a larger pool.")
            ticket = decisions.Ticket(
                item_id=item.id,
                user_id=user.id,
                run_id=item.run_id,
                round=item.round,
                guidelines_id=None,
                guess_visible=False,
                shown_at=time.time(),
                nonce=secrets.token_hex(),
            )
            decisions.decide(session, ticket, "label", gold[item.key])


def _score(test: list[Prediction], calibrator: Calibrator | None, max_error: float) -> list[float]:
    settings = Settings(methods=("fused",) if calibrator else None, audit_rate=0)
    routed = predict(_without_gold(test), settings, calibrator).predictions
    scored = [
        prediction.model_copy(update={"gold": original.gold, "methods": {}, "method": None})
        for prediction, original in zip(routed, test, strict=True)
    ]
    values = figures(scored, standard_errors=False).values
    promised = calibrator is not None and calibrator.fits[0].guarantee is not None
    coverage, risk = formulas.risk_coverage(
        np.array([p.confidence for p in scored]),
        np.array([p.label in (p.gold or ()) for p in scored]),
        np.ones(len(scored)),
    )
    return [
        *(values[f"{metric},given"] for metric in ("acc", "macro_f1", "ece", "aurc")),
        float(np.mean([promised and p.route == "accept" for p in scored])),
        coverage[risk <= max_error].max(initial=0),
    ]


def _without_gold(predictions: list[Prediction]) -> list[Prediction]:
    return [p.model_copy(update={"gold": None, "gold_share": None}) for p in predictions]


def _run(command: str) -> None:
    result = CliRunner().invoke(secondlook, command, catch_exceptions=False)
    if result.exit_code:
        raise click.ClickException(f"secondlook {command} failed: {result.output}")


if __name__ == "__main__":
    main()
