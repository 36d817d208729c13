"""The tutorial's own scripts and commands, on made-up comments and with a toy model."""

import random
import re
import runpy
import shlex
from pathlib import Path

import datasets
import pandas
import pytest
from click.testing import CliRunner

from cli import main
from harness_plugin.backends import BACKENDS
from tests.moderated import seeded_coins  # noqa: F401
from tests.toy_model import ENTRY

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
MOST_ROUNDS = 15


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGE.replace("\\\n", ""), flags=re.M | re.S)


def made_up_comments(name, split):
    """The toy model counts "!", and raters disagree with that on one comment in a hundred."""
    rng = random.Random(0)
    rude = [rng.random() < 0.3 for _ in range(1500)]
    return datasets.Dataset.from_dict(
        {
            "text": [f"This is comment {n}{'!!!' * x}" for n, x in enumerate(rude)],
            "toxicity": [0.8 if x != (rng.random() < 0.01) else 0.1 for x in rude],
        }
    )


def run(block):
    """Returns what its last `secondlook` command said."""
    said = ""
    for program, *arguments in map(shlex.split, re.findall(r"^\$ (.*)", block, flags=re.M)):
        if program == "python":
            runpy.run_path(*arguments)
        else:
            assert program == "secondlook"
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            said = result.output
    return said


@pytest.mark.usefixtures("own_folder")
def test_the_tutorial_ends_with_limits_that_are_proven_and_true(monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", made_up_comments)
    monkeypatch.setitem(BACKENDS, re.search(r"--model (\S+)", PAGE)[1], ENTRY["toy"])
    for script in blocks("python"):
        Path(script.split()[1]).write_text(script)  # Its first line is a comment with its name.
    download, score, ask, one_round, check = blocks("console")

    run(download)
    run(score)
    said = run(ask)
    assert "Nothing is proven" in said
    for _ in range(MOST_ROUNDS):
        if "front of the queue" not in (said := run(one_round)):
            break
    assert "Guaranteed" in said
    assert "front of the queue" not in said
    run(check)

    final = pandas.read_csv("final.csv")
    toxic, accepted = final.toxicity >= 0.5, final.decided_by == "model"
    wrong = accepted & (toxic != (final.final == "toxic"))
    assert accepted.mean() > 0.25
    assert wrong.sum() <= 0.05 * accepted.sum()
    assert (wrong & toxic).sum() <= 0.2 * toxic.sum()
