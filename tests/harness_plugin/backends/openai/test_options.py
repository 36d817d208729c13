from pathlib import Path

import pytest

from harness_plugin import SecondlookError
from harness_plugin.backends.openai.options import ServerOptions

URL = "http://127.0.0.1:1/v1"  # only parsed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"base_url": None}, "no default address"),
        ({"base_url": "localhost:8000"}, "not an http or https address"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "not an http or https address"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "no password or query"),
        ({"base_url": f"{URL}?key=secret"}, "no password or query"),
        ({"api_key": "secret"}, "SECONDLOOK_API_KEY"),
        ({"num_concurent": 2}, "Did you mean 'num_concurrent'"),
        ({"pretrained": "toy"}, "Did you mean 'model'"),
        ({"num_concurrent": 0}, "from 1 to 512"),
        ({"timeout": "nan"}, "seconds"),
        ({"samples": 1}, "from 2 to 1000"),
        ({"extra_body": "{"}, "a JSON object"),
        ({"extra_body": {"stream": True}}, "without the fields"),
    ],
)
def test_bad_arguments_name_the_fix_and_no_secret(arguments, message):
    with pytest.raises(SecondlookError, match=message) as caught:
        ServerOptions.read({"base_url": URL, **arguments})
    assert "secret" not in caught.value.message


def test_values_as_lm_eval_parses_them():
    given = {"model": 7, "logprobs": False, "cache": False, "extra_body": '{"top_p": 1}'}
    options = ServerOptions.read({"base_url": URL, **given})
    assert (options.model, options.logprobs, options.cache) == ("7", "off", "off")
    assert options.extra_body == {"top_p": 1}


def test_a_mangled_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("SECONDLOOK_API_KEY", "dummy\nsecret")
    with pytest.raises(SecondlookError, match="line break") as caught:
        ServerOptions(base_url=URL).key()
    assert "secret" not in caught.value.message


def test_every_argument_is_documented():
    manual = (Path(__file__).parents[4] / "docs" / "served-models.md").read_text("utf-8")
    assert [name for name in ServerOptions.model_fields if f"| `{name}` |" not in manual] == []
