from harness_plugin.pipeline.queueing.calibrators import require_guarantee, too_few_texts


def test_a_task_that_is_too_small_for_a_proof_is_told_so_unless_it_needs_none(tmp_path):
    db, line = str(tmp_path / "queue.db"), {"labels": ["calm", "rude"]}
    assert "too few texts to prove anything" in too_few_texts(db, "tone", line, 100)
    assert too_few_texts(db, "tone", line, 1000) is None
    require_guarantee(db, "tone", False)
    assert too_few_texts(db, "tone", line, 100) is None
