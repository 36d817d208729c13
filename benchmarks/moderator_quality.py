"""How soon a careless moderator stands out, and how often an ordinary one does.

Run as `python -m benchmarks.moderator_quality`. Five simulated people share a queue, with the
default share of second opinions, and a lead looks at the page after every 50 decisions of each.
"""

import random
from collections.abc import Iterable
from dataclasses import dataclass

import click

from review_queue.quality.people import Judgement, standings

PEOPLE = 5
SECOND_OPINIONS = 0.05
LOOKS = range(50, 501, 50)


@dataclass(frozen=True)
class Team:
    harmful: float = 0.3
    """The share of the reviewed texts."""
    careless: float = 0.6
    """How often person 0 presses "fine" without reading."""
    model_errs: float = 0.3
    slips: tuple[float, float] = (0.03, 0.1)
    """Each person's own rate of mistakes is drawn from this range."""


def is_marked(team: Team, chance: random.Random, looks: Iterable[int] = LOOKS) -> set[int]:
    """Who stands out at any look, each taken when person 0 has made so many decisions."""
    slips = [chance.uniform(*team.slips) for _ in range(PEOPLE)]

    def answer(harmful: bool, errs: float) -> str:
        return "toxic" if harmful != (chance.random() < errs) else "fine"

    judgements, made, marked = [], 0, set()
    for look in looks:
        while made < look:
            harmful, item = chance.random() < team.harmful, len(judgements)
            guess = answer(harmful, team.model_errs)
            for person in chance.sample(range(PEOPLE), 1 + (chance.random() < SECOND_OPINIONS)):
                unread = person == 0 and chance.random() < team.careless
                label = "fine" if unread else answer(harmful, slips[person])
                judgements.append(Judgement(person, item, (label,), guess))
                made += person == 0
        marked |= {each.person for each in standings(judgements) if each.stands_out}
    return marked


@click.command()
@click.option("--runs", default=200)
@click.option("--seed", default=1_000)
def main(runs: int, seed: int) -> None:
    for team in (Team(harmful=x, careless=c) for x in (0.1, 0.3, 0.7) for c in (0.6, 0)):
        found = [is_marked(team, random.Random(seed + run)) for run in range(runs)]
        ordinary = [marked - {0} if team.careless else marked for marked in found]
        caught = f"{sum(0 in marked for marked in found) / runs:.1%}" if team.careless else "absent"
        each = sum(map(len, ordinary)) / runs / (PEOPLE - bool(team.careless))
        print(
            f"{team.harmful:.0%} harmful: the careless one {caught}, "
            f"an ordinary one {each:.1%}, "
            f"any of them {sum(map(bool, ordinary)) / runs:.1%}"
        )


if __name__ == "__main__":
    main()
