from harness_plugin.harness.results import results_table


def test_one_row_for_each_method():
    values = {
        "acc,softmax": 0.2184,
        "acc_stderr,softmax": 0.0061,
        "ece,softmax": 0.27,
        "flip_rate,calidist": 0.9,
        "acc,fused": 0.5,
    }
    assert results_table("moods", 1200, values).strip().splitlines() == [
        "moods: 1,200 documents with gold labels, ± one standard error",
        "| method  | acc ↑         | ece ↓ |",
        "| ------- | ------------- | ----- |",
        "| softmax | 0.218 ± 0.006 | 0.270 |",
        "| fused   | 0.500         | -     |",
    ]


def test_no_table_without_gold_labels():
    assert results_table("moods", 0, {"flip_rate,calidist": 0.9}) is None
