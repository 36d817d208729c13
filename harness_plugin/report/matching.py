"""Finds the documents that several runs share, and the gold labels to judge them all by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Prediction
from harness_plugin.report.part import Part


@dataclass(frozen=True, kw_only=True)
class Shared:
    """One task's documents that are in every run."""

    name: str
    parts: list[Part]
    """Each run's whole part."""
    runs: list[list[Prediction]]
    """For each run, the shared documents in one order and with the same gold labels."""
    weights: Floats
    """How many documents each gold label stands for. It is 0 where there is none to use."""
    random: bool
    """Whether those labels are a random sample."""
    disputed: int
    """Labels that are left out because the runs have different ones."""
    taught: int
    """Labels that are left out because they may have taught one of the runs."""

    @property
    def labelled(self) -> int:
        return int(np.count_nonzero(self.weights))


def shared_documents(runs: Sequence[list[Part]], names: Sequence[str]) -> list[Shared]:
    """Parts are paired by their name. Files of one part each are paired whatever it is called."""
    if all(len(run) == 1 for run in runs):
        pairings = [[run[0] for run in runs]]
    else:
        by_name = [{part.name: part for part in run} for run in runs]
        pairings = [
            [run[name] for run in by_name] for name in by_name[0] if all(name in x for x in by_name)
        ]
    if found := [shared for parts in pairings if (shared := _shared(parts))]:
        return found
    raise SecondlookError(
        f"{' and '.join(names)} share no document, so there is nothing to compare. A document is "
        "shared where it has the same id and text in every file. For one report on all of their "
        "lines, join the files first."
    )


def _shared(parts: list[Part]) -> Shared | None:
    positions = _positions(parts)
    if not len(positions):
        return None
    runs = [[part.predictions[n] for n in at] for part, at in zip(parts, positions.T, strict=True)]
    weights = [part.line_weights[at] for part, at in zip(parts, positions.T, strict=True)]
    # The labels come from the run that has a random sample, and the largest one.
    sizes = [np.count_nonzero(each) for each in weights]
    best = max(range(len(parts)), key=lambda n: (sizes[n] > 0 and parts[n].random, sizes[n]))
    used = weights[best] > 0
    documents = list(zip(*runs, strict=True))
    disputed = used & [not _agree(each, each[best].gold or []) for each in documents]
    taught = used & ~disputed & [any(p.held_out is False for p in each) for each in documents]
    gold = [p.gold for p in runs[best]]
    return Shared(
        name=" / ".join(dict.fromkeys(part.name for part in parts)),
        parts=parts,
        runs=[
            [p.model_copy(update={"gold": labels}) for p, labels in zip(run, gold, strict=True)]
            for run in runs
        ],
        weights=np.where(disputed | taught, 0, weights[best]),
        random=parts[best].random,
        disputed=int(disputed.sum()),
        taught=int(taught.sum()),
    )


def _positions(parts: list[Part]) -> Ints:
    """(documents, runs): where each shared document is in each part."""
    one_task_each = all(len({p.task for p in part.predictions}) == 1 for part in parts)
    indexes = [
        {("" if one_task_each else p.task, p.id): n for n, p in enumerate(part.predictions)}
        for part in parts
    ]
    found = []
    for key in indexes[0]:
        if all(key in index for index in indexes):
            places = [index[key] for index in indexes]
            first, *others = (part.predictions[n] for part, n in zip(parts, places, strict=True))
            if all(_same_document(first, other) for other in others):
                found.append(places)
    return np.array(found, int)


def _same_document(one: Prediction, other: Prediction) -> bool:
    """An id may be a mere row number. In lm-eval, the text may change with the prompt."""
    in_lm_eval = one.doc_id is not None and (one.doc_id, one.gold) == (other.doc_id, other.gold)
    return one.text == other.text or in_lm_eval


def _agree(predictions: Sequence[Prediction], gold: list[str]) -> bool:
    """Whether every run offers these labels, and none has others as its gold."""
    return all(set(p.gold or gold) == set(gold) <= set(p.labels) for p in predictions)
