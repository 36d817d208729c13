from functools import partial
from multiprocessing import get_context

import pytest

from harness_plugin import SecondlookError
from harness_plugin.calibration import applying
from harness_plugin.calibration.predicting import predict
from harness_plugin.core import processes
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import write_predictions
from tests.synthetic import SOURCE, fitted, run


@pytest.fixture
def in_parts(monkeypatch):
    def switch():
        monkeypatch.setattr(applying, "_HELD_BYTES", 0)
        monkeypatch.setattr(applying, "_LINES_IN_A_PART", 17)
        monkeypatch.setattr(processes, "cores", lambda: 2)

    return switch


def apply(folder):
    told = applying.apply_calibrator(
        folder / "fitted.json", folder / "in.jsonl", folder / "out.jsonl", {}
    )
    return told, (folder / "out.jsonl").read_bytes()


@pytest.mark.parametrize(("limits", "start"), [((), None), (("--max-error", "0.15"), "spawn")])
def test_a_file_in_parts_gives_what_it_gives_whole(tmp_path, in_parts, monkeypatch, limits, start):
    """macOS and Windows spawn their processes, so everything must survive pickling."""
    pool = partial(processes.ProcessPoolExecutor, mp_context=get_context(start))
    monkeypatch.setattr(processes, "ProcessPoolExecutor", pool)
    fitted(tmp_path, run(600), *limits)
    one = predict(run(100, seed=1, gold=None), Settings(audit_rate=0.3)).predictions
    other = run(60, seed=2, task="other", always_review=["label1"])
    write_predictions(tmp_path / "in.jsonl", one[:50] + other + one[50:] + run(5))
    whole = apply(tmp_path)
    in_parts()
    assert apply(tmp_path) == whole
    assert set(whole[0]) == {"toy", "other"}


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (run(3, seed=2, source=SOURCE.model_copy(update={"model": "new"})), "see id '2-0'"),
        (run(3, seed=2, width=5), "evidence.hidden of '2-0' has another shape"),
        (run(3, seed=2, gold=["unknown"]), "in.jsonl, line 35: gold 'unknown'"),
    ],
)
def test_a_fault_in_a_later_part_is_named_and_nothing_is_written(
    tmp_path, in_parts, later, message
):
    fitted(tmp_path, run(200))
    write_predictions(tmp_path / "in.jsonl", run(34, seed=1) + later)
    in_parts()
    with pytest.raises(SecondlookError, match=message):
        apply(tmp_path)
    assert not (tmp_path / "out.jsonl").exists()
