"""Chat templates that hold an instruction of their own, or that open a thought."""

import json
import shutil

import pytest
import torch
import transformers
from click.testing import CliRunner

from cli import main
from harness_plugin import Classifier, SecondlookError, read_label_set, read_predictions, tasks
from tests.tiny import tokenizer

# Like Llama Guard 3's: given a string, it finds no parts in it, and shows an empty conversation.
GUARD = (
    "<|user|>Is this unsafe? {{ policy or 'No hate.' }}\n{% for m in messages %}"
    "{% for part in m.content | selectattr('type', 'equalto', 'text') %}"
    "User: {{ part.text | trim }}\n{% endfor %}{% endfor %}Say if it is safe.<|end|>"
)
THINKER = "{{ messages[0].content }}<|end|>{% if add_generation_prompt %}<think>\n{% endif %}"
TEXTS = ["you are kind", "safe", "hate speech"]
ARGUMENTS = {"chat_template_args": {"policy": "No spam."}, "answer_prefix": "\\n\\nSafety: "}


@pytest.fixture
def with_template(tiny, tmp_path):
    def folder(template):
        shutil.copytree(tiny(), tmp_path / "model")
        (tmp_path / "model" / "chat_template.jinja").write_text(template)
        return str(tmp_path / "model")

    return folder


@pytest.fixture
def guard_task(tmp_path):
    folder = tmp_path / "task"
    folder.mkdir()
    (folder / "labels.yml").write_text('name: guard\nlabels: [safe, unsafe]\ntemplate: "{text}"')
    rows = [{"id": x, "text": x, "gold": ["safe"]} for x in TEXTS]
    (folder / "texts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "guard.yaml").write_text(
        "task: guard\nclass: !function harness_plugin.harness.task.LabelSetTask\n"
        "label_set: labels.yml\ndataset_path: json\n"
        f"dataset_kwargs: {{data_files: {{test: {folder}/texts.jsonl}}}}"
    )
    return folder


@torch.no_grad()
def loglikelihood(folder, prompt, answer):
    model, words = transformers.AutoModelForCausalLM.from_pretrained(folder), tokenizer()
    start, ids = len(words.encode(prompt)), torch.tensor(words.encode(prompt + answer))
    steps = model(ids[None]).logits[0, start - 1 : -1].log_softmax(-1)
    return float(steps.gather(1, ids[start:, None]).sum())


def test_a_guard_model_reads_the_text_in_its_own_template(run, with_template, guard_task):
    model = with_template(GUARD)
    options = {"include": [guard_task], "apply_chat_template": True}
    in_lm_eval = run("guard", args={"pretrained": model} | ARGUMENTS, **options)["predictions"]
    given = 'distractors=3,chat_template_args={"policy": "No spam."},answer_prefix=\\n\\nSafety:'
    command = ["score", f"{guard_task}/texts.jsonl", "--label-set", f"{guard_task}/labels.yml"]
    command += ["--model", model, "--apply-chat-template", "--model-args", given]
    result = CliRunner().invoke(main, [*command, "--no-queue", "--out", "out.jsonl"])
    assert result.exit_code == 0, result.output

    for text, one, other in zip(TEXTS, in_lm_eval, read_predictions("out.jsonl"), strict=True):
        prompt = f"<|user|>Is this unsafe? No spam.\nUser: {text}\nSay if it is safe.<|end|>"
        expected = [loglikelihood(model, f"{prompt}\n\nSafety:", x) for x in (" safe", " unsafe")]
        assert one.source == other.source
        for found in (one, other):
            assert found.evidence.loglikelihoods == pytest.approx(expected, abs=1e-3)
        hints = [[x.confidence for x in found.evidence.distracted] for found in (one, other)]
        assert hints[0] == pytest.approx(hints[1], abs=1e-4)

    label_set = read_label_set(guard_task / "labels.yml")
    default = Classifier(label_set, model=model, apply_chat_template=True).score(TEXTS)
    assert default[0].source != in_lm_eval[0].source


def test_any_task_reaches_a_template_that_takes_only_parts(run, with_template):
    options = {"args": {"pretrained": with_template(GUARD)}, "apply_chat_template": True}
    for samples in run("quiz_one,generation", limit=1, **options)["samples"].values():
        assert samples[0]["doc"]["q"] in samples[0]["arguments"][0][0]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("Is it safe?", "does not put the user's text into the prompt"),
        ("{{ raise_exception('Name a guideline') }}", "failed: Name a guideline. Give it"),
    ],
)
def test_a_template_that_does_not_show_the_text_stops_the_run(
    run, with_template, template, message
):
    model = with_template(template)
    with pytest.raises(SecondlookError, match=message):
        run("quiz_one", args={"pretrained": model}, apply_chat_template=True)
    with pytest.raises(SecondlookError, match=message):
        Classifier(["a", "b"], model=model, apply_chat_template=True)


def test_a_thought_that_the_template_opens_is_closed(run, with_template):
    model, label_set = with_template(THINKER), tasks.label_set("civil_comments")
    options = {"args": {"pretrained": model}, "apply_chat_template": True, "limit": 1}
    results = run("civil_comments,generation", **options)
    prompts = {name: x[0]["arguments"][0][0] for name, x in results["samples"].items()}
    assert prompts["civil_comments"].endswith("<|end|><think>\n\n</think>\n\n")
    assert prompts["generation"].endswith("<|end|><think>\n")
    (one,) = results["predictions"]
    (other,) = Classifier(label_set, model=model, apply_chat_template=True).score([one.text])
    assert other.evidence.loglikelihoods == pytest.approx(one.evidence.loglikelihoods, abs=1e-4)
    # A calibrator that was fitted on answers from inside the thought no longer holds.
    assert one.source.prompt == other.source.prompt != label_set.fingerprint(chat=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"answer_prefix": "So: "}, "Apply the template"),
        ({"chat_template_args": "{policy"}, "must be a JSON object"),
        ({"chat_template_args": {"enable_thinking": True}, "apply_chat_template": True}, "thinks"),
    ],
)
def test_arguments_that_cannot_work_are_refused(tiny, arguments, message):
    with pytest.raises(SecondlookError, match=message):
        Classifier(["a", "b"], model=tiny(), **arguments)
