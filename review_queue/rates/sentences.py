"""How the rates read. Every page and command uses these words, so that all say the same."""

from review_queue import wording
from review_queue.rates.estimates import FEWEST, Estimate
from review_queue.rates.groups import FALSE_ALARMS, Group, GroupTable
from review_queue.rates.measuring import Rates
from review_queue.wording import counted

TOO_FEW = "too few to tell"
NO_VALUE = "(no value)"
_MANY_WAITING = 0.1
"""Past this share of the sample, the order in which people take texts can move a rate."""


def percent(share: float, digits: int = 1) -> str:
    return wording.percent(share, digits)


def share(estimate: Estimate) -> str:
    return percent(estimate.share) if estimate.enough else TOO_FEW


def interval(estimate: Estimate) -> str:
    return " to ".join(map(percent, estimate.interval))


def counts(estimate: Estimate) -> str:
    return f"{estimate.count:,} of {estimate.of:,}" if estimate.of else "no labels"


def details(estimate: Estimate) -> str:
    shown = f"{interval(estimate)}; " if estimate.enough else ""
    return f"({shown}{counts(estimate)})"


def in_full(estimate: Estimate) -> str:
    """As in "4.2% (2.7% to 6.6%; 17 of 402)"."""
    return f"{share(estimate)} {details(estimate)}"


def automated(rates: Rates) -> str:
    """This share is counted, so it has no interval."""
    return f"{percent(rates.automated.share)} ({counts(rates.automated)})"


def router(rates: Rates) -> str:
    return f"calibrator {rates.calibrator}" if rates.calibrator else "no calibrator"


def basis(rates: Rates, *, labels_are: str = "from the audit sample") -> str:
    """Which texts the rates are about, and which labels they rest on."""
    sample = rates.sample
    sentences = [
        f"The rates are about the {counted(rates.texts, 'text')} routed with {router(rates)}, "
        f"and rest on {counted(sample.labels, 'label')} {labels_are}."
    ]
    if sample.taught:
        left_out = counted(sample.taught, "label")
        sentences.append(f"They leave out {left_out} that may have taught the calibrator.")
    if sample.waiting:
        sentences.append(f"The sample lacks the labels of {counted(sample.waiting, 'text')}.")
        if sample.labels and sample.waiting > _MANY_WAITING * (sample.labels + sample.waiting):
            sentences.append("If those are the harder ones, the true rates are higher.")
    return " ".join(sentences)


def basis_under_learn(rates: Rates) -> str:
    return (
        f"The rates are estimates about all {counted(rates.texts, 'text')}. They rest on "
        f"{counted(rates.error.of, 'audit')}, and on the verdicts of the texts that went to "
        "people. An audited text counts as accepted here, though a person saw it."
    )


def describe(label: str | None, amount: str) -> str:
    """A label's miss rate, or without a label the error, as a clause."""
    if label is None:
        return f"{amount} of the accepted texts are wrong"
    return f"{amount} of the “{label}” texts are missed"


def group_name(group: Group) -> str:
    return NO_VALUE if group.name is None else group.name


def finding(group: Group, label: str | None) -> str:
    """The way in which a group stands out, as the rest of a sentence that begins with its name."""
    inside, outside = share(group.rates.against(label)), share(group.worse_than[label])
    return f"{describe(label, inside)}, against {outside} elsewhere."


def groups_summary(table: GroupTable) -> str:
    if not table.comparisons:
        return (
            "The groups are too small to tell apart: a comparison needs "
            f"{FEWEST} sampled labels in a group, and as many outside it."
        )
    found = sum(bool(group.worse_than) for group in table.groups)
    start = {0: "No group stands out", 1: "1 group stands out"}.get(
        found, f"{found:,} groups stand out"
    )
    return (
        f"{start} with more errors or misses than the other texts. This allows for the "
        f"{counted(table.comparisons, 'comparison')} made: where no group differs, at most "
        f"{percent(FALSE_ALARMS, 0)} of such tables mark one."
    )


def groups_left_out(table: GroupTable) -> str:
    return f"The list leaves out {counted(table.left_out, 'smaller group')}. None stands out."
