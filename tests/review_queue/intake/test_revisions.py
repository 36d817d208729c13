from pathlib import Path

import pytest
from sqlalchemy import select

from review_queue import QueueError
from review_queue.db.columns import now
from review_queue.db.models import Decision, Draft, ImportedLabel, Revision, Run
from tests.review_queue.support import accepted, line


def test_live_texts_reach_the_feed_and_share_a_run(queue):
    queue.add_live(accepted("a"), line("b"))
    queue.add_live(accepted("c"))
    assert queue.add_live(accepted("c")).known == 1
    assert queue.feed() == [("a", ["calm"], "model"), ("c", ["calm"], "model")]
    assert queue.all(select(Run.total)) == [3]


def test_an_edit_starts_afresh_and_the_old_decisions_stay_with_the_old_text(queue):
    first = line("a", fields={"n": 1}, evidence={"x": 1})
    queue.add(first)
    queue.decide("mia", "a", "rude")
    late = queue.ticket("omar", "a")
    queue.add_live(line("a", text="Edited", evidence={"x": 1}))
    queue.send(late, "spam")

    record = queue.export(everything=True)["a"]
    assert (record["text"], record["state"], record["votes"]) == ("Edited", "open", [])
    assert record["evidence"] == {"x": 1}
    (old,) = queue.all(select(Revision))
    assert (old.text, old.fields, old.verdict, old.last_round) == ("Text a", {"n": 1}, ["rude"], 0)
    assert set(queue.all(select(Decision.round))) == {0}
    assert queue.claim("mia") == "a"

    # Neither a new prediction nor a further edit takes it away from people.
    queue.add(accepted("a", text="Edited"))
    queue.add_live(accepted("a", text="Edited again", label="spam"))
    assert [final for _, final, _ in queue.feed()] == [["rude"], None]

    assert queue.add(first).known == 1  # a file from before the edit is no conflict
    with pytest.raises(QueueError, match="other text"):
        queue.add(line("a", text="Never seen"))
    assert queue.export(everything=True)["a"]["text"] == "Edited again"


def test_an_edited_item_stays_a_row_of_the_users_table(sqlite_queue):
    table = {"columns": ["cid", "body", "parent"], "text_column": "body", "id_column": "cid"}
    sqlite_queue.add(line("a", fields={"parent": "Up"}, table=table | {"text_cell": " Text a"}))
    sqlite_queue.add_live(line("a", text="Edited"))
    sqlite_queue.run("export", "--all", "--out", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("a,Edited,Up,tone,")


def test_imports_renames_and_purges_know_an_items_earlier_text(queue):
    queue.add(line("a"), line("b"))
    queue.decide("mia", "a", "rude")
    queue.add_live(line("a", text="Edited"))
    result = queue.import_labels(("a", "Text a", "rude"), ("b", "Text b", "rude"))
    assert (result.edited, result.decided, queue.item("a").verdict) == (1, 1, None)

    item, draft = queue.item("a"), {"labels": ["rude"], "note": "", "edited_at": now()}
    user_id = queue.user("mia")
    with queue.database.write() as session:
        session.add(Draft(user_id=user_id, item_id=item.id, round=item.round, **draft))
    queue.run("labels", "rename", "rude", "harsh")
    assert queue.all(select(Revision.verdict)) == queue.all(select(Draft.labels)) == [["harsh"]]

    assert queue.import_labels((None, "Text a", "harsh")).waiting == 1
    queue.run("purge", "--id", "a", "--yes")
    assert queue.all(select(ImportedLabel.text_digest)) == [None]
