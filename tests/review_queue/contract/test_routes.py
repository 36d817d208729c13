import itertools
import json

import pytest

from review_queue.contract.routes import Reason, Route, answered_labels
from tests.review_queue.support import accepted, line


@pytest.mark.parametrize(
    ("doubt", "audit", "held_out"),
    list(itertools.product([None, Reason.POSSIBLE_MISS], [False, True], [None, False, True])),
)
def test_a_route_reads_back_from_its_line(doubt, audit, held_out):
    answer = {"label": "rude", "confidence": 0.7, "method": "fused", "scores": {"rude": 0.7}}
    route = Route.decided(**answer, doubt=doubt, audit=audit, sample_rate=0.1, held_out=held_out)
    assert Route.of(json.loads(line(**route.line_fields()))) == route


def test_a_calibrators_line_measures_it_only_where_it_says_so():
    assert Route.of(json.loads(line())).measures
    assert not Route.of(json.loads(line(calibrator="a" * 12))).measures
    assert Route.of(json.loads(line(calibrator="a" * 12, held_out=True))).measures


def test_every_likely_label_is_part_of_the_answer_but_the_harmless_one_stands_alone():
    assert answered_labels("spam", {"spam": 0.9, "rude": 0.5, "hate": 0.4}) == ["rude", "spam"]
    assert answered_labels("calm", {"spam": 0.6}) == ["calm"]
    assert answered_labels("", None) == []


def test_an_accepted_line_with_scores_gets_several_final_labels(queue):
    queue.add_live(accepted("a", label="spam", scores={"spam": 0.9, "rude": 0.6}))
    queue.add_live(accepted("b", label="spam", scores={"stars": 0.9}))
    assert queue.feed() == [("a", ["rude", "spam"], "model"), ("b", ["spam"], "model")]
    assert queue.export(everything=True)["a"]["final"] == ["rude", "spam"]
