"""A label set with a question for each label, as an lm-eval task."""

import pytest
import yaml

from harness_plugin import Classifier, SecondlookError, read_label_set
from tests.harness_plugin.harness.conftest import write_rows

LABELS = ["fine", {"name": "rude", "question": "Is it rude?"}, {"name": "ad", "question": "Spam?"}]
GOLD = [["fine"], ["rude", "ad"], ["ad"], ["rude"]]


@pytest.fixture
def task(tmp_path):
    rows = [{"id": i, "text": f"a day {'good ' * i}it is", "gold": x} for i, x in enumerate(GOLD)]
    write_rows(tmp_path / "own" / "rows.jsonl", rows)
    (tmp_path / "set.yaml").write_text(yaml.safe_dump({"labels": LABELS}))
    data = {"data_files": {"test": str(tmp_path / "own" / "rows.jsonl")}}
    config = {"task": "own", "label_set": "../set.yaml", "dataset_path": "json"}
    (tmp_path / "own" / "own.yaml").write_text(
        yaml.safe_dump(config | {"dataset_kwargs": data, "fewshot_split": "test"})
        + "class: !function harness_plugin.harness.task.LabelSetTask\n"
    )
    return tmp_path / "own"


@pytest.mark.parametrize("chat", [False, True])
def test_it_scores_as_score_does_and_gives_figures_by_label(run, task, tiny, chat, capsys):
    results = run("own", include=[task], apply_chat_template=chat)
    found, label_set = results["predictions"], read_label_set(task.parent / "set.yaml")
    classifier = Classifier(label_set, model=tiny(), apply_chat_template=chat)
    for p, expected in zip(found, classifier.score([p.text for p in found]), strict=True):
        assert p.scores == pytest.approx(expected.scores, abs=1e-4)
        assert p.source == expected.source
        assert p.evidence.questions[1].distracted
    assert results["results"]["own"]["acc,none"] == sum(p.label in p.gold for p in found) / 4
    assert set(results["by_label"]["own"]["semantic"]["ad"]) == {"texts", "auc", "f1", "ece"}
    assert "own: by label, for softmax" in capsys.readouterr().err


def test_examples_are_refused(run, task):
    with pytest.raises(SecondlookError, match="takes no examples"):
        run("own", include=[task], num_fewshot=1)
