"""Sources and ids are those of release 0.1, so that its calibrators and queued items still match.

Every expected value was printed by that release. Never change one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from harness_plugin import Classifier, read_predictions
from tests.tiny import tokenizer

TEXTS = ["a good day", "rude", "a good day"]
IDS = ["bfb6f941b116d8c4", "6f49d51be3167427", "bfb6f941b116d8c4-2"]
HINTS = {"distractors": 3, "distractor_style": "assertion", "distractor_templates": "c15438cb5f44"}


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """Its weights follow a formula, so that they depend on no library's random numbers."""
    loaded, folder = AutoModelForCausalLM.from_pretrained(tiny()), tmp_path_factory.mktemp("fixed")
    for parameter in loaded.parameters():
        parameter.data = (torch.arange(parameter.numel()) % 13 / 16).view(parameter.shape)
    loaded.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("chat", "prompt"), [(False, "6f26dc69a3ef06aa"), (True, "ec57ce4d92a4a2c2")]
)
def test_a_local_model(model, chat, prompt):
    found = Classifier(["yes", "no"], model=model, apply_chat_template=chat).score(TEXTS)
    assert [x.id for x in found] == IDS
    assert found[0].source.model_dump() == {
        "model": model,
        "prompt": prompt,
        "settings": {"weights": "04cd1b46fb24", "top_k": 50, "tau": "auto", **HINTS},
    }


@pytest.mark.parametrize(
    ("methods", "settings"),
    [
        (
            "softmax",
            {
                "confidence": "logprobs",
                "top_logprobs": 20,
                "spelling": "loose",
                "min_label_mass": 0.01,
                "follow_ups": 4,
            },
        ),
        ("verbalized", {"confidence": "stated"}),
    ],
)
def test_a_served_model_which_applies_its_own_template(server, methods, settings):
    arguments = {"base_url": server.url, "cache": "off", "methods": methods}
    served = Classifier(
        ["yes", "no"], model="calibrated_api", apply_chat_template=True, **arguments
    )
    assert served.score(TEXTS)[0].source.model_dump() == {
        "model": "toy",
        "prompt": "6f26dc69a3ef06aa",
        "settings": {
            "choices": "auto",
            "system_and_extra_body": "2802fd22b04e7965",
            **settings,
            **HINTS,
        },
    }


def test_a_run_that_the_release_left_unfinished_starts_afresh(score, server):
    Path("out.jsonl.partial").mkdir()
    with closing(sqlite3.connect("out.jsonl.partial/answers.db")) as db, db:
        db.execute(
            "CREATE TABLE answers (identity TEXT, digest TEXT, failed INTEGER, evidence TEXT, "
            "PRIMARY KEY (identity, digest))"
        )
        db.execute("INSERT INTO answers VALUES ('0123456789abcdef', ?, 0, '{}')", IDS[:1])
    Path("in.txt").write_text("\n".join(TEXTS))
    assert "release of secondlook, so it is not resumed" in score("in.txt", *server.options)
    assert [(x.id, x.label) for x in read_predictions("out.jsonl")] == [(x, "yes") for x in IDS]
    assert not Path("out.jsonl.partial").exists()
