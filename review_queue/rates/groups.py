"""The rates by the value of a field, and which groups fare worse than the other texts."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from review_queue.rates.estimates import FEWEST, Estimate
from review_queue.rates.measuring import Rates, measure
from review_queue.rates.sample import Row, Tally

FALSE_ALARMS = 0.05
"""The chance that any group stands out in any rate, where in truth none differs."""
GROUPS_SHOWN = 50
LABELS_SHOWN = 4


@dataclass(frozen=True)
class Group:
    name: str | None
    """None for the texts in which the field is missing or empty."""
    rates: Rates
    worse_than: dict[str | None, Estimate]
    """For each rate in which it stands out, that of all other texts. The key of a miss rate is
    its label, and that of the error is None."""

    def as_json(self) -> dict[str, Any]:
        return {
            "group": self.name,
            **self.rates.as_json(),
            "more_errors": None in self.worse_than,
            "more_misses": [label for label in self.worse_than if label is not None],
        }


@dataclass(frozen=True, kw_only=True)
class GroupTable:
    whole: Rates
    groups: list[Group]
    """Those that stand out, and then the largest."""
    left_out: int
    """How many smaller groups are not listed."""
    comparisons: int
    labels: list[str]
    """The labels whose misses are worth a column."""


def groups_of(value: Any) -> tuple[str | None, ...]:
    """The groups that a field's value names. A list puts its text in each of several."""
    names = (
        each.strip() if isinstance(each, str) else json.dumps(each, ensure_ascii=False)
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    )
    return tuple(dict.fromkeys(filter(None, names))) or (None,)


def compare_groups(
    texts: Iterable[tuple[Row, Sequence[str | None]]], limited: Iterable[str] = ()
) -> GroupTable:
    """From one calibrator's texts, each with its groups. `limited` labels always get a column.

    Each rate with enough labels is set against the same rate in all other texts, by a one-sided
    Fisher test on the effective counts. Bonferroni's rule allows for the number of tests.
    """
    everything = Tally()
    tallies: defaultdict[str | None, Tally] = defaultdict(Tally)
    for row, names in texts:
        everything[row] += 1
        for name in names:
            tallies[name][row] += 1
    sampled = Tally({row: n for row, n in everything.items() if row.sampled})

    tests = {
        (name, label): pair
        for name, tally in tallies.items()
        if sum(n for row, n in tally.items() if row.verdict) >= FEWEST
        for label, pair in _comparable(measure(tally), measure(sampled - tally)).items()
    }
    worse: defaultdict[str | None, dict[str | None, Estimate]] = defaultdict(dict)
    for (name, label), (inside, outside) in tests.items():
        if _chance_of_excess(inside, outside) <= FALSE_ALARMS / len(tests):
            worse[name][label] = outside

    order = sorted(tallies, key=lambda x: (x not in worse, -tallies[x].total(), x is None, x or ""))
    shown = order[: max(GROUPS_SHOWN, len(worse))]
    whole = measure(everything)
    return GroupTable(
        whole=whole,
        groups=[Group(name, measure(tallies[name]), worse.get(name, {})) for name in shown],
        left_out=len(order) - len(shown),
        comparisons=len(tests),
        labels=_columns(whole, limited, worse.values()),
    )


def _comparable(inside: Rates, outside: Rates) -> dict[str | None, tuple[Estimate, Estimate]]:
    pairs = {x: (inside.against(x), outside.against(x)) for x in (None, *inside.by_label)}
    return {label: pair for label, pair in pairs.items() if pair[0].enough and pair[1].enough}


def _chance_of_excess(inside: Estimate, outside: Estimate) -> float:
    """The p-value of the group's share being this much above that of the other texts."""
    if inside.share <= outside.share:
        return 1.0
    # This takes most of a second to load, and only a page of groups needs it.
    from scipy.stats import hypergeom

    size, other_size = round(inside.size), round(outside.size)
    hits, other_hits = round(inside.share * size), round(outside.share * other_size)
    return float(hypergeom.sf(hits - 1, size + other_size, hits + other_hits, size))


def _columns(
    whole: Rates, limited: Iterable[str], worse: Iterable[Mapping[str | None, Estimate]]
) -> list[str]:
    needed = {*limited, *(label for rates in worse for label in rates if label is not None)}
    common = [x for x, rates in whole.by_label.items() if rates.missed.of and x not in needed]
    shown = needed.union(common[: max(0, LABELS_SHOWN - len(needed))])
    return [x for x in whole.by_label if x in shown] + sorted(shown - whole.by_label.keys())
