import random
import tracemalloc

import numpy as np
import pytest

from harness_plugin.calibration.cross_fitting import fold_of, probe_coefficients
from harness_plugin.calibration.predicting import predict, predict_stream, unrouted_predictions
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.core.records import ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, to_line, write_predictions
from harness_plugin.metrics import figures
from tests.synthetic import SOURCE, line, run

FITTED = ("temperature", "calidist", "trajectory", "fused")


def calibrate_file(path, out, settings):
    predicted = predict_stream(lambda: read_predictions(path), settings, None)
    write_predictions(out, predicted.predictions)
    return predicted.left_out


def calibrated(predictions, **settings):
    return predict(predictions, Settings(**settings)).predictions


def with_left_out(documents, **settings):
    predicted = predict(documents, Settings(**settings))
    return predicted.predictions, predicted.left_out["toy"]


def scored_documents(predictions):
    names = ScoredDocument.model_fields
    return [ScoredDocument(**{name: getattr(p, name) for name in names}) for p in predictions]


def lines(predictions):
    return sorted(map(to_line, predictions))


@pytest.fixture(scope="module")
def crossed():
    return calibrated(run(150))


def test_every_local_method_answers_and_fused_routes(crossed):
    for prediction in crossed:
        assert tuple(prediction.methods) == LOCAL_METHODS
        fused = prediction.methods["fused"]
        assert (prediction.method, prediction.label) == ("fused", fused.label)
        assert prediction.confidence == fused.confidence
        for name in ("temperature", "calidist", "trajectory"):
            assert prediction.methods[name].label == prediction.methods["softmax"].label


def test_scored_documents_give_the_same_lines_as_stored_predictions(crossed):
    assert lines(calibrated(scored_documents(run(150)))) == lines(crossed)


def test_the_inputs_stay_as_they_are():
    given = [*calibrated(run(5)), line("other", run(1)[0].labels, label="label1", confidence=0.7)]
    before = lines(given)
    *ours, other = calibrated(given, methods="semantic", review_rate=1)
    assert lines(given) == before
    assert {(p.method, p.route) for p in ours} == {("semantic", "review")}
    assert (other.label, other.confidence, other.route) == ("label1", 0.7, "review")


def test_unrouted_predictions_have_the_models_own_answer():
    given = [line(1, probs=[1, 3, 1]), line(2, "xy", evidence={"failure": "refused"})]
    answered, failed = unrouted_predictions(scored_documents(given))
    assert (answered.method, answered.label, answered.route) == ("softmax", "b", None)
    assert answered.confidence == pytest.approx(0.6)
    assert (failed.label, failed.confidence, failed.evidence.failure) == ("", 0, "refused")


def test_the_order_of_documents_changes_nothing(crossed):
    shuffled = run(150)
    random.Random(0).shuffle(shuffled)
    assert lines(calibrated(shuffled)) == lines(crossed)


def test_a_file_gives_what_a_list_gives(crossed, tmp_path):
    path = tmp_path / "run.jsonl"
    write_predictions(path, run(150))
    assert calibrate_file(path, path, Settings()) == {"toy": {}}
    assert [to_line(p) for p in read_predictions(path)] == [to_line(p) for p in crossed]


def test_no_document_is_scored_by_a_fit_that_saw_its_label(crossed):
    changed = run(150)
    for prediction in changed:
        if fold_of(prediction) == 0:
            prediction.gold = ["label3"]
    for old, new in zip(crossed, calibrated(changed), strict=True):
        assert (old.methods == new.methods) == (fold_of(old) == 0)


def test_random_gold_teaches_nothing():
    # Wide evidence, few documents and repeated texts: any leak would be memorised.
    predictions, labels = run(400, width=200, layers=8), random.Random(0)
    for prediction in predictions:
        prediction.gold = [labels.choice(prediction.labels)]
    copies = [p.model_copy(update={"id": f"copy {p.id}"}) for p in predictions]
    predictions = calibrated(predictions + copies)[:400]
    values = figures(predictions).values
    for name in FITTED:
        assert abs(values[f"auroc,{name}"] - 0.5) < 3 * values[f"auroc_stderr,{name}"]
    assert values["acc,fused"] < 0.25 + 3 * values["acc_stderr,fused"]


@pytest.mark.parametrize(
    ("count", "fields", "reason"),
    [
        (60, {"gold": None}, "needs gold labels or a calibrator"),
        (30, {}, "needs 50 different labelled texts, not 30"),
        (60, {"text": "same"}, "needs 50 different labelled texts, not 1"),
        (60, {"skill": 30}, "60 right and 0 wrong"),
    ],
)
def test_fitted_methods_are_left_out_with_the_reason(count, fields, reason):
    predictions = run(count, route_by="semantic", **fields)
    predictions, left_out = with_left_out(predictions)
    assert tuple(left_out) == FITTED
    assert all(reason in why for why in left_out.values())
    assert {p.method for p in predictions} == {"semantic"}


def test_missing_evidence_is_explained_in_the_engines_words():
    prediction = line(probs=[1, 2, 3], evidence={"missing": {"semantic": "long choices"}})
    (prediction,), left_out = with_left_out([prediction], methods="semantic+trajectory")
    assert left_out == {
        "semantic": "long choices",
        "trajectory": "the evidence has no trajectory features",
    }
    assert (prediction.method, prediction.label) == ("softmax", "c")


def test_unlabelled_lines_of_a_partly_labelled_run_get_fitted_methods():
    unlabelled = run(20, seed=1, gold=None)
    unlabelled = calibrated(run(80) + unlabelled, methods="fused")[80:]
    assert {tuple(p.methods) for p in unlabelled} == {("fused",)}


def test_small_subtasks_of_a_group_are_fitted_together():
    subjects = [p for i in range(4) for p in run(25, seed=i, task=f"s{i}", group="g")]
    other_labels = run(25, labels=2, task="yes_no", group="g")
    predicted = predict(subjects + other_labels + run(25, task="alone"), Settings())
    subjects, left_out = predicted.predictions[:100], predicted.left_out
    assert [task for task, why in sorted(left_out.items()) if "fused" in why] == ["alone", "yes_no"]
    assert all("fused" in p.methods for p in subjects)


@pytest.mark.parametrize("own_labels", [False, True])
def test_ragged_rows_work_in_every_method_and_metric(own_labels):
    predictions = [p for width in (2, 3, 5) for p in run(40, labels=width, seed=width)]
    for p in predictions if own_labels else ():
        p.labels, p.gold = [p.id + x for x in p.labels], [p.id + x for x in p.gold]
    predictions, left_out = with_left_out(predictions)
    assert list(left_out) == (["debiased"] if own_labels else [])
    for p in predictions:
        for answer in p.methods.values():
            assert answer.label in p.labels
            if answer.probs:
                assert (len(answer.probs), sum(answer.probs)) == (
                    len(p.labels), pytest.approx(1, abs=1e-5),
                )  # fmt: skip
    values = figures(predictions, extra=True).values
    assert values["acc,fused"] > 0.6
    assert np.isfinite(list(values.values())).all()


def test_labels_in_another_order_are_matched_by_name():
    forward = [line(i, "ab", probs=[0.9, 0.1]) for i in range(15)]
    backward = [line(i + 15, "ba", probs=[0.1, 0.9]) for i in range(15)]
    backward = calibrated(forward + backward)[15:]
    assert backward[0].methods["softmax"].probs == pytest.approx([0.1, 0.9])
    assert backward[0].methods["debiased"].probs == pytest.approx([0.5, 0.5])


def test_a_served_model_without_log_probabilities():
    predictions = run(80)
    for p in predictions:
        stated = {"answer": int(p.evidence.loglikelihoods.argmax()), "confidence": 0.9}
        p.evidence = line(evidence={"stated": stated, "distracted": p.evidence.distracted}).evidence
    predictions, left_out = with_left_out(predictions)
    assert {(p.method, *p.methods) for p in predictions} == {("calidist", "calidist", "verbalized")}
    assert left_out["fused"] == "the model gave no log-probabilities"


def test_one_failed_hint_costs_only_its_own_document():
    predictions = run(80)
    predictions[0].evidence.distracted = None
    predictions = calibrated(predictions)
    assert predictions[0].reason == "missing evidence"
    assert all(p.method == "fused" for p in predictions[1:])


@pytest.mark.parametrize("long_choices", [5, 50])
def test_semantic_where_only_some_questions_have_long_choices(long_choices):
    predictions = run(80)
    for p in predictions[:long_choices]:
        p.evidence.votes, p.evidence.missing = None, {"semantic": "long choices"}
    predictions, left_out = with_left_out(predictions)
    assert left_out == ({"semantic": "long choices"} if long_choices > 40 else {})
    assert figures(predictions).values.get("fallback_rate,semantic") == (
        None if left_out else 5 / 80
    )
    assert {p.method for p in predictions} == {"fused"}


def test_extreme_and_constant_evidence_gives_finite_confidences():
    predictions = run(80)
    for i, p in enumerate(predictions):
        scores = np.where(np.arange(4) == i % 4, 0, -np.inf)
        extreme = {"loglikelihoods": scores, "hidden": [1e9] * 3, "features": np.ones((2, 11))}
        p.evidence = line(evidence=extreme).evidence
    for p in calibrated(predictions):
        assert 0 < p.confidence < 0.7


def test_two_models_predictions_are_not_mixed():
    other = run(1, seed=1, source=SOURCE.model_copy(update={"model": "big"}))
    with pytest.raises(SecondlookError, match="the model 'toy', not 'big'"):
        predict(run(1) + other, Settings())


def test_memory_is_flat_without_gold(tmp_path):
    def peak(count):
        write_predictions(tmp_path / "raw", (line(i, probs=[1, 2, i + 1]) for i in range(count)))
        tracemalloc.start()
        calibrate_file(tmp_path / "raw", tmp_path / "out", Settings(methods="softmax"))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1100) < 1.15 * peak(550)


def test_the_reports_probe_coefficients():
    assert probe_coefficients(run(200))[2].argmax() == 3
    assert probe_coefficients(run(10)) is None
    assert probe_coefficients(run(60, gold=None)) is None
