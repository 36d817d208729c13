"""How often a guarantee is false, where the true risk is known, and how much it accepts.

python -m benchmarks.guarantee learn     # `learn` after every 50 labels
python -m benchmarks.guarantee watch     # how soon a shift withdraws it
python -m benchmarks.guarantee fit       # one look at a sample
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import click
import numpy as np

from benchmarks.simulated_texts import Population, SimulatedTask
from harness_plugin.calibration.costs import Costs
from harness_plugin.calibration.forecast import binomial_evidence
from harness_plugin.calibration.guarantee import Sample, prove
from harness_plugin.calibration.limits import Limits
from harness_plugin.learning.deciding import Step

EVERY = 50
ERROR, MISS = Limits(max_error=0.05), Limits(max_miss={"harmful": 0.25})
BOTH = Limits(max_error=0.02, max_miss={"harmful": 0.25})


@dataclass(frozen=True)
class Case:
    name: str
    limits: Limits
    harmful: float
    labels: int = 1200
    teachable: bool = True
    put_off: float = 0
    """The share of the model's mistakes that moderators leave undecided in each round."""
    arriving: int = 0
    """Texts that arrive in each round, beside 4,000 at first."""
    ordinary: int = 0
    """Doubtful texts that moderators label in each round without being asked."""
    haggling: bool = False
    """Whether the lead, having seen the results, twice picks the tightest limit that may pass."""


CASES = (
    Case("Error at most 5%", ERROR, 0.2),
    Case("Misses at most 25% of a 5% label", MISS, 0.05, labels=1500),
    Case("Both: 2% and 25%", BOTH, 0.05, labels=1500),
    Case("Moderators put off mistakes", ERROR, 0.2, put_off=0.7),
    Case("Texts arrive, models follow", ERROR, 0.2, arriving=100, ordinary=100),
    Case("The lead picks limits by the results", ERROR, 0.2, teachable=False, haggling=True),
)
SHIFTS = {"As before": 1, "Just at the limit": -1, "Twice the error": 2, "Twice the limit": -2}


@dataclass
class Run:
    labels: int
    broken: bool = False
    """Whether any guarantee that was ever in force was false."""
    accepted: float = 0
    strain: float = np.nan
    """The last guarantee's true rate as a share of its limit, for the limit that is nearest."""
    proven_at: int | None = None
    advice: dict[int, int] = field(default_factory=dict)
    """By the labels so far, how many more the first guarantee was said to take."""


def run_case(case: Case, population: Population, seed: int) -> Run:
    task, run = SimulatedTask(population, seed, teachable=case.teachable), Run(case.labels)
    task.arrive(4000)
    limits, router = case.limits, None
    for labels in range(0, case.labels + 1, EVERY):
        step = task.queue.learn(task, limits)
        if step.router.proven and (step.router.draft.name, step.router.rule) != router:
            router = (step.router.draft.name, step.router.rule)
            share, rates = population.truth_about(
                task.everywhere(router[0]), router[1], step.router.proven
            )
            run.strain = max(np.divide(rates, [x.share for x in step.router.proven.each()]))
            run.broken, run.accepted = run.broken or run.strain > 1, share
        if run.proven_at is None and step.promised:
            run.proven_at = labels
        if run.proven_at is None and labels % 200 == 0 and (needed := step.labels_needed()):
            run.advice[labels] = needed
        if case.haggling and labels in (case.labels // 2, case.labels - EVERY):
            limits = _tightest(task, step)
        _moderate(task, step, case)
        if case.arriving:
            task.arrive(case.arriving)
    run.accepted *= bool(step.router.proven)
    return run


def _moderate(task: SimulatedTask, step: Step, case: Case) -> None:
    queue, asked = task.queue, step.asked
    if case.put_off:
        answers = task.scores(step.router.draft.name, asked).answer
        asked = asked[queue.truth[asked, answers] | (task.random.random(len(asked)) > case.put_off)]
    queue.label(asked[:EVERY])
    if case.ordinary:
        rows = np.flatnonzero(~queue.decided)
        reviewed = task.scores(step.router.draft.name, rows).first_accepting([step.router.rule])
        queue.label(task.random.permutation(rows[reviewed > 0])[: case.ordinary])


def _tightest(task: SimulatedTask, step: Step) -> Limits:
    """The lowest error limit at which the test labels so far would pass a rule that takes 40%."""
    rows = np.flatnonzero(task.queue.decided)
    scores = task.scores(step.router.draft.name, rows)
    test = Sample(scores, task.queue.truth[rows])
    costs = Costs(typical=scores, test=test, budget=0.004)
    candidates = (Limits(max_error=share) for share in np.geomspace(0.03, 0.2, 16))
    return next((x for x in candidates if costs.forecast(x).accepted([0])[0] >= 0.4), ERROR)


def advice_is_right(runs: Sequence[Run]) -> tuple[int, float]:
    """How often a number of labels was given, and how often it was right within a factor of two.
    A proof is noticed only at the next run of `learn`, so that much is allowed."""
    right = [
        run.proven_at is not None
        and (run.proven_at - at - EVERY) / 2 <= said <= 2 * (run.proven_at - at)
        for run in runs
        for at, said in run.advice.items()
        if at + 2 * said <= run.labels  # Else the run may have ended too soon to tell.
    ]
    return len(right), float(np.mean(right)) if right else np.nan


def run_watch(population: Population, seed: int, factor: float, most: int) -> tuple[float, float]:
    """Prove a limit, then multiply each text's chance of a wrong answer by `factor`. A negative
    one gives the new error as a multiple of the limit. Returns the true error of the last rule in
    force, which new labels may have loosened, and the audited labels until it was withdrawn."""
    task = SimulatedTask(population, seed)
    task.arrive(4000)
    while len((step := task.queue.learn(task, ERROR, ask=500)).asked):
        task.queue.label(step.asked)
    if not step.promised:
        return np.nan, np.nan
    scores = task.everywhere(step.router.draft.name)
    (error,) = population.truth_about(scores, step.router.rule, ERROR)[1]
    factor = factor if factor > 0 else -factor * 0.05 / error
    wrong = np.where(scores.answer == 1, 1 - population.chance, population.chance)
    wrong = np.minimum(factor * wrong, 1)
    chance = np.where(scores.answer == 1, 1 - wrong, wrong)
    shifted, labels = Population(population.features, chance), np.inf
    for audited in range(2 * EVERY, most + 1, 2 * EVERY):
        task.arrive(2 * EVERY, audit_rate=1, chance=chance)
        task.queue.label(np.arange(-2 * EVERY, 0))
        step = task.queue.learn(task, ERROR, ask=0)
        if step.news.withdrawn:
            labels = audited
            break
    scores = task.everywhere(step.router.draft.name)
    (error,) = shifted.truth_about(scores, step.router.rule, ERROR)[1]
    return error, labels


def run_fit(case: Case, population: Population, seed: int, labels: int) -> Run:
    """What `fit` does with so many uniform labels for scores that it cannot improve."""
    task, run = SimulatedTask(population, seed), Run(10 * labels)
    task.arrive(10 * labels)
    name = task.fit(np.zeros(0, np.intp))

    def sample(count: int) -> Sample:
        return Sample(task.scores(name, np.arange(count)), task.queue.truth[:count])

    if found := prove(sample(labels), case.limits, ()):
        run.accepted, rates = population.truth_about(task.everywhere(name), found.rule, case.limits)
        run.strain = max(np.divide(rates, [x.share for x in case.limits.each()]))
        run.broken = run.strain > 1
    few = sample(first := labels // 8)
    costs = Costs(typical=few.scores, test=few, budget=0.05, evidence=binomial_evidence)
    if not prove(few, case.limits, ()) and (needed := costs.forecast(case.limits).labels_needed()):
        run.advice[first] = needed
        counts = range(first + EVERY, 10 * labels, EVERY)
        run.proven_at = next((n for n in counts if prove(sample(n), case.limits, ())), None)
    return run


@click.group()
def main() -> None:
    """The guarantee, checked where the true risk is known."""


@main.command()
@click.option("--runs", default=500, show_default=True)
@click.option("--case", "numbers", multiple=True, type=int, help="Only these, from 1.")
def learn(runs: int, numbers: tuple[int, ...]) -> None:
    """Moderators label what `learn` asks for, and it runs again after every 50 labels."""
    cases = [CASES[number - 1] for number in numbers] or CASES
    _table(
        (case, [run_case(case, population, seed) for seed in range(runs)])
        for case in cases
        for population in [Population.with_harmful(case.harmful)]
    )


@main.command()
@click.option("--runs", default=500, show_default=True)
@click.option("--labels", default=1000, show_default=True)
def fit(runs: int, labels: int) -> None:
    """One look at a uniform sample. Its advice is that which an eighth of the labels get."""
    _table(
        (case, [run_fit(case, population, seed, labels) for seed in range(runs)])
        for case in CASES[:3]
        for population in [Population.with_harmful(case.harmful)]
    )


@main.command()
@click.option("--runs", default=100, show_default=True)
@click.option("--most", default=3000, show_default=True, help="Audited labels in each run.")
def watch(runs: int, most: int) -> None:
    """After a guarantee of 5%, new texts are audited, and `learn` runs after every 100."""
    population = Population.with_harmful(0.2)
    click.echo("| New texts | Runs | True error | Withdrawn | Median labels | False alarms |")
    click.echo("|---" * 6 + "|")
    for name, factor in SHIFTS.items():
        found = np.array([run_watch(population, seed, factor, most) for seed in range(runs)])
        error, labels = found[~np.isnan(found[:, 0])].T
        median = f"{np.median(labels):,.0f}" if np.isfinite(np.median(labels)) else ""
        cells = f"{len(error)} | {error.mean():.1%} | {np.isfinite(labels).mean():.1%} | {median}"
        false = np.isfinite(labels) & (error.round(9) <= ERROR.max_error)
        click.echo(f"| {name} | {cells} | {false.mean():.1%} |")


def _table(rows: Iterator[tuple[Case, list[Run]]]) -> None:
    """A run without a guarantee counts as accepting nothing."""
    click.echo("| Case | Labels | Proven | Ever false | Rate ÷ limit | Accepted | Advice right |")
    click.echo("|---" * 7 + "|")
    for case, runs in rows:
        accepted, (given, right) = np.array([x.accepted for x in runs]), advice_is_right(runs)
        click.echo(
            f"| {case.name} | {case.labels:,} | {np.mean(accepted > 0):.1%} "
            f"| {np.mean([x.broken for x in runs]):.1%} "
            f"| {np.nanmean([x.strain for x in runs]):.2f} | {accepted.mean():.1%} "
            + (f"| {right:.0%} of {given:,} |" if given else "| none given |")
        )


if __name__ == "__main__":
    main()
