import numpy as np
import pytest

from review_queue.rates import Row, compare_groups, groups_of, sentences
from review_queue.rates.groups import GROUPS_SHOWN

RIGHT = Row(None, True, False, "fine", True, 0.1, verdict=("fine",))
MISSED = RIGHT._replace(verdict=("hate",))
CAUGHT = MISSED._replace(would_accept=False)


def texts(name, right, missed=0, caught=0):
    return [(row, (name,)) for row in [RIGHT] * right + [MISSED] * missed + [CAUGHT] * caught]


def marked(random, error_in_first):
    """Which of 12 groups with 150 sampled texts each stand out. Elsewhere the error is 5%."""
    rows = []
    for name, error in enumerate([error_in_first] + [0.05] * 11):
        shares = [0.85 * (1 - error), 0.85 * error, 0.15]
        rows += texts(str(name), *random.multinomial(150, shares))
    return {group.name for group in compare_groups(rows).groups if group.worse_than}


def test_planted_errors_stand_out_and_chance_does_not():
    random = np.random.default_rng(0)
    plain = [marked(random, 0.05) for _ in range(100)]
    planted = [marked(random, 0.2) for _ in range(100)]
    false_alarms = np.mean([bool(names) for names in plain])
    found = np.mean(["0" in names for names in planted])
    others = np.mean([bool(names - {"0"}) for names in planted])
    print(f"false alarms {false_alarms}, found {found}, others marked {others}")
    assert false_alarms <= 0.05 and others <= 0.05 and found >= 0.95


def test_the_same_excess_counts_for_less_among_many_groups():
    suspect = texts("suspect", 88, 12)
    few = compare_groups(suspect + texts("rest", 3800, 200))
    many = compare_groups(suspect + [x for n in range(40) for x in texts(str(n), 95, 5)])
    assert [group.name for group in few.groups if group.worse_than] == ["suspect"]
    assert not any(group.worse_than for group in many.groups)
    assert sentences.finding(few.groups[0], None) == (
        "12.0% of the accepted texts are wrong, against 5.0% elsewhere."
    )


def test_a_group_can_stand_out_in_its_misses_alone():
    table = compare_groups(texts("en", 200, 10, 190) + texts("pt", 400, 20, 10))
    assert (table.groups[0].name, list(table.groups[0].worse_than)) == ("pt", ["hate"])
    assert table.labels == ["fine", "hate"]


def test_a_small_group_is_too_small_to_tell_however_bad():
    table = compare_groups(texts("large", 500, 5) + texts("small", 0, 4))
    assert sentences.in_full(table.groups[1].rates.error) == "too few to tell (4 of 4)"
    assert sentences.groups_summary(table).startswith("The groups are too small")


def test_a_group_that_stands_out_is_listed_before_larger_ones():
    rows = [x for n in range(70) for x in texts(str(n), 40)] + texts(None, 10, 15)
    table = compare_groups(rows)
    assert (table.groups[0].name, len(table.groups), table.left_out) == (None, GROUPS_SHOWN, 21)


@pytest.mark.parametrize(
    ("value", "names"),
    [
        (" en ", ("en",)),
        (7, ("7",)),
        (False, ("false",)),
        (["a", "b", "a", None], ("a", "b")),
        *((empty, (None,)) for empty in (None, "", " ", [])),
    ],
)
def test_a_fields_value_names_groups(value, names):
    assert groups_of(value) == names
