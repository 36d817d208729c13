"""The decisions of `learn`, on a queue in memory whose true risks are known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.guarantee import CASES, ERROR, MISS, advice_is_right, run_case, run_watch
from benchmarks.simulated_texts import Population, SimulatedTask
from harness_plugin.calibration.limits import Limits
from harness_plugin.learning import trials
from harness_plugin.learning.deciding import Wishes, decide
from harness_plugin.learning.state import State

LOOSE = Limits(max_error=0.1)


@pytest.fixture(scope="module")
def population():
    return Population.with_harmful(0.2, size=10_000)


def started(population, limits=LOOSE, *, rounds=4, texts=4000, seed=0, **options):
    task = SimulatedTask(population, seed, **options)
    task.arrive(texts)
    for _ in range(rounds):
        task.queue.label(task.queue.learn(task, limits).asked)
    return task, task.queue.learn(task, limits)


def decided_on(task, limits=LOOSE, **changes):
    wishes = Wishes(limits=limits, ask=250, review_rate=0.1)
    return decide(replace(task.queue.snapshot(), **changes), task.queue.state, task, wishes)


def test_it_starts_at_random_then_teaches_then_tests_and_its_sample_grows():
    task = SimulatedTask(Population.with_harmful(0.05, size=10_000), 0)
    task.arrive(4000)
    stages, sampled = [], []
    for _ in range(4):
        step = task.queue.learn(task, MISS)
        stages.append(step.stage)
        sampled.append(task.queue.audit.sum())
        assert len(step.asked) == 250
        assert not task.queue.decided[step.asked].any()
        task.queue.label(step.asked)
    assert list(dict.fromkeys(stages)) == ["start", "teaching", "testing"]
    assert (np.diff(sampled) >= 100).all()
    assert step.promised


@pytest.mark.parametrize("rounds", range(4))
def test_deciding_again_from_the_stored_state_changes_nothing(population, rounds):
    task, step = started(population, rounds=rounds)
    task.queue.state = State.model_validate_json(step.state.model_dump_json())
    again = task.queue.learn(task, LOOSE)
    assert again.state.model_dump() == step.state.model_dump()
    assert not again.sample_rates.any()


def test_no_test_label_shapes_the_model_or_its_ladder(population):
    honest, changed = SimulatedTask(population, 0), SimulatedTask(population, 0)
    found = []
    for task in (honest, changed):
        task.arrive(4000)
        if task is changed:
            task.queue.truth[task.queue.side >= 0.3] ^= True
        while not (step := task.queue.learn(task, LOOSE, ask=50)).reading:
            task.queue.label(step.asked)
        found.append(step.reading.trial.ladder)
        assert not np.isin(step.reading.trial.draft.taught, step.state.order).any()
    assert found[0] == found[1]


def test_nothing_is_held_back_where_there_is_nothing_to_learn(population):
    _, step = started(population, rounds=2, teachable=False)
    assert (len(step.teaching.rows), step.reading.forecast.texts) == (0, 500)


def test_texts_that_come_later_join_the_end_of_the_order(population):
    task, before = started(population, rounds=2)
    task.arrive(4000)
    order = task.queue.learn(task, LOOSE).state.order
    assert len(order) > len(before.state.order)
    assert order[: len(before.state.order)].tolist() == before.state.order.tolist()


def test_moderators_who_decide_only_what_the_model_got_right_prove_nothing(population):
    task, step = started(population, ERROR, rounds=0, teachable=False)
    for _ in range(8):
        answers = task.scores(step.router.draft.name, step.asked).answer
        task.queue.label(step.asked[task.queue.truth[step.asked, answers]])
        step = task.queue.learn(task, Limits(max_error=0.005))
    assert task.queue.decided.sum() > 500
    assert not step.promised


def test_a_verdict_stands_while_it_is_reopened_and_after_it_is_purged(population):
    task, step = started(population)
    items = task.queue.snapshot()
    some = items.ids % 3 == 0
    reopened = decided_on(task, decided=items.decided & ~some, gold=items.gold & ~some[:, None])
    arrays = {name: x[~some] for name, x in vars(items).items() if isinstance(x, np.ndarray)}
    task.texts = task.texts[~some]
    purged = decided_on(task, **arrays | {"first_copy": np.arange((~some).sum())})
    assert step.promised
    assert reopened.router.rule == purged.router.rule == step.router.rule


def test_correcting_only_the_models_mistakes_proves_no_more_and_new_mistakes_count(population):
    task, step = started(population)
    rows = step.state.order - 1
    rows = rows[task.queue.decided[rows]]
    scores = task.scores(step.router.draft.name, rows)
    accepted = scores.first_accepting([step.router.rule]) == 0
    wrong = ~task.queue.truth[rows, scores.answer]
    task.queue.truth[rows[accepted & wrong]] ^= True
    assert task.queue.learn(task, LOOSE).router.rule == step.router.rule
    task.queue.truth[rows[accepted & ~wrong][:20]] ^= True
    after = task.queue.learn(task, LOOSE)
    assert after.news.narrowed
    assert not after.promised or after.router.rule.threshold > step.router.rule.threshold


def test_a_copy_of_a_test_text_never_teaches_and_is_no_new_evidence(population):
    task, _ = started(population, rounds=0)
    task.queue.state, task.queue.decided[:] = State(), True
    first = np.arange(4000) % 400
    step = decided_on(task, first_copy=first, side=task.queue.side[first], gold=task.queue.truth)
    assert len(set(first[step.state.order - 1])) == len(step.state.order) < 400
    assert set(first[step.teaching.rows]).isdisjoint(step.state.order - 1)
    assert len(step.teaching.rows) == 10 * (400 - len(step.state.order))


def test_all_trials_together_stay_within_the_budget(population):
    assert sum(map(trials.budget_share, range(1, 10_000))) < 1
    task, step = started(population, teachable=False)
    assert step.reading.trial.budget == pytest.approx(0.04)
    stricter = task.queue.learn(task, Limits(max_error=0.02))
    assert stricter.reading.trial.budget == pytest.approx(0.005)
    assert (stricter.promised, stricter.router) == (False, step.router)
    assert task.queue.learn(task, Limits(max_error=0.2)).promised


def test_limits_that_change_before_the_test_has_begun_cost_nothing(population):
    task, _ = started(population, ERROR, rounds=0, teachable=False)
    assert task.queue.learn(task, LOOSE).reading.trial.budget == pytest.approx(0.04)


def test_a_successor_takes_over_only_when_it_is_proven_to_accept_more(population):
    task, step = started(population)
    task.queue.label(np.flatnonzero(task.queue.side < 0.3))
    after = task.queue.learn(task, LOOSE)
    assert (after.state.trials, after.promised) == (2, True)
    assert after.state.proven.accepted >= step.state.proven.accepted


def test_a_hopeless_limit_is_called_so_early_and_spends_no_budget(population):
    _, step = started(population, Limits(max_error=0.0002), rounds=2)
    assert (step.out_of_reach, step.stage, step.state.trials) == (True, "teaching", 0)


def test_an_error_limit_alone_asks_only_for_texts_that_could_be_accepted(population):
    task, step = started(population, ERROR, rounds=2, teachable=False)
    confidence = task.scores(step.router.draft.name, np.arange(4000)).confidence
    assert confidence[step.asked].min() > np.quantile(confidence, 0.2)
    assert task.queue.audit[step.asked].mean() < 0.2  # So they are no uniform sample.


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_few_simulated_runs_keep_their_limits_and_accept_something(case):
    population = Population.with_harmful(case.harmful, size=10_000)
    runs = [run_case(case, population, seed) for seed in range(3)]
    assert sum(run.broken for run in runs) <= 1
    # A third of the runs end without a proof, so three runs say little about how many do.
    proven = [run.accepted for run in runs if run.accepted]
    assert proven and np.mean(proven) > 0.25
    if case.limits == MISS:
        assert advice_is_right(runs)[1] > 0.5


def test_the_watch_withdraws_after_a_shift_and_not_without_one(population):
    assert run_watch(population, 0, -2, most=1500)[1] <= 1500
    assert run_watch(population, 0, 1, most=1500)[1] == np.inf
