"""How much routing automates, and how often it is wrong.

The dashboard, `secondlook stats` and the report all take these figures from here. This package
is arithmetic alone: it reads no database and no file.
"""

from review_queue.rates.estimates import FEWEST, Estimate, wilson_interval
from review_queue.rates.groups import Group, GroupTable, compare_groups, groups_of
from review_queue.rates.measuring import LabelRates, Rates, measure, measure_each, routed_by
from review_queue.rates.sample import Row, Sample, Tally

__all__ = [
    "FEWEST",
    "Estimate",
    "Group",
    "GroupTable",
    "LabelRates",
    "Rates",
    "Row",
    "Sample",
    "Tally",
    "compare_groups",
    "groups_of",
    "measure",
    "measure_each",
    "routed_by",
    "wilson_interval",
]
