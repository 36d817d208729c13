import numpy as np
import pytest

from harness_plugin.calibration.guarantee import prove
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.calibration.risk_control.forecast import Forecast, within_reach
from harness_plugin.calibration.rules import Scores
from review_queue.contract.limits import Limit

FIVE = Limits(max_error=0.05)


def sample(confidence, wrong, forced=False):
    """Every answer is "fine", and a wrong one is a missed "hate"."""
    confidence, wrong = np.array(confidence, float), np.array(wrong, bool)
    scores = Scores(
        labels=["fine", "hate"],
        answers=np.tile([True, False], (len(wrong), 1)),
        confidence=confidence,
        forced=np.broadcast_to(forced, wrong.shape),
        chances={"hate": 1 - confidence},
        calibrated=False,
    )
    return Sample(scores, np.column_stack([~wrong, wrong]))


def drawn(random, count, slope=0.3):
    """Accepting a share c of these has the error rate c · slope / 2, and misses c² of the hate."""
    confidence = random.random(count)
    return sample(confidence, random.random(count) < slope * (1 - confidence))


@pytest.mark.parametrize(("errors", "enough"), [(0, 59), (1, 93), (2, 124)])
def test_the_binomial_test_is_exact(errors, enough):
    def found(count):
        return prove(sample([1] * count, np.arange(count) < errors), FIVE, ())

    assert found(enough - 1) is None
    assert (found(enough).accepted, found(enough).errors) == (enough, errors)


def test_a_miss_limit_of_a_tenth_takes_29_examples():
    def found(count):
        test = sample([0.99] * 300 + [0.6] * count, [0] * 300 + [1] * count)
        return prove(test, Limits(max_miss={"hate": 0.1}), ())

    assert found(28) is None
    assert (found(29).accepted, found(29).misses) == (300, {"hate": (0, 29)})


@pytest.mark.parametrize(
    ("limits", "most"),
    [
        (Limits(max_error=0.08, confidence=0.9), 0.08 / 0.15),
        (Limits(max_miss={"hate": 0.25}, confidence=0.9), 0.5),
        (Limits(max_error=0.08, max_miss={"hate": 0.25}, confidence=0.9), 0.5),
    ],
)
def test_it_is_broken_no_more_often_than_allowed_and_accepts_something(limits, most):
    random = np.random.default_rng(0)
    found = [prove(drawn(random, 1000), limits, ()) for _ in range(150)]
    shares = [min(1 - x.threshold, x.cutoffs.get("hate", 1)) if x else 0 for x in found]
    assert np.mean(np.array(shares) > most) <= 0.15  # 0.1, and two standard errors of 150 runs.
    assert np.mean(shares) > 0.6 * most


def test_what_always_goes_to_review_is_never_counted_as_accepted():
    found = prove(sample([0.5] * 200, np.arange(200) < 100, np.arange(200) < 100), FIVE, ["x"])
    assert (found.tested, found.accepted, found.errors) == (200, 100, 0)


def test_the_labels_asked_for_are_right_within_a_factor_of_two_or_not_given():
    right, limits = [], Limits(max_error=0.06)
    for seed in range(40):
        whole = drawn(np.random.default_rng(seed), 4000, slope=0.2)

        def first(count, whole=whole):
            return sample(whole.scores.confidence[:count], whole.gold[:count, 1])

        said = Forecast(first(200), limits).labels_needed()
        if said and not prove(first(200), limits, ()):
            took = next(n for n in range(25, 3800, 25) if prove(first(200 + n), limits, ()))
            right.append((took - 25) / 2 <= said <= 2 * took)
    assert len(right) >= 10
    assert np.mean(right) > 0.5


def test_few_labels_do_not_put_a_limit_out_of_reach_that_more_would_prove():
    random = np.random.default_rng(0)
    verdicts = [Forecast(drawn(random, 150, 0.2), FIVE).out_of_reach() for _ in range(50)]
    assert sum(verdicts) <= 1


def test_no_number_of_labels_helps_a_bad_model_and_a_looser_limit_is_named():
    test = sample(np.linspace(0, 1, 2000), np.arange(2000) % 8 == 0)
    assert prove(test, FIVE, ()) is None
    forecast = Forecast(test, FIVE)
    assert (forecast.labels_needed(), forecast.out_of_reach()) == (None, True)
    assert list(within_reach(test, FIVE)) == [(Limit(None, 0.15), 1)]
