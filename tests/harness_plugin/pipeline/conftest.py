import csv
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness_plugin.commands.score import score as command
from tests.fake_server import FakeServer

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(own_folder):
    pass


@pytest.fixture
def comments():
    """Write the first sample comments to in.csv, and return the options that go with them."""

    def write(count, columns=3):
        with (EXAMPLES / "comments.csv").open(encoding="utf-8") as file:
            rows = [row[:columns] for row in csv.reader(file)][: count + 1]
        with Path("in.csv").open("w", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return ["in.csv", "--label-set", str(EXAMPLES / "comments.yaml")]

    return write


@pytest.fixture
def score():
    def run(*arguments, out="out.jsonl", status=0):
        result = CliRunner().invoke(command, [*arguments, "--out", out], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def server():
    """A served toy model. `options` point `score` at it."""
    with FakeServer() as fake:
        arguments = f"base_url={fake.url},cache=off,methods=softmax,max_retries=0,num_concurrent=1"
        fake.options = [
            "--labels",
            "yes,no",
            "--model",
            "calibrated_api",
            "--model-args",
            arguments,
        ]
        yield fake
