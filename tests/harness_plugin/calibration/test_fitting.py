from harness_plugin.calibration.fitting import Goal, fit_pool
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.merging import GoldLabel, LabelledPool
from harness_plugin.core.pool import survey
from harness_plugin.files.predictions_file import to_line
from tests.synthetic import run


def test_fitting_leaves_its_inputs_as_they_are():
    predictions = run(60)
    before = list(map(to_line, predictions))
    (pool,) = survey((p, 1) for p in predictions)
    labels = [GoldLabel(p, weight=1, uniform=True) for p in predictions]
    given = LabelledPool(pool, labels, audits_open=0, partly_labelled=False)
    result = fit_pool(given, Goal(Limits(max_error=0.01)))
    assert {x.prediction.method for x in result.learned.held_out} == {"fused"}
    assert [to_line(x.prediction) for x in given.labels] == before
