"""Every later release must open what an earlier one wrote. Never write these files again.

Their texts were written for this project, and their evidence is made up.
"""

import json
from pathlib import Path

import pytest

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, to_line

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(path.parent for path in FIXTURES.glob("release-*/calibrator.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@each_release
def test_its_predictions_lose_nothing(release):
    path = release / "predictions.jsonl"
    stored = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    assert [json.loads(to_line(p)) for p in read_predictions(path)] == stored


@each_release
def test_its_lines_are_written_again_byte_for_byte(release):
    path = release / "predictions.jsonl"
    assert "".join(to_line(p) + "\n" for p in read_predictions(path)).encode() == path.read_bytes()


@each_release
def test_its_calibrator_gives_the_same_answers_and_routes(release):
    then = list(read_predictions(release / "predictions.jsonl"))
    calibrator = Calibrator.load(release / "calibrator.json")
    now = predict(then, Settings(audit_rate=0.3), calibrator).predictions
    assert {p.route for p in then} == {"accept", "review"}
    for old, new in zip(then, now, strict=True):
        assert (new.label, new.route, new.audit) == (old.label, old.route, old.audit)
        for name, answer in old.methods.items():
            assert new.methods[name].label == answer.label
            assert new.methods[name].confidence == pytest.approx(answer.confidence, abs=1e-5)
