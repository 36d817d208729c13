import json
import stat

import pytest

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.atomic import replacing
from harness_plugin.files.predictions_file import read_predictions, to_line, write_predictions
from tests.synthetic import line, run

MINIMAL = {
    "format": 1, "task": "t", "id": "007", "text": "naïve", "labels": ["a", "b"], "label": "a",
    "confidence": 0.5,
}  # fmt: skip
VOTE = {"tokens": ["a"], "probs": [1], "cosines": [[1, 0]]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "predictions.jsonl"


def test_what_is_written_reads_back_the_same(path):
    predictions = run(5)
    assert write_predictions(path, iter(predictions)) == 5
    assert [to_line(p) for p in read_predictions(path)] == [to_line(p) for p in predictions]


@pytest.mark.parametrize("text", ["a\ud800b", "\x00", "\\u0000", "x\u2028y\x85\r\n", "😀 שלום", ""])
def test_any_text_survives_on_one_line(path, text):
    write_predictions(path, [line(text=text)])
    assert len(path.read_text(encoding="utf-8").splitlines()) == 1
    assert [p.text for p in read_predictions(path)] == [text]


def test_required_fields_are_enough_and_unknown_ones_are_kept(path):
    fields = MINIMAL | {"gold": ["b"], "votes": [{"user": "ann"}]}
    path.write_text(json.dumps(fields))
    (prediction,) = read_predictions(path)
    assert json.loads(to_line(prediction)).items() >= fields.items()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n", "\r"])
def test_encodings_and_line_endings(path, encoding, ending):
    path.write_bytes(((json.dumps(MINIMAL, ensure_ascii=False) + ending) * 2).encode(encoding))
    assert [(p.id, p.text) for p in read_predictions(path)] == [("007", "naïve")] * 2


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"format": 1, "task', "not JSON, or was cut short"),
        (b"[1]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"text": "\xe9"}', "not UTF-8"),
        (b'{"task": "t"}', 'lacks "format"'),
        (b'{"format": 1}', "'task' is missing"),
        ({"format": 2, "labels": 3}, "format is 2.*Upgrade"),
        ({"confidence": 1.5}, "'confidence' is not valid"),
        ({"confidence": float("nan")}, "'confidence' is not valid"),
        ({"gold": "a"}, "'gold' is not valid"),
        ({"gold": ["B"]}, "gold 'B' is not among"),
        ({"label": "c"}, "label 'c' is not among"),
        ({"labels": []}, "'labels' is empty"),
        ({"methods": {"m": {"label": "a", "confidence": 1, "probs": [1]}}}, "1 probs for 2"),
        ({"evidence": {"loglikelihoods": [1, 2, 3]}}, r"shape \(3,\), not \(2,\)"),
        ({"evidence": {"loglikelihoods": "2:AAA"}}, "evidence.loglikelihoods"),
        ({"evidence": {"features": [1, 2]}}, "evidence.features has the shape"),
        ({"evidence": {"samples": [0, -1, 2]}}, "names label 2"),
        ({"evidence": {"loglikelihoods": [10**400, 1]}}, "loglikelihoods.*too large"),
        ({"evidence": {"votes": VOTE | {"tau": float("nan")}}}, "tau.*NaN"),
        ({"task": "t\ud800"}, "'task' has half a character"),
        ({"labels": ["a", "\udfff"]}, "'labels' has half a character"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(path, bad, cause):
    bad = json.dumps(MINIMAL | bad).encode() if isinstance(bad, dict) else bad
    path.write_bytes(json.dumps(MINIMAL).encode() + b"\n\n" + bad)
    with pytest.raises(SecondlookError, match=f"predictions.jsonl, line 3: .*{cause}"):
        list(read_predictions(path))


def test_a_missing_file_and_a_folder_are_refused(path, tmp_path):
    with pytest.raises(SecondlookError, match=r"Cannot read .*No such file"):
        list(read_predictions(path))
    with pytest.raises(SecondlookError, match="Cannot write"):
        write_predictions(tmp_path, [])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    def interrupted():
        yield line()
        raise KeyboardInterrupt

    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_predictions(path, interrupted())
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_a_killed_runs_partial_file_goes_and_a_running_ones_stays(path):
    (killed := path.with_name(".secondlook-killed.writing") / "content").mkdir(parents=True)
    (killed / path.name).write_text("users' texts")
    with replacing(path.with_name("other")) as running:
        print("half", file=running, flush=True)
        write_predictions(path, [line()])
    assert {file.name for file in path.parent.iterdir()} == {path.name, "other"}


def test_a_private_file_stays_private(path):
    path.touch(0o600)
    write_predictions(path, [line()])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
