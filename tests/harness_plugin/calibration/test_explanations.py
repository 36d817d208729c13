import pytest

from harness_plugin.calibration.predicting import predict
from harness_plugin.core.settings import Settings
from tests.synthetic import line, run


def test_silent_votes_come_before_the_labels_own_and_flips_are_named():
    votes = {
        "tokens": ["joy", "happy", "the"],
        "probs": [0.6, 0.2, 0.2],
        "cosines": [[1, 0], [0.75, 0], [0, 0]],
        "tau": 0.25,
    }
    hints = [{"style": "probe", "hinted": 1, "answer": a, "confidence": 0.6} for a in (1, 0)]
    evidence = {"votes": votes, "distracted": hints}
    prediction = line(labels=["joy", "anger"], probs=[0.6, 0.1], evidence=evidence)
    (prediction,) = predict([prediction], Settings()).predictions
    assert [(x.token, x.label, x.share) for x in prediction.explanation.silent_vote] == [
        ("happy", "joy", pytest.approx(0.1 / 0.55, abs=1e-3)),
        ("joy", "joy", pytest.approx(0.45 / 0.55, abs=1e-3)),
    ]
    assert [(x.hinted, x.answer, x.flipped) for x in prediction.explanation.hints] == [
        ("anger", "anger", True),
        ("anger", "joy", False),
    ]


def test_alarms_name_the_layer_and_feature_that_betray_errors():
    predictions = predict(run(300), Settings(methods="trajectory")).predictions
    for prediction in sorted(predictions, key=lambda p: p.evidence.features[2, 3])[-10:]:
        alarm = prediction.explanation.alarms[0]
        assert (alarm.layer, alarm.feature) == (3, "curvature")
        assert len(prediction.explanation.trajectory) == 3


def test_nothing_to_explain_gives_no_explanation():
    prediction = line(probs=[1, 2, 3])
    (prediction,) = predict([prediction], Settings()).predictions
    assert prediction.explanation is None
