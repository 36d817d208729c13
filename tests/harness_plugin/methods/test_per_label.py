"""Labels that do not compete: a score for each, and the confidence of the whole answer."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import f1_score, roc_auc_score

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.fitting import fit_methods
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.label_questions import joined
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import checked_prediction, to_line
from harness_plugin.metrics import formulas, label_figures
from harness_plugin.metrics.all_figures import is_right
from review_queue.db.models import Task
from review_queue.db.predictions import decode_line
from tests.synthetic import line, run

LABELS = ["fine", "insult", "threat"]
ACCEPTING = Settings(review_rate=0, audit_rate=0)


def stated(**scores):
    odds = [0, *logit(list(scores.values()))]
    return line(1, ["fine", *scores], evidence={"loglikelihoods": odds, "rest": 0})


def overlapping(n, seed):
    """Every threat is an insult. The model is too sure of insults, and too ready with threats."""
    random, lines = np.random.default_rng(seed), []
    for i in range(n):
        insult = expit(random.normal(-1, 2))
        threat = insult * expit(random.normal(0, 2))
        draw = random.random()
        gold = [x for x, p in (("insult", insult), ("threat", threat)) if draw < p] or ["fine"]
        odds = [0, 3 * logit(insult), logit(threat) + 2]
        lines.append(line(i, LABELS, evidence={"loglikelihoods": odds, "rest": 0}, gold=gold))
    return lines


def calibrator_of(lines):
    (pool,) = survey((p, 1) for p in lines)
    fitted = Calibrator(fits=[fit_methods(pool, lines, np.ones(len(lines)))[0]])
    return Calibrator.model_validate_json(fitted.model_dump_json())


def ece(scores, outcomes):
    return formulas.ece(np.array(scores), np.array(outcomes), np.ones(len(scores)))


@pytest.mark.parametrize(
    ("insult", "threat", "label", "confidence"),
    [(0.9, 0.8, "insult", 0.72), (0.2, 0.6, "threat", 0.6), (0.2, 0.1, "fine", 0.72)],
)
def test_cases_worked_by_hand(insult, threat, label, confidence):
    (p,) = predict([stated(insult=insult, threat=threat)], ACCEPTING).predictions
    assert p.scores == pytest.approx({"insult": insult, "threat": threat})
    assert (p.label, p.confidence) == (label, pytest.approx(confidence))
    assert (p.harmless, p.multi_label) == ("fine", True)


def test_always_review_follows_a_label_that_is_not_the_likeliest():
    lines = [stated(insult=0.99, threat=x) for x in (0.6, 0.4)]
    marked = [p.model_copy(update={"always_review": ["threat"]}) for p in lines]
    assert [p.reason for p in predict(marked, ACCEPTING).predictions] == ["always review", None]


@pytest.fixture(scope="module")
def answered():
    return predict(overlapping(2000, 4), ACCEPTING, calibrator_of(overlapping(2000, 3))).predictions


def test_each_label_gets_its_own_calibration_and_the_answer_its_own(answered):
    before, after = (label_figures(answered, method) for method in ("softmax", "fused"))
    assert min(x.ece for x in before.values()) > 0.09
    assert max(x.ece for x in after.values()) < 0.06
    for kind in ("fine", "insult"):
        own = [p for p in answered if p.label == kind]
        assert ece([p.confidence for p in own], [is_right(p, p.gold) for p in own]) < 0.06


def test_the_figures_by_label_are_those_of_scikit_learn(answered):
    found = label_figures(answered, "softmax")
    assert list(found) == ["insult", "threat"]
    for label, figures in found.items():
        gold = [label in p.gold for p in answered]
        scores = np.array([p.methods["softmax"].scores[label] for p in answered])
        assert figures.auc == pytest.approx(roc_auc_score(gold, scores))
        assert figures.f1 == pytest.approx(f1_score(gold, scores >= 0.5))
        assert figures.texts == sum(gold)


def test_another_classifiers_scores_are_calibrated_once_however_often_they_are_read():
    def bare(p):
        scores = dict(zip(LABELS[1:], expit(p.evidence.loglikelihoods[1:]).tolist(), strict=True))
        return line(p.id, LABELS, gold=p.gold, scores=scores, label="fine")

    lines = list(map(bare, overlapping(400, 0)))
    calibrator = calibrator_of(lines)
    once = predict(lines, ACCEPTING, calibrator).predictions
    assert {(p.method, p.reason) for p in once} == {("fused", None)}
    assert label_figures(once, "fused")["threat"].ece < 0.06
    twice = predict(once, ACCEPTING, calibrator).predictions
    assert [p.scores for p in twice] == [p.scores for p in once] != [p.scores for p in lines]


def asked(n):
    """Each question has all of a language model's evidence."""
    lines = []
    for first, second in zip(run(n, labels=2), run(n, labels=2, seed=1), strict=True):
        gold = [x for x, p in zip(LABELS[1:], (first, second), strict=True) if "label1" in p.gold]
        evidence = joined([None, first.evidence, second.evidence])
        update = {"labels": LABELS, "gold": gold or ["fine"], "evidence": evidence}
        lines.append(first.model_copy(update=update))
    return lines


def test_the_papers_methods_apply_to_each_question():
    lines = asked(150)
    calibrator = calibrator_of(lines)
    found = predict(lines, ACCEPTING, calibrator).predictions
    pairs = zip(run(150, labels=2, seed=1), lines, strict=True)
    alone = [x.model_copy(update={"id": p.id, "text": p.text}) for x, p in pairs]
    expected = predict(alone, ACCEPTING, calibrator_of(alone)).predictions
    for name in ("semantic", "calidist", "trajectory"):
        own = [x.methods[name] for x in expected]
        scores = [x.confidence if x.label == "label1" else 1 - x.confidence for x in own]
        assert [p.methods[name].scores["threat"] for p in found] == pytest.approx(scores, abs=1e-3)
    p = next(p for p in found if p.label == "threat")
    assert {x.hinted for x in p.explanation.hints} <= {"fine", "threat"}
    assert p.explanation.silent_vote and p.explanation.trajectory
    assert to_line(checked_prediction(json.loads(to_line(p)))) == to_line(p)


def test_labels_may_be_merged_and_added_after_the_questions_were_asked():
    task = Task(renamed_labels={"insult": "fine"}, added_labels={"spam": ""})
    lines = []
    for i, p in enumerate(asked(80)):
        stored = decode_line(to_line(p).encode(), task)
        gold = ["spam"] if i % 3 == 0 else ["threat" if "threat" in p.gold else "fine"]
        lines.append(checked_prediction(stored | {"gold": gold, "text": f"{i} {gold[0]}"}))
        odds = lines[-1].evidence.loglikelihoods
        assert odds[1] - odds[0] == p.evidence.loglikelihoods[2]
    found = predict(lines, ACCEPTING, calibrator_of(lines)).predictions
    assert list(found[0].scores) == ["threat", "spam"]
    assert label_figures(found, "fused")["spam"].auc > 0.95


def test_a_label_without_examples_keeps_its_score():
    lines = [p for p in overlapping(300, 0) if "threat" not in p.gold]
    (p,) = predict([stated(insult=0.1, threat=0.9999)], ACCEPTING, calibrator_of(lines)).predictions
    assert p.label == "threat"


def test_one_failed_question_fails_the_text():
    evidence = joined([None, Evidence(loglikelihoods=[0, 1]), Evidence(failure="timeout")])
    (p,) = predict([line(1, LABELS, evidence=dict(evidence))], ACCEPTING).predictions
    assert (p.reason, p.scores) == ("no answer", None)


def test_one_prompt_gives_several_labels_where_verdicts_have_several():
    def lines(n, seed):
        random, found = np.random.default_rng(seed), []
        for i in range(n):
            chances = expit(random.normal(-1, 2.5, 4))
            if gold := [x for x, p in zip("abcd", chances, strict=True) if random.random() < p]:
                found.append(line(i, "abcd", probs=chances, gold=gold, multi_label=True))
        return found

    found = predict(lines(1500, 1), ACCEPTING, calibrator_of(lines(700, 0))).predictions
    assert max(x.ece for x in label_figures(found, "fused").values()) < 0.08
    assert np.mean([sum(x >= 0.5 for x in p.scores.values()) > 1 for p in found]) > 0.2
    assert ece([p.confidence for p in found], [is_right(p, p.gold) for p in found]) < 0.07
