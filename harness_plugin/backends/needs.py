"""The one rule for which evidence a back end gathers."""

from collections.abc import Callable, Collection, Iterable

from harness_plugin.core.method_table import METHODS
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.methods import Method
from harness_plugin.methods.registry import METHOD_CLASSES

Needs = frozenset[str]
"""Names of fields of `Evidence`."""

_FUSED_INPUTS = ("votes", "distracted", "features", "hidden")
"""`fused` can do without any of these, but learns from all that it is given."""


def needed_evidence(settings: Settings, routing: Iterable[Method] = ()) -> Needs:
    """What the methods to be reported need, and what the fitted `routing` methods read: a
    calibrator's threshold holds for its own method, whether or not that one is reported."""
    needs = set(_FUSED_INPUTS if settings.wants("fused") else ())
    for name, entry in METHODS.items():
        # A method that costs a server requests of its own must be asked for by name.
        if settings.wants(name) and (settings.methods or not entry.asks):
            needs |= _essential(METHOD_CLASSES[name].applies)
    for method in routing:
        needs |= _essential(method.applies) | _essential(method.reads)
    return frozenset(needs)


def _essential(enough: Callable[[Collection[str]], bool]) -> set[str]:
    """The fields without which the others are not `enough`."""
    fields = set(Evidence.model_fields)
    return {name for name in fields if not enough(fields - {name})}
