import pytest

from harness_plugin.backends.needs import needed_evidence
from harness_plugin.core.settings import Settings
from harness_plugin.methods.semantic import Semantic

EVERYTHING = {"loglikelihoods", "votes", "distracted", "features", "hidden"}


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        (None, EVERYTHING),
        ("fused", EVERYTHING),
        ("softmax+temperature+debiased", {"loglikelihoods"}),
        ("semantic+trajectory", {"loglikelihoods", "votes", "features"}),
        ("verbalized+calidist", {"stated", "distracted"}),
        ("entropy", {"samples"}),
    ],
)
def test_only_the_reported_methods_cost_anything(methods, expected):
    assert needed_evidence(Settings(methods=methods)) == expected


def test_the_method_that_routes_is_served_even_when_it_is_not_reported():
    assert needed_evidence(Settings(methods="softmax"), [Semantic()]) == {"loglikelihoods", "votes"}
