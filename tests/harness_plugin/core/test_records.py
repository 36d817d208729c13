import json

import pytest

from harness_plugin.core.records import Prediction
from harness_plugin.files.predictions_file import to_line

LINE = {"format": 1, "task": "t", "id": "1", "text": "x", "labels": ["a", "b"], "label": "a"}
LINE |= {"confidence": 0.5, "methods": {}}


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("probs", [0.25, 0.75], {"a": 0.25, "b": 0.75}),
        ("probs", [1, 0], [0.2, 0.3, 0.5]),
        ("probs", [1, 0], [-3.2, 1.5]),
        ("probs", [1, 0], ["0.5", "0.5"]),
        ("fields", {"parent": None, "votes": 3}, ["text", "label"]),
        ("priority", 3, "high"),
        ("priority", -0.5, "3"),
        ("priority", 0, True),
        ("priority", 0, 10**400),
        ("table", {"columns": ["body"], "text_column": "body"}, "comments"),
        ("max_error", 0.05, 5),
        ("max_miss", {"b": 0.1}, 0.1),
        ("harmless", "a", "no such label"),
        ("calibrator", "0123456789ab", "platt"),
        ("promised", True, "yes"),
        ("sample_rate", 0.02, 44_100),
    ],
)
def test_a_new_field_is_read_and_other_contents_are_kept_unread(name, ours, theirs):
    for contents in (ours, theirs):
        prediction = Prediction.model_validate(LINE | {name: contents})
        assert json.loads(to_line(prediction)) == LINE | {name: contents}
        assert (getattr(prediction, name) is None) == (contents is theirs)
