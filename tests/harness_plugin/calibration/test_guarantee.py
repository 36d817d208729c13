import numpy as np
import pytest

from harness_plugin.calibration.guarantee import Outcomes, find_threshold, labels_needed


def outcomes(confidence, wrong):
    return Outcomes(np.array(confidence, float), np.array(wrong, bool), np.ones(len(wrong)))


def drawn(random, count):
    """The confidence is uniform and a threshold t has the true error rate 0.15 · (1 − t)."""
    confidence = random.random(count)
    return outcomes(confidence, random.random(count) < 0.3 * (1 - confidence))


@pytest.mark.parametrize(("errors", "enough"), [(0, 59), (1, 93), (2, 124)])
def test_the_binomial_test_is_exact(errors, enough):
    def found(count):
        test = outcomes([1] * count, np.arange(count) < errors)
        return find_threshold(outcomes([], []), test, 0.05, 0.95)

    assert found(enough - 1) is None
    assert (found(enough).accepted, found(enough).errors) == (enough, errors)


def test_it_is_violated_no_more_often_than_allowed_and_accepts_something():
    random = np.random.default_rng(0)
    found = [find_threshold(drawn(random, 500), drawn(random, 800), 0.08, 0.9) for _ in range(300)]
    accepted = np.array([1 - x.threshold if x else 0 for x in found])
    assert np.mean(0.15 * accepted > 0.08) <= 0.1
    assert accepted.mean() > 0.3  # Knowing the truth would allow 0.53.


def test_testing_stops_at_the_first_failure():
    confidence = np.linspace(1, 0, 3000)
    planning = outcomes(confidence, (confidence < 0.9) & (np.arange(3000) % 10 == 0))
    # Accepting everything would pass, but the sequence never gets there.
    test = outcomes(confidence, (confidence < 0.85) & (confidence > 0.83))
    assert find_threshold(planning, test, 0.05, 0.95).threshold > 0.84


def test_what_always_goes_to_review_is_never_counted_as_accepted():
    sample = outcomes([0.5] * 100 + [-1] * 100, [0] * 100 + [1] * 100)
    found = find_threshold(sample, sample, 0.05, 0.95)
    assert (found.tested, found.accepted, found.errors) == (200, 100, 0)


def test_the_labels_asked_for_are_often_enough():
    random, passed = np.random.default_rng(0), []
    for _ in range(60):
        planning = drawn(random, 600)
        needed = labels_needed(planning, drawn(random, 60), 0.06, 0.95)
        passed.append(find_threshold(planning, drawn(random, needed), 0.06, 0.95) is not None)
    assert np.mean(passed) > 0.3


def test_no_number_of_labels_helps_a_bad_model():
    sample = outcomes(np.linspace(0, 1, 400), np.arange(400) % 2)
    assert find_threshold(sample, sample, 0.05, 0.95) is None
    assert labels_needed(sample, sample, 0.05, 0.95) is None
