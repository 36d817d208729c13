"""The class of each method in `core.method_table`, imported when it is first used."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

from harness_plugin.core.method_table import METHODS
from harness_plugin.methods import Method


class _Classes(Mapping[str, type[Method]]):
    def __getitem__(self, name: str) -> type[Method]:
        return resolve_name(METHODS[name].path)

    def __iter__(self) -> Iterator[str]:
        return iter(METHODS)

    def __len__(self) -> int:
        return len(METHODS)


METHOD_CLASSES = _Classes()
