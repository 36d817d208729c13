import numpy as np
import pytest

from harness_plugin.methods._fused.choice import Choice
from tests.synthetic import line, training


def test_the_answer_has_the_highest_probability_over_a_power_of_its_share():
    probs = np.array([[0.76, 0.24], [0.74, 0.26]])
    # The roots of the shares are as 3 to 1.
    assert Choice(shares=[0.9, 0.1], power=0.5).columns(probs).tolist() == [0, 1]
    assert Choice(shares=[0.9, 0.1], power=0).columns(probs).tolist() == [0, 0]


@pytest.mark.parametrize(("doubtful_gold", "power"), [("b", 0.5), ("a", 0.25)])
def test_held_out_labels_lower_the_power_where_it_clearly_harms(doubtful_gold, power):
    kinds = [(0.01, "a")] * 320 + [(0.9, "b")] * 20 + [(0.25, doubtful_gold)] * 60
    lines = [line(i, "ab", probs=[1 - p, p], gold=[gold]) for i, (p, gold) in enumerate(kinds)]
    data = training(lines)
    assert Choice.fit(data, np.exp(data.batch.log_probs)).power == power


@pytest.mark.parametrize(("first", "corrected"), [(50, False), (62, False), (64, True)])
def test_shares_that_differ_only_by_chance_change_no_answer(first, corrected):
    # χ² is 5.6 for 62 of 100 and 7.7 for 64, and its 1% point is 6.6.
    data = training([line(i, "ab", probs=[1, 1], gold=["ab"[i >= first]]) for i in range(100)])
    assert (Choice.fit(data, np.exp(data.batch.log_probs)) is not None) == corrected
