"""Sharing the texts among processes. The first one reads and writes; all of them answer.

Only the first needs to see the files, so the others may be on nodes that share no disk with it.
"""

from collections.abc import Callable

from harness_plugin.backends.hf import processes
from harness_plugin.backends.hf.processes import together
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Evidence
from harness_plugin.pipeline.scorer import Scorer

Keep = Callable[[str, Evidence], None]


def answer_shared(scorer: Scorer, texts: list[str], keep: Keep | None) -> bool:
    """Answer the first process's `texts`, and pass each answer to its `keep`. The others give no
    texts and no `keep`. Return False, in all processes, when there were no texts."""
    texts = processes.gather(texts)[0]
    if not texts:
        return False
    # Dealt out by length, the shares take about the same time.
    mine = sorted(texts, key=len)[processes.rank() :: processes.world_size()]
    unsent: list[tuple[str, Evidence]] = []
    try:
        with together():
            for text, evidence in scorer.answer(mine):
                if keep:
                    keep(text, evidence)
                else:
                    unsent.append((text, evidence))
    except SecondlookError:
        _collect(unsent, keep)
        raise
    with together():
        _collect(unsent, keep)
    return True


def _collect(unsent: list[tuple[str, Evidence]], keep: Keep | None) -> None:
    for answers in processes.gather(unsent):
        for text, evidence in answers:
            if keep:
                keep(text, evidence)
