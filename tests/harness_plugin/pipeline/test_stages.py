import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cli import main
from harness_plugin import Classifier, LabelSet, SecondlookError, read_predictions
from harness_plugin.backends import BACKENDS, load_backend
from harness_plugin.backends.protocol import Backend, Task
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.records import Evidence, Source
from harness_plugin.core.settings import Settings
from harness_plugin.files.documents import Document
from harness_plugin.pipeline.caching import Cache
from harness_plugin.pipeline.stages import Pipeline


class Shouting(Backend):
    """A whole back end. It has labels of its own and no prompt: each "!" doubles the odds."""

    @classmethod
    def load(cls, settings, **arguments):
        return cls()

    def source_for(self, task):
        if sorted(task.label_set.names) != ["calm", "loud"]:
            raise SecondlookError("Its labels are calm and loud.")
        return Source(model="shouting", prompt="")

    def classify(self, texts, task):
        for index, text in enumerate(texts):
            odds = {"calm": 3, "loud": 2 ** text.count("!")}
            probs = np.array([odds[name] for name in task.label_set.names]) / sum(odds.values())
            yield index, Evidence(loglikelihoods=np.log(probs))


def fit(path):
    result = CliRunner().invoke(main, ["fit", path, "--out", "fit.json"])
    assert result.exit_code == 0, result.output
    return Calibrator.load("fit.json")


def test_a_new_back_end_is_one_class_and_one_line(score, monkeypatch):
    monkeypatch.setitem(BACKENDS, "shouting", f"{__name__}:Shouting")
    texts = ["well", "no!!", "stop!!!!"]
    Path("in.txt").write_text("\n".join(texts))
    assert "Queued 1 of 3" in score(
        "in.txt", "--labels", "loud,calm", "--model", "shouting", "--no-require-guarantee"
    )
    from_python = Classifier(["loud", "calm"], model="shouting").score(texts)
    for found in (list(read_predictions("out.jsonl")), from_python):
        assert [x.label for x in found] == ["calm", "loud", "loud"]
        assert [x.confidence for x in found] == pytest.approx([3 / 4, 4 / 7, 16 / 19], abs=1e-4)
        assert [x.route for x in found] == ["accept", "review", "accept"]
    with pytest.raises(SecondlookError, match="calm and loud"):
        Classifier(["yes", "no"], model="shouting")


def test_a_loaded_model_gathers_what_its_current_calibrator_needs(score, tiny):
    rows = "".join(f"a day {n},{'yes' if n % 3 else 'no'}\n" for n in range(70))
    Path("in.csv").write_text(f"text,label\n{rows}")
    score("in.csv", "--labels", "yes,no", "--model", tiny(), "--no-queue")
    settings, task = (
        Settings(methods=("softmax",)),
        Task(LabelSet(name="yes-no", labels=("yes", "no"))),
    )
    pipeline = Pipeline(load_backend(tiny(), settings, {}), settings, None)

    def evidence():
        return pipeline.predict([Document("1", "a good film")], task)[0].evidence

    assert evidence().distracted is None
    pipeline.use(fit("out.jsonl"))
    assert len(evidence().distracted) == 3
    assert evidence().features is not None
    pipeline.use(None)
    assert evidence().features is None


@pytest.mark.parametrize(("methods", "requests"), [("softmax+temperature", 1), ("fused", 4)])
def test_a_server_is_asked_for_what_the_calibrator_needs_and_no_more(
    score, server, methods, requests
):
    rows = "".join(f"day {n},{'yes' if n % 3 else 'no'}\n" for n in range(70))
    Path("in.csv").write_text(f"text,label\n{rows}")
    options = [x.replace("methods=softmax", f"methods={methods}") for x in server.options]
    score("in.csv", *options, "--no-queue")
    fit("out.jsonl")
    before = len(server.asked)
    Path("in.txt").write_text("new")
    score("in.txt", *server.options, "--no-queue", "--calibrator", "fit.json")
    assert len(server.asked) - before == requests


def test_a_cache_sees_only_its_own_entries():
    store = {"secondlook-1-" + "0" * 64: "a pickle from release 0.1"}
    ours, other = Cache(store, "one"), Cache(store, "two")
    ours["text"] = 1
    assert ours["text"] == 1
    assert "text" not in other and "Text" not in ours
    assert sum(key.startswith("secondlook-1-") for key in store) == 1


def test_the_pipeline_imports_no_model_library():
    code = "import sys, harness_plugin.pipeline.batch_job; from harness_plugin import Classifier;"
    code += "print({'torch', 'transformers', 'lm_eval'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
