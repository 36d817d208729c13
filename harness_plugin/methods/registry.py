"""The class of each method in `core.method_table`, imported when it is first used."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from harness_plugin.core.method_table import METHODS
from harness_plugin.methods import Method
from harness_plugin.methods.per_label import PerLabel


class _Classes(Mapping[str, type[Method]]):
    def __getitem__(self, name: str) -> type[Method]:
        return resolve_name(METHODS[name].path)

    def __iter__(self) -> Iterator[str]:
        return iter(METHODS)

    def __len__(self) -> int:
        return len(METHODS)


METHOD_CLASSES = _Classes()


def read_method(name: str, parameters: Any) -> Method:
    """From what a calibrator stores under a method's name, which may be a fit for each label."""
    kind = METHOD_CLASSES[name]
    if isinstance(parameters, dict) and isinstance(each := parameters.get("each"), list):
        fits = [None if x is None else kind.model_validate(x) for x in each]
        return PerLabel.model_validate(parameters | {"each": fits})
    return parameters if isinstance(parameters, PerLabel) else kind.model_validate(parameters)
