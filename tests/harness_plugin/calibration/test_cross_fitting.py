import numpy as np
import pytest

from harness_plugin.calibration import cross_fitting
from harness_plugin.core import parallel
from harness_plugin.core.pool import survey
from harness_plugin.metrics import figures
from tests.synthetic import line, run, training

FITTED = ["temperature", "calidist", "trajectory", "fused"]


def test_the_number_of_cores_changes_no_parameter_and_no_figure(monkeypatch):
    documents = run(150, label="label0", confidence=0.5)
    monkeypatch.setattr(parallel, "_MIN_DOCUMENTS", 0)

    def results(cores):
        monkeypatch.setattr(parallel, "cores", lambda: cores)
        fits = cross_fitting.cross_fit(training(documents), FITTED)
        return [fit.methods[x].model_dump_json() for fit in fits for x in FITTED], figures(
            documents
        )

    assert results(1) == results(4)


def test_a_line_teaches_by_its_evidence_or_its_probs():
    bare = line(gold=["a"])
    assert not cross_fitting.can_teach(bare)
    assert cross_fitting.can_teach(bare.model_copy(update={"probs": [0, 1, 0]}))
    assert cross_fitting.can_teach(line(gold=["a"], probs=[1, 2, 3]))


@pytest.mark.parametrize("hints_must_help", [False, True])
def test_no_method_needs_hints_once_fused_does_without(hints_must_help):
    labelled, later = run(100), run(100, seed=1, gold=None)
    for document in later:
        document.evidence.distracted = None
    (pool,) = survey((p, 1) for p in labelled + later)
    data = cross_fitting.training_set(
        pool, labelled, np.ones(100), "robust", hints_must_help=hints_must_help
    )
    fitted = cross_fitting.fit_methods(data, FITTED)
    hinted = [name for name, method in fitted.methods.items() if "distracted" in method.evidence()]
    assert hinted == ([] if hints_must_help else ["calidist", "fused"])
    assert list(fitted.left_out) == (["calidist"] if hints_must_help else [])
