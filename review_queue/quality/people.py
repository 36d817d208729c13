"""Each moderator beside the others. Nothing here touches a database.

Two things are compared. Second opinions show how often a person agrees with others on the same
text, but they are few. So all decisions are used too: who is given which item is as good as
random, so among items with one answer of the model, decided at about one time, everybody should
give the team's usual label equally often. That is the test of Cochran, Mantel and Haenszel.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from review_queue.rates import Estimate

BLOCK = 200
"""So many decisions in a row count as made at one time."""
# A lead may look every day, and nobody is just like the others. So a difference must be both
# beyond chance and large.
Z = 4.0
RATIO = 1.5
MARGIN = 0.05
FEWEST_PEOPLE = 3
"""Of two who differ, either may be right."""

Labels = tuple[str, ...]


class Judgement(NamedTuple):
    """One person's decision on a text that they read."""

    person: int
    item: Hashable
    labels: Labels
    guess: str
    """The model's label."""


class Habit(NamedTuple):
    """How often a person gives the team's usual label, and how often others do on like texts."""

    usual: Labels
    own: float
    others: float
    z: float

    @property
    def is_odd(self) -> bool:
        low, high = sorted((1 - self.own, 1 - self.others))
        return abs(self.z) > Z and high > max(RATIO * low, low + MARGIN)


@dataclass(frozen=True)
class Standing:
    person: int
    decisions: int
    agreement: Estimate
    """With the others, on the items that they decided too."""
    among_others: Estimate
    habit: Habit | None
    stands_out: bool = False

    @property
    def disagrees(self) -> bool:
        if not (self.agreement.enough and self.among_others.enough):
            return False
        return self.agreement.interval[1] + MARGIN < self.among_others.interval[0]

    @property
    def has_odd_habit(self) -> bool:
        return self.habit is not None and self.habit.is_odd


def standings(judgements: Sequence[Judgement]) -> list[Standing]:
    """From a task's decisions in the order of their times. Those who stand out come first.

    Whoever stands out most is set aside, and the rest are compared again without them. Otherwise
    one careless person would make everyone else look strict.
    """
    marked: list[Standing] = []
    while True:
        found = _compare(judgements, without={each.person for each in marked})
        odd = [each for each in found if each.disagrees or each.has_odd_habit]
        if not odd or len(found) < FEWEST_PEOPLE:
            return marked + sorted(found, key=lambda each: -each.decisions)
        oddest = max(odd, key=lambda each: abs(each.habit.z) if each.habit else 0)
        marked.append(replace(oddest, stands_out=True))


def _compare(judgements: Sequence[Judgement], without: set[int]) -> list[Standing]:
    kept = [(n // BLOCK, x) for n, x in enumerate(judgements) if x.person not in without]
    by_item: defaultdict[Hashable, dict[int, Labels]] = defaultdict(dict)
    for _, each in kept:
        by_item[each.item][each.person] = each.labels
    shared = [answers for answers in by_item.values() if len(answers) > 1]
    habits = _habits(kept)
    return [
        Standing(
            person,
            count,
            _mean([_agreeing(x, person) for x in shared if person in x]),
            _mean([_agreeing(rest) for x in shared if len(rest := _besides(x, person)) > 1]),
            habits.get(person),
        )
        for person, count in Counter(each.person for _, each in kept).items()
    ]


def _besides(answers: dict[int, Labels], person: int) -> dict[int, Labels]:
    return {other: labels for other, labels in answers.items() if other != person}


def _agreeing(answers: dict[int, Labels], person: int | None = None) -> float:
    """The share of one item's pairs of people that agree: of all, or of those with `person`."""
    pairs = [pair for pair in combinations(answers, 2) if person is None or person in pair]
    return sum(answers[one] == answers[other] for one, other in pairs) / len(pairs)


def _mean(shares: list[float]) -> Estimate:
    """An item counts once, however many people decided it."""
    count = len(shares)
    return Estimate(round(sum(shares)), count, sum(shares) / count if count else 0.0, count)


def _habits(judgements: list[tuple[int, Judgement]]) -> dict[int, Habit]:
    if not judgements:
        return {}
    ((usual, _),) = Counter(each.labels for _, each in judgements).most_common(1)
    strata: defaultdict[tuple[int, str], defaultdict[int, list[bool]]]
    strata = defaultdict(lambda: defaultdict(list))
    for block, each in judgements:
        strata[block, each.guess][each.person].append(each.labels == usual)
    sums: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for stratum in strata.values():
        total, hits = sum(map(len, stratum.values())), sum(map(sum, stratum.values()))
        for person, answers in stratum.items():
            own, own_hits = len(answers), sum(answers)
            if others := total - own:
                weight, share = own * others / total, hits / total
                terms = {
                    "weight": weight,
                    "own": weight * own_hits / own,
                    "others": weight * (hits - own_hits) / others,
                    "variance": weight * share * (1 - share) * total / (total - 1),
                }
                sums[person].update(terms)
    return {
        person: Habit(
            usual,
            x["own"] / x["weight"],
            x["others"] / x["weight"],
            (x["own"] - x["others"]) / math.sqrt(x["variance"]) if x["variance"] else 0.0,
        )
        for person, x in sums.items()
    }
