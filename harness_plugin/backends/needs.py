"""The one rule for which evidence a back end gathers."""

from collections.abc import Iterable, Mapping

from harness_plugin.core.method_table import LOCAL_METHODS, METHODS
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
            needs |= METHOD_CLASSES[name].evidence_to_fit()
    return frozenset(needs.union(*(method.evidence() for method in routing)))


def one_pass_methods(settings: Settings) -> tuple[str, ...]:
    """Those of the methods to be reported that can answer before any hint is asked."""
    alone = {name: settings.model_copy(update={"methods": (name,)}) for name in LOCAL_METHODS}
    return tuple(
        x for x in filter(settings.wants, alone) if _HINTS not in needed_evidence(alone[x])
    )


def calibrated_evidence(
    settings: Settings, fitted: Iterable[tuple[Mapping[str, Method], str | None]]
) -> Needs:
    """`needed_evidence` where nothing will be fitted, given a calibrator's fits, if there is one:
    each fit's methods and the one that routes.

    Hints are most of a run's time, so they are asked only if a fitted method reads them, or the
    user asks for them. The other evidence costs almost nothing, and the next fit may use it.
    """
    routing, reported = [], []
    for methods, route_by in fitted:
        routing += [methods[route_by]] if route_by else []
        reported += [method for name, method in methods.items() if settings.wants(name)]
    needs = needed_evidence(settings, routing)
    named = "calidist" in (settings.methods or ()) or "distractors" in settings.model_fields_set
    if named or any(_HINTS in method.evidence() for method in routing + reported):
        return needs
    return needs - {_HINTS}
