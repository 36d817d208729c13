"""The one rule for which evidence a back end gathers."""

from collections.abc import Callable, Collection, Iterable, Mapping

from harness_plugin.core.method_table import METHODS
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.methods import Method
from harness_plugin.methods.registry import METHOD_CLASSES

Needs = frozenset[str]
"""Names of fields of `Evidence`."""

_FUSED_INPUTS = ("votes", "distracted", "features", "hidden")
"""`fused` can do without any of these, but learns from all that it is given."""
_HINTS = "distracted"


def needed_evidence(settings: Settings, routing: Iterable[Method] = ()) -> Needs:
    """What the methods to be reported need, and what the fitted `routing` methods read: a
    calibrator's threshold holds for its own method, whether or not that one is reported."""
    needs = set(_FUSED_INPUTS if settings.wants("fused") else ())
    for name, entry in METHODS.items():
        # A method that costs a server requests of its own must be asked for by name.
        if settings.wants(name) and (settings.methods or not entry.asks):
            needs |= _essential(METHOD_CLASSES[name].applies)
    return frozenset(needs.union(*map(_read_by, routing)))


def calibrated_evidence(
    settings: Settings, fitted: Iterable[tuple[Mapping[str, Method], str | None]]
) -> Needs:
    """`needed_evidence` under a calibrator, given each fit's methods and the one that routes.

    Hints are most of a run's time, so they are asked only if a fitted method reads them, or
    `calidist` is named. The other evidence costs almost nothing, and the next fit may use it.
    """
    routing, reported = [], []
    for methods, route_by in fitted:
        routing += [methods[route_by]] if route_by else []
        reported += [method for name, method in methods.items() if settings.wants(name)]
    needs = needed_evidence(settings, routing)
    named = "calidist" in (settings.methods or ())
    if named or any(_HINTS in _read_by(method) for method in routing + reported):
        return needs
    return needs - {_HINTS}


def _read_by(method: Method) -> set[str]:
    return _essential(method.applies) | _essential(method.reads)


def _essential(enough: Callable[[Collection[str]], bool]) -> set[str]:
    """The fields without which the others are not `enough`."""
    fields = set(Evidence.model_fields)
    return {name for name in fields if not enough(fields - {name})}
