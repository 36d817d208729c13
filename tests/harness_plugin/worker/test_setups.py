from pathlib import Path

from harness_plugin import Label, LabelSet
from harness_plugin.backends.protocol import Task
from harness_plugin.core.settings import Settings
from harness_plugin.pipeline.queueing.arrivals import stored_setups
from harness_plugin.pipeline.setups import Setup, remember_setup


def stored(task="tone"):
    content, backlog = stored_setups(None)[task]
    return Setup.read(content), backlog


def test_score_says_when_it_changes_the_setup(team):
    assert "secondlook work" not in team.score_file(5, "--no-queue")
    assert "No task is set up" in team.run("setup")
    assert "secondlook work" in team.score_file(5, "--model-args", "methods=softmax+temperature")
    assert "secondlook work" not in team.score_file(
        6, "--model-args", "methods=softmax+temperature"
    )
    assert stored()[0].arguments == {"methods": ["softmax", "temperature"]}


def test_a_label_set_comes_back_whole_and_no_key_is_stored(team):
    labels = (Label(name="a", answer="yes", synonyms=("y",), always_review=True), Label(name="b"))
    label_set = LabelSet(name="tone", labels=labels, max_miss={"a": 0.1}, show_columns=("link",))
    settings = Settings(queue="sqlite:///secondlook.db", top_k=5)
    arguments = {"token": "hf_hunter2", "add_bos_token": True}
    remember_setup(Task(label_set, chat=True), "org/model", arguments, settings)
    setup, _ = stored()
    assert (setup.task, setup.model) == (Task(label_set, chat=True), "org/model")
    assert setup.arguments == {"top_k": 5, "add_bos_token": True}

    said = remember_setup(Task(label_set), "x", {"extra_body": {"api-key": "hunter2"}}, settings)
    assert "seems to hold a key" in said and stored()[0] == setup
    assert "api_key is not stored" in team.set_up("api_key=hunter2")
    assert not any(b"hunter2" in path.read_bytes() for path in Path().glob("secondlook.db*"))


def test_setup_changes_only_what_is_given(team):
    team.set_up("name=first", "--apply-chat-template")
    first, backlog = stored()
    assert (first.chat, backlog) == (True, 50_000)
    team.run("setup", "--task", "tone", "--max-backlog", "7")
    assert stored() == (first, 7)
    team.run("setup", "--task", "tone", "--model", "org/other", "--instruction", "Is it rude?")
    setup, backlog = stored()
    assert (setup.arguments, setup.label_set.instruction, backlog) == ({}, "Is it rude?", 7)
    team.run("setup", "--task", "goemotions")
    assert team.run("setup").splitlines() == [
        "The task goemotions has 28 labels, and is scored by google/flan-t5-base. "
        "Its backlog may be 50,000 texts.",
        "The task tone has 2 labels, and is scored by org/other. Its backlog may be 7 texts.",
    ]


def test_a_bad_setup_is_refused(team):
    for options, words in (
        (["--model", "toy"], "Name the labels"),
        (["--task", "tones"], "tones"),
        (["--labels", "a,b", "--model-args", "audit_rate=2"], "a share from 0 to 1"),
        (["--labels", "a,b", "--model-args", "queue=off"], "--db"),
        (["--labels", "a,b", "--calibrator", "missing.json"], "Cannot read the calibrator"),
    ):
        assert words in team.run("setup", *options, status=1)
    assert stored_setups(None) == {}
