"""`learn`'s guarantee in simulation, where every text's right label is known.

    python -m benchmarks.audit_bound truth                    how often a claim is false
    python -m benchmarks.audit_bound stream runs/angry.jsonl  the human work on a long stream
    python -m benchmarks.audit_bound month runs/angry.jsonl   a month under a budget

`benchmarks.human_work lines` writes the file, from which texts are drawn with their fixed scores.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.special import expit

from benchmarks.simulated_traffic import ACCEPTED, AUDIT, DECIDED, ERROR, MISS, Traffic
from harness_plugin.core.arrays import Bools, Floats
from review_queue.contract.limits import Limit

CASES = (
    "Steady traffic",
    "Bursts of ten near-copies",
    "A flood of copies",
    "Half of the harm is disguised from mid-stream",
    "Moderators put off half of the model's mistakes",
    "A new model in each round",
    "Only the labelled texts are scored again",
    "No moderators for 16 hours a day",
)
STEADY, BURSTS, FLOOD, DISGUISED, PUT_OFF, NEW_MODELS, RESCORED, NIGHTS = CASES
Draw = Callable[[np.random.Generator, int], tuple[Floats, Bools]]


class Run(NamedTuple):
    false: bool
    """Whether a bound that the page gave was ever below the truth."""
    over: float
    """The share of rounds in which all accepted texts together were over a limit."""
    no_person: float


def run_case(case: str, seed: int, rounds: int = 12, size: int = 1000) -> Run:
    """About 8% of the texts are harmful. Verdicts come one round late."""
    random = np.random.default_rng(seed)
    traffic, false, over = Traffic([ERROR, MISS], rounds * size, random), False, 0
    put_off = random.random(rounds * size) < 0.5 * (case == PUT_OFF)
    for number in range(rounds):
        waiting = np.append(traffic.in_state(AUDIT), traffic.doubtful)
        odds = random.normal(-4, 2.2, size)
        truth = random.random(size) < expit(odds)
        said = odds + random.normal(0, 0.7, size)
        if case == BURSTS:
            said, truth = said[::10].repeat(10), truth[::10].repeat(10)
        elif case == DISGUISED and number >= rounds / 2:
            said = np.where(truth & (random.random(size) < 0.5), random.normal(-4.5, 2, size), said)
        elif case == NEW_MODELS:
            said = random.uniform(0.6, 1.6) * (said + 3) - 3 + random.normal(0, 0.7)
        elif case == FLOOD and number in (rounds // 3, 2 * rounds // 3):
            # First of an advert that the model catches, and then of one that it misses.
            said[: size // 5], truth[: size // 5] = (3 if number < rounds / 2 else -6), True
        rows = traffic.arrive(expit(said), truth)
        if case == FLOOD and number == rounds // 3:
            traffic.decide(rows[1 : size // 5], read=False)
        if case != NIGHTS or number % 3 == 0:
            mistake = traffic.called[waiting] != traffic.truth[waiting]
            traffic.decide(waiting[~(put_off[waiting] & mistake & (traffic.rate[waiting] > 0))])
        if case == RESCORED:
            traffic.chance[waiting] = expit(10 * traffic.truth[waiting] - 6.0)
        traffic.learn()
        false |= any(rate > bound for bound, rate in traffic.claims())
        over += any(x > y.share for x, y in zip(traffic.true_rates(), traffic.limits, strict=True))
    return Run(false, over / rounds, len(traffic.in_state(ACCEPTED)) / traffic.count)


def run_stream(
    draw: Draw, limits: list[Limit], seed: int, *, texts: int, size: int, share: float | None = None
) -> tuple[Traffic, list[int]]:
    """Verdicts come one round late. Returns the decisions of each round too."""
    random = np.random.default_rng(seed)
    traffic, decided = Traffic(limits, texts, random), [0]
    for _ in range(texts // size):
        waiting = np.append(traffic.in_state(AUDIT), traffic.doubtful)
        traffic.arrive(*draw(random, size))
        traffic.decide(waiting)
        traffic.learn(decisions_per_text=share)
        decided.append(len(traffic.in_state(DECIDED)))
    traffic.decide(np.append(traffic.in_state(AUDIT), traffic.doubtful))
    traffic.learn()
    return traffic, np.diff(decided).tolist()


def drawn_from(file: Path) -> Draw:
    with file.open(encoding="utf-8") as opened:
        lines = list(map(json.loads, opened))
    chance = np.array([line["probs"][1] for line in lines])
    truth = np.array([line["gold"] == line["labels"][1:] for line in lines])

    def draw(random: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        rows = random.integers(len(lines), size=count)
        return chance[rows], truth[rows]

    return draw


@click.group()
def main() -> None:
    """The audit bound in simulation."""


@main.command()
@click.option("--runs", default=500, show_default=True)
def truth(runs: int) -> None:
    """Under both default limits."""
    click.echo("| Case | A claim was false | Ever over a limit | Then for | No person |")
    click.echo("|---" * 5 + "|")
    for case in CASES:
        false, over, no_person = np.array([run_case(case, seed) for seed in range(runs)]).T
        long = f"{over[over > 0].mean():.0%} of the rounds" if over.any() else ""
        cells = f"{false.mean():.1%} | {np.mean(over > 0):.1%} | {long} | {no_person.mean():.0%}"
        click.echo(f"| {case} | {cells} |")


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--texts", default=200_000, show_default=True)
@click.option("--runs", default=10, show_default=True)
def stream(file: Path, texts: int, runs: int) -> None:
    """Whatever is not accepted at the end counts as a human decision."""
    draw = drawn_from(file)
    for limit in (MISS, ERROR):
        ends = [run_stream(draw, [limit], x, texts=texts, size=1000)[0] for x in range(runs)]
        decisions = [texts - len(traffic.in_state(ACCEPTED)) for traffic in ends]
        rate = np.mean([traffic.true_rates() for traffic in ends])
        click.echo(
            f"{limit.option}: {np.mean(decisions):,.0f} decisions ({min(decisions):,} to "
            f"{max(decisions):,}), true rate {rate:.1%}"
        )


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--texts-a-day", default=12_000, show_default=True)
def month(file: Path, texts_a_day: int) -> None:
    """Thirty days under both default limits, with four runs of `learn` a day."""
    for budget in (1500, 2900, 6000):
        size = {"texts": 30 * texts_a_day, "size": texts_a_day // 4, "share": budget / texts_a_day}
        traffic, rounds = run_stream(drawn_from(file), [ERROR, MISS], 0, **size)
        days = np.reshape(rounds, (30, 4)).sum(axis=1)
        spent = (traffic.count - len(traffic.in_state(ACCEPTED))) / 30
        proven = ", ".join(f"{bound:.1%} (truly {rate:.1%})" for bound, rate in traffic.claims())
        click.echo(
            f"Budget {budget:,}: {spent:,.0f} a day, from {days[1:].min():,} to "
            f"{days[1:].max():,} after the first. Proven: {proven}."
        )


if __name__ == "__main__":
    main()
