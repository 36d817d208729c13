import json

import datasets
import numpy as np
import pytest

from harness_plugin import SecondlookError, tasks
from harness_plugin.tasks.data import EMOTIONS


@pytest.fixture
def hub(monkeypatch):
    """Stands in for `datasets.load_dataset`; the data sets themselves need a connection."""
    monkeypatch.delenv("SECONDLOOK_DATA", raising=False)
    return lambda load: monkeypatch.setattr(datasets, "load_dataset", load)


def test_the_public_data_is_read_whole(shared_data):
    sizes = [len(tasks.documents(name, "test")) for name in tasks.NAMES]
    assert sizes == [5427, 5427, 3000, 333]
    comments = tasks.documents("civil_comments", "test")
    assert sum(x["gold"] == ["toxic"] for x in comments) == 205
    assert len({x["id"] for x in comments}) == 3000
    assert list(EMOTIONS) == (shared_data / "goemotions/emotions.txt").read_text().split()
    mapping = json.loads((shared_data / "goemotions/ekman_mapping.json").read_text())
    merged = {name: ekman for ekman, names in mapping.items() for name in names}
    assert merged | {"neutral": "neutral"} == EMOTIONS


def test_label_sets_and_prompts_name_the_datas_labels():
    emotions = tasks.label_set("goemotions")
    assert emotions.names == list(EMOTIONS)
    assert " ".join(EMOTIONS) in emotions.question("x").before
    assert set(tasks.label_set("goemotions_ekman").names) == set(EMOTIONS.values())


def test_the_hubs_rows(hub):
    def load(repository, config, split):
        if (repository, config) == ("google-research-datasets/go_emotions", "simplified"):
            return [{"text": "Wow", "labels": [0, 17, 26], "id": split}]
        return [{"text": "Same", "toxicity": float(np.float32(x))} for x in (0.3, 0.7, 0.71)]

    hub(load)
    assert tasks.documents("goemotions_ekman", "validation") == [
        {"id": "validation", "text": "Wow", "gold": ["joy", "surprise"]}
    ]
    first, second = tasks.documents("civil_comments_ambiguous", "test")
    assert (first["gold"], second["gold"], second["share"]) == (["not toxic"], ["toxic"], 0.7)
    assert second["id"] == first["id"] + "-2"


def test_without_the_hub_the_error_says_how_to_get_the_data(hub):
    def load(*args, **options):
        raise ConnectionError("no route")

    hub(load)
    with pytest.raises(SecondlookError, match=r"no route\n.*SECONDLOOK_DATA.*goemotions/test.tsv"):
        tasks.documents("goemotions", "test")


def test_a_file_is_read_as_its_authors_wrote_it_or_its_line_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SECONDLOOK_DATA", str(tmp_path))
    (tmp_path / "goemotions").mkdir()
    path = tmp_path / "goemotions/test.tsv"
    path.write_bytes(b'\xef\xbb\xbf"Say ""hi"""\t2,3\ta\r\n\r\n')
    assert tasks.documents("goemotions", "test") == [
        {"id": "a", "text": 'Say "hi"', "gold": ["anger", "annoyance"]}
    ]
    path.write_text("fine\t1\ta\nwrong\t28\tb\n")
    with pytest.raises(SecondlookError, match="line 2"):
        tasks.documents("goemotions", "test")
    with pytest.raises(SecondlookError, match="no split 'dev'"):
        tasks.documents("goemotions", "dev")
