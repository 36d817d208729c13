import numpy as np
import pytest

from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.risk_control.fallback import FallbackProcedure
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.calibration.routing import review_reason
from harness_plugin.calibration.rules import Rule, Scores
from tests.synthetic import line

LABELS = ["a", "b", "c"]
ALL = Limits(max_error=0.3, max_miss={"b": 0.4, "c": 0.2})


def texts(seed, count=150):
    """Another classifier's lines, with many ties, and gold drawn from its probabilities."""
    random = np.random.default_rng(seed)
    probs = random.dirichlet([0.8, 0.3, 0.2], count).round(2)
    lines = [
        line(i, label=LABELS[p.argmax()], confidence=p.max()).model_copy(
            update={"probs": p.tolist(), "always_review": ["c"] if seed % 2 else None}
        )
        for i, p in enumerate(probs)
    ]
    forced = [p.label in (p.always_review or ()) for p in lines]
    scores = Scores.of(lines, forced, labels=LABELS, chances_of=LABELS, calibrated=True)
    gold = (probs.cumsum(axis=1) > 0.98 * random.random((count, 1))).argmax(axis=1)
    return lines, scores, np.eye(3, dtype=bool)[gold]


@pytest.mark.parametrize("limits", [ALL, Limits(max_error=0.1), Limits(max_miss={"b": 0.1})])
@pytest.mark.parametrize("seed", range(2))
def test_the_rules_that_are_tested_are_the_rules_that_route(seed, limits):
    lines, scores, _ = texts(seed)
    procedure = FallbackProcedure.lay_out(scores, limits)
    first = scores.first_accepting(procedure.rules)
    for number, rule in enumerate(procedure.rules):
        accepted = [review_reason(p, None, rule) is None for p in lines]
        assert accepted == (first <= number).tolist()
        assert procedure.accepted[number] == pytest.approx(np.mean(accepted))
    assert procedure.accepted[-1] == pytest.approx(1 - scores.forced.mean())
    assert sum(procedure.starts.values()) == pytest.approx(1)


def test_the_totals_are_those_of_each_rule_by_itself():
    _, scores, gold = texts(0)
    procedure = FallbackProcedure.lay_out(scores, ALL)
    examples, losses = Sample(scores, gold).totals(procedure)
    for number, rule in enumerate(procedure.rules):
        accepted, answer = scores.first_accepting([rule]) == 0, scores.answers.argmax(axis=1)
        wrong = accepted & ~gold[range(len(gold)), answer]
        missed = accepted & gold[:, 2] & (answer != 2)
        assert examples[::2, number].tolist() == [accepted.sum(), gold[:, 2].sum()]
        assert losses[::2, number].tolist() == [wrong.sum(), missed.sum()]


@pytest.mark.parametrize(
    ("p_values", "last"),
    [
        ([0.01, 0.01, 0.05, 0.05], 3),  # What the first start does not lose reaches the second.
        ([0.5, 0.0, 0.04, 0.04], 3),  # An unlucky first rule does not end the tests,
        ([0.5, 0.0, 0.05, 0.0], -1),  # but its share of the budget is lost.
        ([0.01, 0.02, 0.04, 0.041], 2),
        ([0.01, 0.01, 0.06, 0.0], 1),
    ],
)
def test_the_budget_is_handed_on_or_lost(p_values, last):
    rest = {"limits": ALL, "accepted": []}
    procedure = FallbackProcedure(rules=[Rule()] * 4, starts={0: 0.2, 2: 0.8}, **rest)
    assert procedure.control_fwer(np.array(p_values) * 0.999, 0.05) == last
