"""Ids for a data set's documents where it gives none."""

from collections import Counter
from collections.abc import Iterable, Iterator

from harness_plugin.core.label_set import fingerprint


def content_ids(contents: Iterable[str]) -> Iterator[str]:
    """Ids that stay with their content under any limit, order or split. Repeats are numbered."""
    seen: Counter[str] = Counter()
    for content in contents:
        key = fingerprint(content)
        seen[key] += 1
        yield key if seen[key] == 1 else f"{key}-{seen[key]}"
