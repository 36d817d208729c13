import random

import pytest
from sqlalchemy import select

from review_queue.db.models import Bucket, Item, NearCopy
from review_queue.near_copies.likeness import Wording, differences
from tests.review_queue.support import line

ADVERT = "Get the best replica watches at half the price, only this week at our little shop"


def groups(queue):
    with queue.database.read() as session:
        rows = session.execute(select(NearCopy.group_id, Item.key).join(Item).order_by(Item.id))
        found = {}
        for group, key in rows:
            found.setdefault(group, []).append(key)
    return sorted(found.values())


def test_a_flood_is_grouped_across_batches_and_nothing_else_with_it(queue):
    texts = {
        "link": f"{ADVERT} https://a.example/1",
        "other": "The night bus was cancelled again, and the council's answer is a survey.",
        "shouted": f"@sam {ADVERT.upper()}!!! 🔥",
        "denied": ADVERT.replace("Get", "Don’t get"),
        "word": ADVERT.replace("watches", "wallets"),
        "short": "Thank you so much!",
        "short too": "Thank you so much.",
    }
    for some in (list(texts)[:3], list(texts)[3:]):
        queue.add(*(line(key, text=texts[key]) for key in some))
    queue.add(line("elsewhere", text=ADVERT, task="other"))
    assert groups(queue) == [["link", "shouted", "word"]]

    queue.add_live(line("link", text="Sorry, my account was taken over by someone last night."))
    queue.run("purge", "--id", "word", "--yes")
    assert groups(queue) == [["shouted"]]
    assert queue.item("word").id not in queue.all(select(Bucket.item_id))


def test_a_text_between_two_groups_joins_them(sqlite_queue):
    one, two = (f"{x} {ADVERT} {y}" for x, y in (("jumbo quiz box", ""), ("", "from zany vixens")))
    one, two = f"{one} {'k' * 8}", f"{'q' * 8} {two}"
    assert not Wording.of(one).resembles(Wording.of(two))
    sqlite_queue.add(*(line(f"{n}", text=f"{x} {n}") for n, x in enumerate((one, one, two, two))))
    assert groups(sqlite_queue) == [["0", "1"], ["2", "3"]]
    sqlite_queue.add(line("4", text=ADVERT))
    assert groups(sqlite_queue) == [["0", "1", "2", "3", "4"]]


@pytest.mark.parametrize(
    ("text", "denial"),
    [
        ("I think people like you should be allowed to post in this forum", "should not be"),
        ("I think people like you should be allowed to post in this forum", "shouldn't be"),
        ("Ich finde, dass Leute wie du in diesem Forum schreiben sollten", "nicht schreiben"),
        ("我觉得像你这样的人应该在这个论坛上发表任何意见和评论", "不应该"),
    ],
)
def test_a_denial_is_no_near_copy(text, denial):
    affirmed = next(x for x in ("should be", "schreiben", "应该") if x in text)
    wording = Wording.of(text)
    assert wording.band_hashes(1) and wording.resembles(Wording.of(f"{text} ok"))
    assert not wording.resembles(Wording.of(text.replace(affirmed, denial)))


def test_the_differences_leave_out_no_word_that_only_one_text_has():
    chance = random.Random(0)
    for _ in range(200):
        old = chance.sample(range(60), 40)
        new = [x for x in old if chance.random() < 0.95]
        new.insert(chance.randrange(len(new)), 99)
        found = differences(" ".join(map(str, old)), "\n".join(map(str, new)))
        for kind, expected in (("added", {99}), ("missing", {*old} - {*new})):
            words = "".join(x.words for x in found if x.kind == kind).split()
            assert set(map(int, words)) == expected
