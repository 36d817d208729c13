"""What `secondlook learn` makes of a number of labels, alone and beside BARGAIN.

    python -m benchmarks.loop civil PREDICTIONS.jsonl ... [--queue] [--fixed] [--bargain]
    python -m benchmarks.loop speed GOEMOTIONS.jsonl

The files are labelled predictions of one task. `--bargain` needs `pip install bargain==0.1.3`.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np

from benchmarks.moderated import InDatabase, InMemory, Result, in_new_order, spend
from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.fitting import fit_methods, labelled_sample
from harness_plugin.calibration.guarantee import Sample
from harness_plugin.calibration.limits import Limit, Limits
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Prediction
from harness_plugin.files.predictions_file import read_predictions, to_line, write_predictions
from review_queue.db.engine import Database, open_database
from review_queue.intake.storing import store
from review_queue.labels.importing import import_labels

CASES = ((Limit(None, 0.05), 1000), (Limit("toxic", 0.2), 1500))


@click.group()
def main() -> None:
    """`learn` on real predictions."""


@main.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--orders", default=20, show_default=True)
@click.option("--queue", is_flag=True, help="Go through a real queue, not the one in memory.")
@click.option("--fixed", is_flag=True, help="Start from fixed, fitted scores, not the model's own.")
@click.option("--bargain", is_flag=True, help="Give BARGAIN the same texts, scores and labels.")
def civil(files: Sequence[str], orders: int, queue: bool, fixed: bool, bargain: bool) -> None:
    """Civil Comments. Shares and rates are those of all the texts."""
    predictions = _read(files)
    answered = _cross_fitted(predictions) if fixed else _answers(predictions, _fit(predictions, []))
    scores = labelled_sample(bare := list(map(_bare, answered)), _fit(bare, []))
    click.echo(f"{len(predictions):,} texts.\n")
    _header("Limit", "Labels", "By", "Proven", "Accepted", "Rate", "Over the limit")
    for limit, labels in CASES:
        found = []
        for order in range(orders):
            texts = in_new_order(bare if fixed else predictions, order)
            with _queue_of(texts, real=queue) as task:
                found.append(_measured(spend(task, Limits.just(limit), labels), texts, limit))
        _result(limit, labels, "`learn`", found)
        if bargain:
            found = [_by_bargain(scores, limit, labels, order) for order in range(orders)]
            _result(limit, labels, "BARGAIN", found)


@main.command()
@click.argument("file")
@click.option("--items", default=100_000, show_default=True)
@click.option("--labels", default=2000, show_default=True)
def speed(file: str, items: int, labels: int) -> None:
    """The time and memory of one `learn` that fits, proves and re-routes every item, and the rate
    of `apply`. The items are the file's lines, repeated with a number added to each text."""
    originals = _read([file])

    def copies(count: int) -> Iterator[Prediction]:
        for number in range(count):
            line = originals[number % len(originals)]
            yield line.model_copy(update={"id": str(number), "text": f"{line.text} {number}"})

    with tempfile.TemporaryDirectory() as folder, _database(folder) as database:
        store(database, map(to_line, copies(items)))
        verdicts = [(p.id, None, p.gold or []) for p in copies(labels)]
        import_labels(database, None, verdicts, origin="the data set", uniform=True)
        calibrator, lines = Path(folder, "calibrator.json"), Path(folder, "lines.jsonl")
        seconds = _timed("learn", "--db", str(database), "--max-error", "0.4", "--out", calibrator)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        click.echo(f"learn: {items:,} items, {labels:,} labels, {seconds:.0f} s, {peak:,.0f} MB")
        count = write_predictions(lines, copies(items // 5))
        seconds = _timed("apply", calibrator, lines, "--out", lines)
        click.echo(f"apply: {count:,} lines, {count / seconds:,.0f} a second with its start")


def _timed(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import cli; cli.main()", *arguments], check=True)
    return time.perf_counter() - start


def _by_bargain(sample: Sample, limit: Limit, labels: int, seed: int) -> tuple[float, float]:
    """BARGAIN_P for errors, with "the answer is right" as its positive class, and BARGAIN_R for
    misses. Both add the texts that they had labelled to what they return, so the threshold is read
    off as the longest run of the ranking that is returned whole. This favours BARGAIN_P."""
    import BARGAIN

    scores = sample.scores
    if limit.label is None:
        value, positive = scores.confidence, sample.gold[range(len(sample)), scores.answer]
    else:
        column = scores.labels.index(limit.label)
        value = np.where(scores.answer == column, scores.confidence, scores.chances[limit.label])
        positive = sample.gold[:, column]

    class Proxy(BARGAIN.Proxy):
        def get_preds_and_scores(self, rows: Ints, _: object) -> tuple[Floats, Floats]:
            return np.ones(len(rows)), value[rows]

    class Oracle(BARGAIN.Oracle):
        def get_pred(self, _: object, rows: Ints) -> Bools:
            return positive[rows]

    kind = BARGAIN.BARGAIN_P if limit.label is None else BARGAIN.BARGAIN_R
    rival = kind(Proxy(), Oracle(), delta=0.05, target=1 - limit.share, budget=labels, seed=seed)
    ranking = np.argsort(value)[::-1]
    returned = np.isin(ranking, rival.process(list(range(len(sample)))))
    whole = int(np.logical_and.accumulate(returned).sum())
    if limit.label is None:
        rule = Rule(threshold=value[ranking[whole - 1]]) if whole else None
    else:
        rule = Rule(cutoffs={limit.label: value[ranking[whole]]}) if whole < len(sample) else None
    return _rate(sample, rule, limit)


def _measured(result: Result, texts: list[Prediction], limit: Limit) -> tuple[float, float]:
    """A run without a guarantee counts as accepting nothing."""
    if not result.promised:
        return 0, np.nan
    return _rate(labelled_sample(_answers(texts, result.fit), result.fit), result.rule, limit)


def _rate(sample: Sample, rule: Rule | None, limit: Limit) -> tuple[float, float]:
    if rule is None:
        return 0, np.nan
    losses, examples = sample.outcomes(rule, limit.label)
    return sample.accepted(rule).mean(), losses / examples


def _result(limit: Limit, labels: int, by: str, found: list[tuple[float, float]]) -> None:
    accepted, rate = np.array(found).T
    proven = accepted > 0
    mean_rate = f"{rate[proven].mean():.1%}" if proven.any() else ""
    cells = f"{proven.sum()} of {len(found)}", f"{accepted.mean():.1%}", mean_rate
    _row(f"`{limit.option}`", f"{labels:,}", by, *cells, (rate > limit.share).sum())


def _fit(texts: list[Prediction], taught: list[Prediction]) -> Fit:
    (pool,) = survey((p, 1) for p in texts)
    return fit_methods(pool, taught, np.ones(len(taught)))[0]


def _cross_fitted(texts: list[Prediction]) -> list[Prediction]:
    """Each half as answered by `fused` from the other half's labels."""
    one, other = texts[::2], texts[1::2]
    return _answers(one, _fit(texts, other)) + _answers(other, _fit(texts, one))


def _answers(texts: list[Prediction], fit: Fit) -> list[Prediction]:
    plan = Plan(fit.labels, [fit.methods], fit.route_by, routing_only=True)
    return list(answer(texts, {texts[0].task: plan}))


def _bare(prediction: Prediction) -> Prediction:
    """As another classifier's line, with nothing to learn from."""
    kept = {"task", "id", "text", "labels", "label", "confidence", "gold"}
    return Prediction.model_validate(prediction.model_dump(include=kept))


def _read(files: Sequence[str]) -> list[Prediction]:
    """Each text once."""
    return list({p.text: p for path in files for p in read_predictions(path)}.values())


@contextmanager
def _queue_of(texts: list[Prediction], *, real: bool) -> Iterator[InDatabase | InMemory]:
    if not real:
        yield InMemory(texts, "evidence" if texts[0].evidence else "nothing")
        return
    with tempfile.TemporaryDirectory() as folder, _database(folder) as database:
        yield InDatabase(database, texts)


@contextmanager
def _database(folder: str) -> Iterator[Database]:
    with open_database(f"sqlite:///{folder}/queue.db") as database:
        yield database


def _header(*names: str) -> None:
    _row(*names)
    click.echo("|---" * len(names) + "|")


def _row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
