import random

import pytest

from harness_plugin.calibration.predicting import predict
from harness_plugin.calibration.routing import routing_method
from harness_plugin.core.settings import Settings
from tests.synthetic import line


def routed(predictions, **settings):
    return predict(predictions, Settings(methods="softmax", **settings)).predictions


def rising(n, **fields):
    return [line(i, "ab", probs=[n + i + 1, n - i], **fields) for i in range(n)]


@pytest.mark.parametrize(("rate", "count"), [(0, 0), (0.001, 1), (0.07, 7), (0.1, 10), (1, 100)])
def test_the_least_confident_share_is_reviewed(rate, count):
    predictions = routed(rising(100), review_rate=rate, audit_rate=0)
    assert [p.route for p in predictions] == ["review"] * count + ["accept"] * (100 - count)


def test_each_task_has_its_own_share():
    sure = [line(i, "ab", probs=[100 + i, 1], task="sure") for i in range(20)]
    sure = routed(rising(20) + sure, audit_rate=0)[20:]
    assert sum(p.route == "review" for p in sure) == 2


def test_ties_break_the_same_in_any_order():
    def reviewed(seed):
        predictions = [line(i, probs=[2, 1, 1]) for i in range(50)]
        random.Random(seed).shuffle(predictions)
        return {p.id for p in routed(predictions, audit_rate=0) if p.route == "review"}

    assert len(reviewed(0)) == 5
    assert reviewed(0) == reviewed(1)


def test_the_audit_sample_is_blind_to_confidence():
    predictions = routed(rising(4000), review_rate=0.5, audit_rate=0.1)
    doubtful, sure = predictions[:2000], predictions[2000:]
    for half in (doubtful, sure):
        assert sum(p.audit for p in half) == pytest.approx(200, abs=45)
    assert {(p.route, p.reason, p.review_probability) for p in doubtful} == {
        ("review", "low confidence", 1)
    }
    assert {(p.audit, p.route, p.reason, p.review_probability) for p in sure} == {
        (True, "review", "audit", 0.1),
        (False, "accept", None, 0.1),
    }


def test_the_audit_sample_depends_only_on_task_and_id():
    def audited(predictions, rate):
        return {p.id for p in routed(predictions, audit_rate=rate) if p.audit}

    others = [line(i, probs=[1, 2, 3], text="other") for i in range(300)]
    assert audited(rising(300), 0.1) == audited(others, 0.1) < audited(others, 0.2)


def test_failures_and_marked_labels_always_go_to_a_person():
    marked, failed, fine = routed(
        [
            line(1, probs=[1, 99, 1], always_review=["b"]),
            line(2, evidence={"failure": "the reply was empty"}),
            line(3, probs=[2, 1, 1], always_review=["b"]),
        ],
        review_rate=0,
        audit_rate=0,
    )
    assert (marked.route, marked.reason, marked.review_probability) == (
        "review",
        "always review",
        1,
    )
    assert (failed.route, failed.reason, failed.label, failed.confidence) == (
        "review", "no answer", "", 0,
    )  # fmt: skip
    assert fine.route == "accept"


def test_a_line_that_the_routing_method_cannot_score_is_reviewed():
    stated = line("x", "ab", evidence={"stated": {"answer": 1, "confidence": 1}})
    *_, stated = predict([*rising(3), stated], Settings(audit_rate=0)).predictions
    assert (stated.label, stated.method, stated.reason) == ("b", "verbalized", "missing evidence")


def test_which_method_routes():
    assert routing_method(["softmax", "semantic", "fused"], "semantic") == "fused"
    assert routing_method(["softmax", "semantic"], "semantic") == "semantic"
    assert routing_method(["softmax", "debiased"], "semantic") == "softmax"
    assert routing_method(["verbalized", "calidist"], None) == "calidist"
    assert routing_method(["temperature", "calidist", "trajectory"], None) == "trajectory"
    assert routing_method(["fsd"], None) == "fsd"
