"""All that a release offered is still offered. Never write a release's pinned files again."""

import json
from pathlib import Path

import pytest

from tests.release.surface import PARTS

PINNED = sorted((Path(__file__).parent / "release").glob("surface-*.json"))
RETIRED = {
    "names > harness_plugin.Label > .spoken is gone": "`Label.spoken`",
    "commands > user token is gone": "`secondlook user token`",
    "commands > serve > --api-threads > default was 16 and is 64": "`--api-threads`",
}
"""Each deliberate break, and the words by which the changelog names its upgrade step."""


def breaks(then, now, path):
    """What a program written against `then` would trip over. Optional additions are fine."""
    if not isinstance(then, dict):
        if then != now and not (path.endswith("required") and then):
            yield f"{path} was {then!r} and is {now!r}"
        return
    for key, value in then.items():
        if key in now:
            yield from breaks(value, now[key], f"{path} > {key}")
        else:
            yield f"{path} > {key} is gone"
    for key, value in now.items():
        if key not in then and isinstance(value, dict) and value.get("required") is True:
            yield f"{path} > {key} is new and required"


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("pinned", PINNED, ids=lambda path: path.stem)
def test_it_is_still_offered(pinned, part):
    found = breaks(json.loads(pinned.read_text())[part], PARTS[part](), part)
    assert [each for each in found if each not in RETIRED] == []


def test_each_deliberate_break_has_an_upgrade_step():
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text()
    assert [words for words in RETIRED.values() if words not in changelog] == []


def test_a_break_is_noticed_and_an_addition_is_not():
    then = {"--out": {"required": True}, "--rate": {"required": False, "default": 0.1}}
    added = then | {"--out": {"required": False}, "--new": {"required": False}}
    assert list(breaks(then, added, "fit")) == []
    broken = {"--rate": {"required": False, "default": 0.2}, "--new": {"required": True}}
    assert list(breaks(then, broken, "fit")) == [
        "fit > --out is gone",
        "fit > --rate > default was 0.1 and is 0.2",
        "fit > --new is new and required",
    ]
