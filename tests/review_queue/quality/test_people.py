import random

import pytest
from scipy.stats import chi2_contingency
from sqlalchemy import select

from benchmarks.moderator_quality import Team, is_marked
from review_queue.db.models import Item, Task
from review_queue.live import reports
from review_queue.quality.ceiling import disagreement_sentence
from review_queue.quality.people import Judgement, standings
from review_queue.review import second_opinions
from tests.review_queue.support import line


def check(queue, share):
    queue.run("task", "set", "tone", "--second-opinions", share)


def test_a_careless_person_is_marked_and_nobody_else_with_them():
    for seed in range(5):
        assert is_marked(Team(), random.Random(seed), looks=[500]) == {0}
        assert is_marked(Team(careless=0), random.Random(seed), looks=[500]) == set()


def test_in_one_stratum_the_statistic_is_pearsons():
    table = [[30, 10], [45, 55]]
    judgements = [
        Judgement(person, (person, label, n), (label,), "fine")
        for person, counts in enumerate(table)
        for label, count in zip(("fine", "rude"), counts, strict=True)
        for n in range(count)
    ]
    habit = next(x.habit for x in standings(judgements) if x.person == 0)
    pearson = chi2_contingency(table, correction=False).statistic
    assert (habit.own, habit.others, habit.z**2) == pytest.approx((0.75, 0.45, pearson * 139 / 140))


def test_a_night_shift_with_worse_texts_does_not_stand_out():
    chance = random.Random(0)
    judgements = [
        Judgement(
            chance.choice(people), n, ("rude" if chance.random() < share else "fine",), "fine"
        )
        for shift, (people, share) in enumerate([((0, 1, 2), 0.1), ((3,), 0.6)] * 3)
        for n in range(400 * shift, 400 * shift + 400)
    ]
    assert not any(each.stands_out for each in standings(judgements))


def test_a_second_opinion_is_blind_and_changes_no_verdict(site):
    queue = site.queue
    queue.add(line("a", 0.9), line("b", 0.95), line("later", 0.1))
    check(queue, 1)
    omar, lena = site.moderator("omar"), site.lead()
    queue.decide("mia", "a", "rude", note="MY NOTE")
    page = omar.get("/review").text
    assert "Text a" in page
    assert not [x for x in ("MY NOTE", "mia", "opinion", "checked") if x in page]
    omar.decide(0)
    assert (queue.feed(), queue.claim("ana")) == ([("a", ["rude"], "person")], "later")
    queue.undo("omar")
    assert queue.claim("omar") == "a"
    omar.decide(2)
    assert "<bdi>omar</bdi> chose" in lena.get("/quality").text
    queue.rule("a", "spam")
    assert "nor a reader doubts any" in lena.get("/quality").text
    queue.undo_ruling()

    queue.decide("mia", "b", "rude")
    queue.decide("omar", "b", action="escalate")
    assert lena.get("/adjudicate").location.startswith("/items/2")
    assert [queue.item(key).final for key in "ab"] == [["rude"]] * 2


def test_the_share_is_drawn_if_there_is_someone_to_ask(sqlite_queue, monkeypatch):
    queue = sqlite_queue
    queue.add(*(line(str(n)) for n in range(1_000)))

    def drawn():
        with queue.database.read() as session:
            items = session.scalars(select(Item)).all()
            return sum(second_opinions.is_drawn(session, item) for item in items)

    queue.user("mia")
    assert drawn() == 0
    queue.user("omar")
    assert 30 < drawn() < 70
    check(queue, 1)
    monkeypatch.setattr(second_opinions, "MOST_WAITING", 2)
    for key in "123":
        queue.decide("mia", key, "calm")
    assert [queue.item(key).pending for key in "123"] == ["opinion", "opinion", None]


def test_doubts_are_ranked(sqlite_site):
    queue = sqlite_site.queue
    confidences = {"agreed": 0.99, "unsure": 0.6, "sure": 0.95, "both": 0.9, "reported": 0.5}
    queue.add(*(line(key, x) for key, x in confidences.items()))
    check(queue, 1)
    lena = sqlite_site.lead()
    for key in confidences:
        queue.decide("mia", key, "rude")
    queue.decide("omar", "agreed", "rude")
    queue.decide("omar", "both", "calm")
    with queue.database.write() as session:
        reports.report(session, "tone", "reported", "It is fine")
    page = lena.get("/quality").text
    listed = sorted(
        (x for x in confidences if f"Text {x}" in page), key=lambda x: page.index(f"Text {x}")
    )
    assert listed == ["both", "sure", "reported"]


@pytest.mark.parametrize(
    ("second", "model", "limits"),
    [("calm", "calm", False), ("rude", "calm", True), ("rude", "spam", False)],
)
def test_the_dashboard_hears_when_disagreement_is_the_limit(sqlite_queue, second, model, limits):
    sqlite_queue.add(*(line(str(n), label=model) for n in range(80)))
    with sqlite_queue.database.write() as session:
        for item in session.scalars(select(Item)):
            item.ballots = [["calm"], [second if item.id % 4 == 0 else "calm"]]
    with sqlite_queue.database.read() as session:
        task = session.get_one(Task, 1)
        said = disagreement_sentence(session, task, 0.05)
        assert disagreement_sentence(session, task, 0.4) is None
    # 2e(1 − e) = 1/4 at e = 0.146.
    assert (said is not None and "10 of the 40" in said and "about 15%" in said) == limits
