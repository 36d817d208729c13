import json

import pytest

from review_queue.db.models import Task
from review_queue.db.predictions import decode_line

LINE = {
    "labels": ["fine", "spam", "insult", "threat"],
    "label": "spam",
    "harmless": "fine",
    "scores": {"spam": 0.9, "insult": 0.2, "threat": 0.6},
}


@pytest.mark.parametrize(
    ("renamed", "harmless", "scores"),
    [
        ({"fine": "ok", "spam": "ad"}, "ok", {"ad": 0.9, "insult": 0.2, "threat": 0.6}),
        ({"threat": "insult"}, "fine", {"spam": 0.9, "insult": 0.6}),
        ({"insult": "fine"}, "fine", {"spam": 0.9, "threat": 0.6}),
    ],
)
def test_the_harmless_label_and_the_scores_follow_renames(renamed, harmless, scores):
    line = decode_line(json.dumps(LINE).encode(), Task(renamed_labels=renamed, added_labels={}))
    assert (line["harmless"], line["scores"]) == (harmless, scores)
