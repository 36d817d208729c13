"""The result keys of release 0.1, which programs read by name."""

METHODS = ("softmax", "temperature", "debiased", "semantic", "calidist", "trajectory", "fused")
METRICS = ("acc", "macro_f1", "ece", "brier", "auroc", "aurc", "soft_brier")


def test_a_run_gives_every_released_key(run):
    results = run("civil_comments")
    pairs = [(metric, method) for metric in METRICS for method in METHODS]
    pairs += [("acc", "none"), ("flip_rate", "calidist"), ("fallback_rate", "semantic")]
    keys = {f"{metric}{error},{method}" for metric, method in pairs for error in ("", "_stderr")}
    assert keys - set(results["results"]["civil_comments"]) == set()
    assert set(METRICS) <= set(results["higher_is_better"]["civil_comments"])
    assert "left_out" in results
