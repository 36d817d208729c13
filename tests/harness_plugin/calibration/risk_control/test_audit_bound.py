import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import betainc, betaln, logsumexp

from benchmarks.audit_bound import CASES, run_case
from benchmarks.simulated_traffic import ERROR, Traffic
from harness_plugin.calibration.risk_control import audit_bound
from harness_plugin.calibration.risk_control.audit_bound import STAKES
from harness_plugin.calibration.risk_control.proof import Claim, Entry, Proof, part_of_period
from review_queue.contract.limits import Limit

FINE, HATE = ("fine",), ("hate",)


def wealth(audited, rate, stake, growing=False):
    """(audited, stakes)."""
    prior = audit_bound.log_prior(stake, growing=growing)
    costs = np.multiply.outer(audited, audit_bound.audit_cost(rate))
    return np.where(audit_bound.is_affordable(rate), prior - costs, -np.inf)


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize(("rate", "unseen"), [(0.03, 2000), (0.12, 500), (0.28, 60), (0.5, 10)])
def test_the_exact_chance_that_the_bound_is_ever_false(rate, unseen, growing):
    """Every sequence of coins is followed, one loss at a time, until it has crossed the bound."""
    losses = 20 * unseen // 3
    audited = np.arange(int(2 * rate * losses) + 60)
    stake = audit_bound.best_stake(unseen, rate, 0.05)
    bounds = audit_bound.upper_bound(wealth(audited, rate, stake, growing), 0.05)
    chances, false = (audited == 0).astype(float), 0
    for count in range(1, losses + 1):
        chances = (1 - rate) * chances + rate * np.append(0, chances[:-1])
        crossed = count - audited >= bounds
        false += chances[crossed].sum()
        chances[crossed] = 0
    assert chances.sum() + false == pytest.approx(1, abs=1e-6)
    assert 0.01 < false <= 0.05


@pytest.mark.parametrize("seed", range(3))
def test_it_is_exact_too_when_each_coin_and_loss_is_chosen_by_the_coins_before(seed):
    """An adversary's best play over 7 losses, by backward induction."""
    random = np.random.default_rng(seed)
    moves = list(itertools.product(random.uniform(0.3, 0.7, 2), (1, 0.4)))
    prior = audit_bound.log_prior(0.3, growing=False)
    prior = np.where(audit_bound.is_affordable(min(rate for rate, _ in moves)), prior, -np.inf)
    known = {}

    def worst(audited, unseen, left):
        if (audited, unseen, left) not in known:
            costs = sum(n * audit_bound.audit_cost(*x) for n, x in zip(audited, moves, strict=True))
            chances = [float(audit_bound.rules_out(unseen, prior - costs, 0.3))]
            for number, (rate, size) in enumerate(moves if left and not chances[0] else ()):
                more = tuple(n + (i == number) for i, n in enumerate(audited))
                hidden = worst(audited, round(unseen + size, 6), left - 1)
                chances.append(rate * worst(more, unseen, left - 1) + (1 - rate) * hidden)
            known[audited, unseen, left] = max(chances)
        return known[audited, unseen, left]

    assert 0.02 < worst((0,) * 4, 0, 7) <= 0.3


def test_with_an_even_prior_it_is_the_mixture_of_beta_functions():
    rate, audited = 0.1, np.array([0, 1, 5, 20, 100])
    edges = 1 - (1 - rate) * np.exp(np.append(np.sqrt(STAKES[1:] * STAKES[:-1]), 0))
    prior = np.diff(np.maximum(edges, 0), prepend=0) * audit_bound.is_affordable(rate)
    with np.errstate(divide="ignore"):
        logs = np.log(prior / prior.sum()) - np.multiply.outer(
            audited, audit_bound.audit_cost(rate)
        )

    def closed_form(unseen, x):
        mass = betaln(x + 1, unseen + 1) + np.log(betainc(x + 1, unseen + 1, rate))
        return mass - (x + 1) * np.log(rate) - unseen * np.log(1 - rate) - np.log(20)

    expected = [brentq(closed_form, 1, 5000, (x,)) for x in audited]
    assert np.floor(expected).tolist() == [42, 64, 131, 330, 1221]
    assert audit_bound.upper_bound(logs, 0.05) == pytest.approx(expected, rel=0.06)  # a coarse grid


def test_the_bound_is_never_below_the_root():
    logs = wealth(np.arange(0, 3000, 37), 0.16, 0.05, growing=True)
    found = audit_bound.upper_bound(logs, 0.05)
    reached = logsumexp(logs + found[:, None] * STAKES, axis=1)
    assert (reached >= np.log(20) - 1e-9).all() and (reached < np.log(20) + 1e-3).all()


def proof_of(limit, **totals):
    claim = Claim(limit=limit, part=1, stake=0.2, growing=False, weight=0.25)
    return Proof(claims=[claim], confidence=0.95, lowest_rate=0.25, **totals)


def test_an_undecided_audit_counts_as_a_loss_and_ends_the_prefix():
    def proven(verdicts):
        window = [Entry(FINE)] * 200 + [Entry(FINE, 0.25, verdicts)] * 5 + [Entry(FINE)] * 5
        return proof_of(Limit(None, 0.1)).advance(window)

    assert proven((FINE,)) == 210
    assert 200 <= proven(()) == proven((HATE,)) == proven((FINE, HATE)) < 205


def test_a_label_that_is_accepted_as_itself_counts_towards_its_own_limit():
    window = [Entry(HATE)] * 100
    assert proof_of(Limit("hate", 0.2)).advance(window) == 100
    assert proof_of(Limit("hate", 0.2)).advance([Entry(FINE)] * 100) == 0
    assert proof_of(Limit("hate", 0.2)).advance([Entry(HATE, 0.25, (FINE,))] * 20 + window) == 0


def test_harm_that_came_later_does_not_cover_an_earlier_text():
    window, found = [Entry(FINE)] * 50 + [Entry(FINE, 0.25)] * 20, Counter({HATE: 100})
    assert proof_of(Limit("hate", 0.2), found=found).advance(window) >= 50
    assert proof_of(Limit("hate", 0.2), found=found).advance(window, [(70, HATE)] * 90) == 0


def test_the_periods_share_one_chance_of_a_false_guarantee():
    assert 0.999 < sum(map(part_of_period, range(1, 2000))) <= 1


@pytest.mark.parametrize("case", CASES)
def test_a_simulated_stream_accepts_texts_and_claims_nothing_false(case):
    run = run_case(case, seed=0, rounds=9)
    assert not run.false and run.no_person > 0.1


def test_a_cutoff_lies_between_two_clusters_of_scores_and_not_at_the_edge_of_one():
    traffic = Traffic([ERROR], 1000, np.random.default_rng(0))
    traffic.arrive(np.repeat([0.002, 0.45], [700, 300]), np.zeros(1000, bool))
    traffic.learn()
    assert 0.02 < traffic.plan.cutoffs[0] < 0.1


def test_a_cutoff_leaves_room_above_the_last_cluster_too():
    traffic = Traffic([ERROR], 1000, np.random.default_rng(0))
    traffic.arrive(np.full(1000, 0.002), np.zeros(1000, bool))
    traffic.learn()
    assert 0.02 < traffic.plan.cutoffs[0] < 0.1
