import json
from pathlib import Path

from harness_plugin import read_predictions, write_predictions
from tests.moderated import seeded_coins  # noqa: F401
from tests.review_queue.api.test_metrics import scrape
from tests.review_queue.posting import text
from tests.review_queue.receiver import eventually

SURE = "Thank you"


def test_without_a_cutoff_every_text_goes_to_a_person(team):
    team.set_up()
    team.start_worker()
    items = team.post(*(text(str(n), text=f"{SURE} {n}") for n in range(20)))
    assert {(item["state"], item["reason"]) for item in items} == {("open", "no guarantee")}


def test_a_single_text_is_routed_by_the_stored_cutoff_as_in_a_batch_and_is_audited(team):
    team.score_file(200, "--model-args", "review_rate=0.25", "--no-require-guarantee")
    team.start_worker()
    team.learn(review_rate=0.25, audit_rate=0.2)
    words = [f"Word {n}" + "!" * (n % 4) for n in range(20)]
    alone = [team.post(text(f"a{n}", text=word))[0] for n, word in enumerate(words)]
    team.post(*(text(f"b{n}", text=word) for n, word in enumerate(words)))
    records = team.queue.export(everything=True)
    for n, item in enumerate(alone):
        one, batched, scored = (records[f"{prefix}{n}"] for prefix in "abs")
        for name in ("label", "confidence", "evidence", "source"):
            assert one[name] == batched[name] == scored[name]
        assert one["would_accept"] == batched["would_accept"]
        assert (item["reason"] in (None, "audit")) == one["would_accept"]
    assert {item["reason"] for item in alone} == {None, "audit", "low confidence"}
    assert not any(item["promised"] for item in alone)


def test_the_text_is_tidied_as_by_score_and_its_fields_reach_the_model(team):
    template = "{instruction}\n{labels}\nParent: {fields.parent}\nText: {text}\nAnswer:"
    Path("tone.yaml").write_text(
        json.dumps({"name": "tone", "labels": ["calm", "rude"], "template": template})
    )
    team.set_up()
    team.start_worker()
    odd = text("a", text=" Half \ud83d\r\n\0", fields={"parent": "No!!!", "n": None}, priority=3)
    assert [item["label"] for item in team.post(odd, text("b"))] == ["rude", "calm"]
    record = team.queue.export(everything=True)["a"]
    assert record["text"] == "Half \ufffd\n\0"
    assert (record["fields"], record["priority"]) == (odd["fields"], 3)
    assert team.platform.post(odd).json["items"][0]["state"] == "open", "a repeat is no edit"
    assert team.post(text("a", text="Edited"))[0]["label"] == "rude", "the parent is still read"


def test_a_calibrator_file_is_remembered_with_its_guarantee(team):
    team.score_file(600, "--no-queue")
    labelled = [
        line.model_copy(update={"gold": [line.label]}) for line in read_predictions("out.jsonl")
    ]
    write_predictions("gold.jsonl", labelled)
    team.run("fit", "gold.jsonl", "--out", "fit.json", "--max-error", "0.1")
    team.set_up("audit_rate=0", "--calibrator", "fit.json")
    Path("fit.json").unlink()
    team.start_worker()
    (item,) = team.post(text(text=SURE))
    assert (item["state"], item["promised"]) == ("accepted", True)


def test_a_calibrator_for_another_model_is_never_used_and_the_lead_is_told(team):
    team.score_file(100)
    team.learn()
    team.set_up("name=other")
    team.start_worker()
    (item,) = team.post(text(text=SURE))
    assert (item["state"], item["reason"]) == ("open", "no guarantee")
    problem = eventually(lambda: team.platform.live()["problems"])[0]
    assert "are held" in problem and "'toy'" in problem


def test_after_a_new_prompt_the_worker_scores_the_labelled_texts_again(team):
    team.score_file(100)
    team.queue.import_labels(*((f"s{n}", None, "rude" if n % 3 else "calm") for n in range(70)))
    assert team.learn().calibrator.fits[0].labelled == 70
    team.set_up("name=other")
    team.start_worker()
    team.post(text(text=SURE))
    assert team.learn().calibrator.fits[0].labelled == 0
    team.work()
    (fit,) = team.learn().calibrator.fits
    assert (fit.labelled, fit.sources["tone"].model) == (70, "other")
    assert team.queue.stats()["decided"] == 70


def test_texts_are_still_accepted_after_labels_are_renamed_merged_and_added(team):
    Path("tone.yaml").write_text("name: tone\nlabels: [calm, rude, spam]\n")
    team.score_file(100, "--model-args", "audit_rate=0")
    team.learn(require_guarantee=False, audit_rate=0)
    team.start_worker()
    for change in (["rename", "calm", "fine"], ["merge", "spam", "rude", "--yes"], ["add", "odd"]):
        team.run("labels", *change)
    assert team.post(text("a", text=SURE))[0]["label"] == "fine"
    team.learn()
    sure, loud = team.post(text("b", text=SURE), text("c", text="No!!!!"))
    assert (sure["final"], loud["final"]) == (["fine"], ["rude"])
    records = team.queue.export(everything=True)
    assert records["b"]["labels"] == ["fine", "rude", "odd"]
    assert team.learn().progress.accepted_share > 0.5, "old and new lines are fitted together"


def test_metrics_give_each_limit_its_bound_and_the_share_with_no_person(team):
    team.score_file(100, "--harmless", "calm")
    team.learn()
    found = scrape(team.site, team.queue.token())
    assert found["no_person_ratio", "tone"] == 0
    assert found["limit_ratio", "", "error", "tone"] == 0.05
    assert found["limit_ratio", "calm", "let_through", "tone"] == 0.2
    assert found["bound_ratio", "", "error", "tone"] == 1
