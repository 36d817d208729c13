from contextlib import ExitStack

import pytest

from harness_plugin.backends.openai import server
from harness_plugin.backends.openai.served_model import ServedModel
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import Settings
from tests.fake_server import FakeServer


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SECONDLOOK_API_KEY", raising=False)
    monkeypatch.setattr(server, "FIRST_WAIT", 0.001)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *model, **quirks: stack.enter_context(FakeServer(*model, **quirks))


@pytest.fixture
def load():
    def load(fake, **arguments):
        settings, rest = Settings.take({"base_url": fake.url, **arguments})
        return ServedModel.load(settings, **rest)

    return load


@pytest.fixture
def ask():
    def ask(model, *texts, labels=("yes", "no")):
        label_set = LabelSet(name="toy", labels=labels)
        answers = list(model.answer([label_set.question(text) for text in texts]))
        assert sorted(index for index, _ in answers) == list(range(len(texts)))
        return [evidence for _, evidence in sorted(answers, key=lambda pair: pair[0])]

    return ask
