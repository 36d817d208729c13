"""Sharing work among the processes of a launch, and doing none that the cache has the answer to."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from harness_plugin.backends.hf import processes
from harness_plugin.core.errors import SecondlookError
from harness_plugin.pipeline.caching import Cache, R

T = TypeVar("T")


def answer_shared(
    items: Sequence[T],
    answer: Callable[[list[T]], Iterable[tuple[int, R]]],
    cache: Cache[R] | None,
    *,
    shared: bool,
    asked: Callable[[T], object | None] = lambda item: item,
    progress: Callable[[T], object] = lambda item: None,
) -> list[R]:
    """Answer this process's share of `items`, and return the answers to all of them.

    Args:
        answer: yields an index and an answer for each item that it is given, in any order.
        cache: takes each answer as it arrives. The first process's also takes those of the others,
            even when one of them fails, so it alone needs a disk.
        shared: whether every process calls this with the same items. If not, each does all its own.
        asked: what an item is cached by, or None to leave it out of the cache.
        progress: is told each item of this process's share, once it has its answer.
    """
    rank, size = (processes.rank(), processes.world_size()) if shared else (0, 1)
    done: dict[int, R] = {}

    def keep(index: int, result: R) -> None:
        done[index] = result
        if cache is not None and (key := asked(items[index])) is not None:
            cache[key] = result

    todo = []
    # Repeats of a request stay with one process: they all start from the same random seed.
    turns: dict[int, int] = {}
    for index, item in enumerate(items):
        if turns.setdefault(id(item), len(turns)) % size != rank:
            continue
        if cache is not None and (key := asked(item)) is not None and key in cache:
            done[index] = cache[key]
            progress(item)
        else:
            todo.append(index)

    failure = None
    try:
        for position, result in answer([items[index] for index in todo]) if todo else ():
            keep(todo[position], result)
            progress(items[todo[position]])
    except SecondlookError as error:
        if size == 1:
            raise
        failure = error
    if size > 1:
        with processes.together():
            for theirs in processes.gather(done):
                for index in theirs.keys() - done.keys() if rank == 0 else ():
                    keep(index, theirs[index])
                done |= theirs
            if failure:
                raise failure
    return [done[index] for index in range(len(items))]
