from harness_plugin.worker import learner
from review_queue.calibrators import history
from review_queue.db.models import Learning, StoredCalibrator
from tests.review_queue.posting import text
from tests.review_queue.receiver import eventually


def test_a_text_after_score_finds_a_cutoff_with_no_command(learning_team):
    team = learning_team
    team.score_file(100, "--model-args", "audit_rate=0", "--no-require-guarantee")
    team.start_worker()
    eventually(lambda: team.worker.step() or "tone" in team.worker._learner._not_before, 60)
    team.post(text(text="Thank you"))
    assert team.queue.item("a").proposal
    assert team.queue.count(StoredCalibrator) == 1


def test_a_leads_request_is_served_while_scoring_goes_on_and_a_failure_is_shown(
    learning_team, monkeypatch, tmp_path
):
    team, signal = learning_team, tmp_path / "go on"
    wait = f"while not os.path.exists({str(signal)!r}): time.sleep(0.01)"
    monkeypatch.setattr(learner, "_CHILD", f"import os, time\n{wait}\nraise MemoryError('full')")
    team.score_file(100)
    team.learn()
    with team.queue.database.write() as session:
        history.request_learning(session, team.queue.item("s0").task_id)
    team.start_worker()
    eventually(lambda: team.worker._learner._child)
    assert team.post(text())[0]["label"] == "calm"
    signal.touch()
    problems = eventually(lambda: team.platform.live()["problems"])
    assert problems == ["`learn` failed for the task 'tone'. MemoryError: full"]


def test_a_task_that_nobody_set_up_is_left_alone(learning_team):
    team = learning_team
    team.score_file(100, "--no-queue")
    team.run("enqueue", "out.jsonl")
    team.run("setup", "--labels", "ham,spam", "--model", "toy")
    team.start_worker()
    team.work()
    eventually(lambda: "ham-spam" in team.worker._learner._not_before)
    assert team.queue.count(Learning) == 0
