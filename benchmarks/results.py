"""For docs/measurements.md: methods and rivals learn from one file, and answer another.

python -m benchmarks.results TEACHING JUDGED [--labels 500 --labels 2000] [--only fused] [--shuffle]

It loads no model: every method is computed again from the stored evidence.
"""

from collections.abc import Collection, Iterator, Sequence

import click
import numpy as np

from benchmarks.rivals import RIVALS
from harness_plugin import Prediction, read_predictions
from harness_plugin.calibration.cross_fitting import fit_methods, prepare, training_set
from harness_plugin.core.batch import Batch
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Answer
from harness_plugin.methods import Answers
from harness_plugin.metrics import figures

METRICS = ("acc", "macro_f1", "macro_f1_several", "ece", "brier", "auroc", "aurc")
NAMES = (*LOCAL_METHODS, *RIVALS)
_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@click.argument("teaching", type=_FILE)
@click.argument("judged", type=_FILE)
@click.option("--labels", "sizes", multiple=True, type=int, help="Learn from the first so many.")
@click.option("--only", multiple=True, type=click.Choice(NAMES), help="A method or a rival.")
@click.option("--shuffle", is_flag=True, help="Deal each file's gold labels out at random.")
def main(
    teaching: str, judged: str, sizes: Sequence[int], only: Sequence[str], shuffle: bool
) -> None:
    """Both are labelled predictions files of one task and one model."""
    known, new = (_read(path, shuffle=shuffle) for path in (teaching, judged))
    click.echo(_row(["labels", "method", *METRICS]))
    click.echo(_row(["---"] * (2 + len(METRICS))))
    for size in sizes or [len(known)]:
        for name, answers in _answers(known[:size], new, only or NAMES):
            values = figures(_answered(new, answers)).values
            shown = f"*{name}*" if name in RIVALS else f"`{name}`"
            click.echo(_row([f"{size:,}", shown, *(_interval(values, x) for x in METRICS)]))


def _read(path: str, *, shuffle: bool) -> list[Prediction]:
    lines = list(read_predictions(path))
    order = np.random.default_rng(0).permutation(len(lines)) if shuffle else range(len(lines))
    return [p.model_copy(update={"gold": lines[i].gold}) for p, i in zip(lines, order, strict=True)]


def _answers(
    known: list[Prediction], new: list[Prediction], names: Collection[str]
) -> Iterator[tuple[str, Answers]]:
    """Nothing of the new lines reaches a fit, not even their mean distribution."""
    (pool,) = survey((p, 1) for p in known)
    training = training_set(pool, known, np.ones(len(known)), "robust")
    batch = Batch(new, pool.labels.classes)
    ours = [name for name in names if name in LOCAL_METHODS]
    ready = prepare(pool, ours)
    pending = [name for name in ours if name not in ready.methods | ready.left_out]
    methods = ready.methods | fit_methods(training, pending).methods
    for name in names:
        if name in methods:
            yield name, methods[name].answer(batch)
        elif name in RIVALS:
            yield name, RIVALS[name](training.batch, batch)


def _answered(lines: list[Prediction], answers: Answers) -> Iterator[Prediction]:
    for row, line in enumerate(lines):
        own = zip(line.labels, () if answers.scores is None else answers.scores[row], strict=False)
        answer = Answer(
            label=line.labels[answers.choice[row]],
            confidence=answers.confidence[row],
            scores={label: score for label, score in own if not np.isnan(score)} or None,
        )
        yield line.model_copy(update={"methods": {"judged": answer}})


def _interval(values: dict[str, float], metric: str) -> str:
    """The value, and 1.96 standard errors."""
    if (value := values.get(f"{metric},judged")) is None:
        return ""
    error = values.get(f"{metric}_stderr,judged")
    return (f"{value:.3f}" + (f" ± {1.96 * error:.3f}" if error else "")).replace("0.", ".")


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
