import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from review_queue.exports import output, records
from tests.review_queue.support import accepted, audited, command, line

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "'=already", "'plain", 'a,"b"\r\nc']


def exported(queue, *options):
    assert queue.run("export", "--out", "out.jsonl", *options).exit_code == 0
    return [json.loads(each) for each in Path("out.jsonl").read_text().splitlines()]


def test_gold_is_the_verdict_and_never_the_data_sets(queue):
    known = {"gold": ["spam"], "gold_share": 0.7, "evidence": {"x": "1:AA=="}, "source": {"a": 1}}
    queue.add(audited("a", **known), line("waits", **known), accepted("yes", **known))
    queue.decide("mia", "a", "rude", note="Sharp", seconds=3)

    (record,) = exported(queue)
    assert (record["gold"], record["label"], "gold_share" in record) == (["rude"], "calm", False)
    assert (record["evidence"], record["source"]) == (known["evidence"], known["source"])
    assert (record["audit"], record["review_probability"]) == (True, 0.02)
    (vote,) = record["votes"]
    assert (vote["user"], vote["labels"], vote["note"]) == ("mia", ["rude"], "Sharp")

    assert [
        (x["id"], x["final"], x["decided_by"], "gold" in x) for x in exported(queue, "--all")
    ] == [
        ("a", ["rude"], "person", True),
        ("waits", None, None, False),
        ("yes", ["calm"], "model", False),
    ]


def test_the_sampling_probability_is_that_of_the_run_that_chose_the_item(queue):
    queue.add(line("doubted", review_probability=1), audited("drawn"))
    queue.decide("mia", "doubted", "rude")
    queue.decide("mia", "drawn", "rude")
    queue.add(accepted("doubted"), accepted("drawn", audit=False))
    found = [(x["audit"], x["review_probability"], x["route"]) for x in exported(queue)]
    assert found == [(False, 1, "review"), (True, 0.02, "review")]


def test_a_verdict_is_exported_with_a_prediction_that_has_its_label(queue):
    queue.add(line("a", source={"model": "small"}))
    queue.decide("mia", "a", "rude")
    queue.add(line("a", source={"model": "large"}))
    queue.add(line("a", labels=["calm", "harsh"], source={"model": "renamed"}))
    assert [x["source"]["model"] for x in exported(queue)] == ["large"]
    assert [x["source"]["model"] for x in exported(queue, "--model", "small")] == ["small"]


def test_by_task_and_date(queue, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 2)
    queue.add(*map(line, "abc"), line("d", task="other"))
    for key in "abcd":
        queue.decide("mia", key, "calm")
    today = datetime.fromisoformat(queue.export()["d"]["decided_at"]).astimezone(UTC).date()
    day = timedelta(days=1)
    assert [x["id"] for x in exported(queue, "--task", "tone")] == ["a", "b", "c"]
    assert len(exported(queue, "--since", today - day, "--until", today)) == 4
    assert exported(queue, "--since", today + day) == []
    assert exported(queue, "--until", today - 2 * day) == []


def test_json_lines_is_exact_and_can_be_enqueued_again(queue):
    texts = [*FORMULAS, "nul\0", "\\u0000", "lone\ud83d", "\\\ud83d", "break\u2028\x85", "ü🙂"]
    queue.add(*(line(str(n), text=text) for n, text in enumerate(texts)))
    assert [record["text"] for record in exported(queue, "--all")] == texts
    assert "already stored" in queue.run("enqueue", "out.jsonl").output
    assert queue.run("export", "--all", "--out", "-").stdout == Path("out.jsonl").read_text()


def test_a_formula_stays_text_in_csv(queue):
    queue.add(*(line(x, text=x, task=x, labels=[x, "b"], label=x) for x in FORMULAS))
    for text in FORMULAS:
        queue.decide("mia", text, text, note=text)
    queue.run("export", "--out", "out.CSV")
    with Path("out.CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [f"'{x}" for x in FORMULAS[:-2]] + FORMULAS[-2:]
    assert not [x for row in rows for x in row.values() if x.startswith(tuple("=+-@\t\r"))]
    assert json.loads(rows[0]["votes"])[0]["note"] == "=1+1"


def test_a_mistyped_database_leaves_the_earlier_file(tmp_path):
    out = tmp_path / "labels.jsonl"
    out.write_text("earlier")
    result = command("export", "--out", out, "--db", f"sqlite:///{tmp_path}/typo.db")
    assert (result.exit_code, out.read_text()) == (1, "earlier")
    assert "There is no queue" in result.output


def test_a_failed_export_leaves_the_earlier_file(sqlite_queue, monkeypatch):
    def full_disk(lines, file):
        file.write("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(output, "write_jsonl", full_disk)
    Path("out.jsonl").write_text("earlier")
    result = sqlite_queue.run("export", "--out", "out.jsonl")
    assert (result.exit_code, "No space left" in result.output) == (1, True)
    assert [path.read_text() for path in Path().glob("*out.jsonl*")] == ["earlier"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "labels.pdf"], ".jsonl, .csv or .xlsx"),
        (["--out", "x.csv", "--task", "Tone"], "The tasks are: 'tone'"),
        (["--out", "x.csv", "--model", "big"], "No prediction is from"),
        (["--out", "x.csv", "--since", "01/02/2026"], "2026-01-31"),
    ],
)
def test_slips_are_named(sqlite_queue, options, message):
    sqlite_queue.add(line())
    result = sqlite_queue.run("export", *options)
    assert result.exit_code != 0
    assert message in result.output
