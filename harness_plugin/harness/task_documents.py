"""A multiple-choice task's documents as questions, with their texts, labels and gold labels."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.task import Task

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.ids import content_ids
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.questions import Question
from harness_plugin.harness.task import LabelSetTask

_PROMPT_KEYS = ("doc_to_text", "doc_to_choice", "description", "gen_prefix", "target_delimiter")
_CUE_LINE = re.compile(r"\n+[^\n]{1,60}[:：]\s*\Z")
_CUE_WORDS = re.compile(r"(?<=[.?!\"'”)])\s+\w+( \w+){0,3}[:：]\s*\Z")
_OPTIONS = re.compile(r"\n(Options|Choices|Answer Choices):|\n\(?[Aa1][.):] ")
_SAMPLE = 8
"""How many of a task's first documents show what all of them have in common."""


@dataclass(frozen=True, slots=True)
class Document:
    instances: list[Instance]
    """lm-eval's request for each label."""
    question: Question | None
    """None where each choice has a prompt of its own, as in WinoGrande."""
    fields: dict[str, Any]
    """Those of its `ScoredDocument` that are known before the model runs."""


def is_multiple_choice(task: Task) -> bool:
    return task.OUTPUT_TYPE == "multiple_choice" and hasattr(task, "doc_to_choice")


def prompt_fingerprint(task: Task, call: Mapping[str, Any], template: Sequence[str]) -> str:
    """`Source.prompt` for `task` under `evaluate`'s arguments and the model's `chat_identity`."""
    chat = bool(call["apply_chat_template"])
    if isinstance(task, LabelSetTask) and not task.config.description:
        parts = [task.label_set.fingerprint(chat=chat)]
    else:
        config = task.dump_config()
        parts = [fingerprint(*(str(config.get(key)) for key in _PROMPT_KEYS), str(chat))]
    if shots := task.config.num_fewshot:
        parts.append(f"{shots} examples, in turns: {chat and call['fewshot_as_multiturn']}")
    if call["system_instruction"]:
        parts.append(call["system_instruction"])
    parts += template
    return parts[0] if len(parts) == 1 else fingerprint(*parts)


def fixed_labels(task: Task) -> list[str] | None:
    """The task's labels, or None where they differ by question."""
    if isinstance(task, LabelSetTask):
        return task.label_set.names
    found = {tuple(_names(_parts(task, doc)[0])) for doc in _first(task)}
    return list(found.pop()) if len(found) == 1 else None


def documents(name: str, task: Task, samples: Sequence[int] | None) -> list[Document]:
    """One for each document that lm-eval has built requests for."""
    by_document = defaultdict(list)
    for instance in task.instances:
        by_document[instance.doc_id].append(instance)
    build = _from_label_set if isinstance(task, LabelSetTask) else _from_any_task
    # lm-eval 0.4 counts the chosen documents from 0, and 0.5 gives their rows.
    rows = [] if by_document.keys() <= set(samples or ()) else sorted(set(samples or ()))
    places = [{"task": name, "doc_id": rows[number] if rows else number} for number in by_document]
    return list(build(task, list(by_document.values()), places))


def _from_label_set(
    task: LabelSetTask, groups: list[list[Instance]], places: list[dict[str, Any]]
) -> Iterator[Document]:
    label_set, blank = task.label_set, task.blank_question
    fields = label_set.prediction_fields()
    columns = (*label_set.show_columns, *label_set.template_fields)
    before, cue = blank.before.lstrip(), blank.cue.rstrip()
    continuations = tuple(instance.args[1] for instance in groups[0])
    few_shot = bool(task.config.num_fewshot)
    if few_shot and blank.parts:
        raise SecondlookError(
            f"Each label of {label_set.name} has a question of its own, which takes no examples. "
            "Leave --num_fewshot out."
        )
    # A chat template puts no space before an answer.
    space = continuations[0].removesuffix(blank.labels[0])
    for instances, place in zip(groups, places, strict=True):
        doc, prompt = instances[0].doc, instances[0].args[0]
        text = label_set.passage(doc["text"], doc)
        asked = (before + text + blank.after + cue).strip()  # chat templates may trim a turn
        start = prompt.rfind(asked, 0, len(prompt.removesuffix(task.end_of_turn)))
        if start < 0:
            raise SecondlookError(
                f"The chat template changes the text of {doc['id']!r}, or leaves it out of the "
                "prompt. Run the model without its template."
            )
        question = Question(
            before=prompt[:start] + before,
            text=text,
            after=blank.after,
            cue=cue + prompt[start + len(asked) :],
            labels=blank.labels,
            continuations=continuations,
            plain_text=True,
            examples=start if few_shot else 0,
            parts=tuple(
                x and _framed(x, prompt[:start], prompt[start + len(asked) :], space)
                for x in blank.parts
            ),
        )
        own = {"id": str(doc["id"]), "text": doc["text"], "gold": doc["gold"]}
        if kept := {name: doc[name] for name in columns if name in doc}:
            own["fields"] = json.loads(json.dumps(kept, default=str))  # such as dates
        yield Document(
            instances, question, {**fields, **own, **place, "gold_share": doc.get("share")}
        )


def _framed(part: Question, opening: str, ending: str, space: str) -> Question:
    """A label's own question, within what lm-eval put around the task's prompt."""
    return replace(
        part,
        before=opening + part.before.lstrip(),
        cue=part.cue.rstrip() + ending,
        continuations=tuple(space + label for label in part.labels),
    )


def _from_any_task(
    task: Task, groups: list[list[Instance]], places: list[dict[str, Any]]
) -> Iterator[Document]:
    several_prompts = getattr(task, "multiple_input", 0) or task.get_config("multiple_inputs")
    cue = "" if several_prompts else common_last_line([task.doc_to_text(x) for x in _first(task)])
    found = []
    for instances in groups:
        doc = instances[0].doc
        choices, text, target = _parts(task, doc)
        asked = len(instances)
        instances = instances[: len(choices)]  # mutual information asks again, without the prompt
        labels = _names(choices)
        if several_prompts:
            question, text = None, f"… {text}"
        else:
            question = split_prompt(
                instances[0].args[0],
                text,
                cue=cue,
                labels=[str(choice) for choice in choices],
                continuations=[instance.args[1] for instance in instances],
            )
            text = question.text + question.after
        if callable(task.config.process_results):
            target = _rewarded(task, doc, len(choices), asked)
        gold = [labels[index] for index in _gold(target, choices)]
        fields = {
            "text": text if text.strip() else "\n".join(labels),  # in BLiMP the choices are all
            "labels": labels,
            "gold": gold or None,
            "multi_label": len(gold) > 1 or None,
        }
        found.append(Document(instances, question, fields))
    contents = ("\n".join([x.fields["text"], *x.fields["labels"]]) for x in found)
    for document, place, key in zip(found, places, content_ids(contents), strict=True):
        yield replace(document, fields=document.fields | place | {"id": key})


def common_last_line(texts: Sequence[str]) -> str:
    """The line that ends each of several different texts, with its line break, or else ""."""
    lines = {match[0] if (match := re.search(r"\n[^\n]+\s*\Z", text)) else "" for text in texts}
    return lines.pop() if len(lines) == 1 and len(set(texts)) > 1 else ""


def split_prompt(
    prompt: str, asked: str, *, cue: str, labels: Sequence[str], continuations: Sequence[str]
) -> Question:
    """Cut `prompt` around `asked`, the document's own part of it.

    The last occurrence is the document's, so few-shot examples stay in `before`, and the end of a
    chat turn in the cue. `cue` is a last line that the task is known to use, or "".
    """
    core = asked.strip()  # chat templates may trim a turn
    start = prompt.rfind(core)
    if start < 0:
        start, core = 0, prompt
    cue = cue.rstrip()
    if cue and core.endswith(cue):
        end = len(core) - len(cue)
    else:
        match = _CUE_LINE.search(core) or _CUE_WORDS.search(core)
        end = match.start() if match else len(core)
    options = _OPTIONS.search(core, 0, end)
    middle = options.start() if options else end
    return Question(
        before=prompt[:start],
        text=core[:middle],
        after=core[middle:end],
        cue=prompt[start + end :],
        labels=tuple(labels),
        continuations=tuple(continuations),
    )


def _parts(task: Task, doc: dict[str, Any]) -> tuple[Sequence[Any], str, Any]:
    """A document's choices, its text and its target. Where each choice is a prompt of its own,
    the text is their common ending, and lm-eval 0.4 and 0.5 each keep these in other places."""
    choices, text, target = task.doc_to_choice(doc), task.doc_to_text(doc), task.doc_to_target(doc)
    if getattr(task, "multiple_input", 0):
        return choices, target, text
    return (text, choices[0], target) if isinstance(text, list) else (choices, text, target)


def _first(task: Task) -> list[dict[str, Any]]:
    docs = task.eval_docs
    return [docs[index] for index in range(min(_SAMPLE, len(docs)))]


def _names(choices: Sequence[Any]) -> list[str]:
    """Distinct, non-empty names: data sets do repeat a choice now and then."""
    seen: Counter[str] = Counter()
    names = []
    for choice in choices:
        name = str(choice).strip() or "(empty)"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _rewarded(task: Task, doc: dict[str, Any], choices: int, requests: int) -> list[int]:
    """The choices that a task's own scoring counts as right. Its target may be only one of them
    (TruthfulQA), or stand for nothing (CrowS-Pairs); without an `acc` there is no gold."""

    def accuracy(chosen: int) -> Any:
        responses = [(-0.01, True) if i == chosen else (-1e3, False) for i in range(requests)]
        return task.process_results(doc, responses).get("acc")

    scores = map(accuracy, range(choices))
    return [
        index
        for index, score in enumerate(scores)
        if isinstance(score, Real) and float(score) > 0.5
    ]


def _gold(target: Any, choices: Sequence[Any]) -> list[int]:
    """The right choices. A hidden test set's -1, or a target that is no choice, gives none."""
    found = []
    for value in target if isinstance(target, list) else [target]:
        if isinstance(value, Integral) and 0 <= int(value) < len(choices):
            found.append(int(value))
        elif isinstance(value, str) and value in choices:
            found.append(choices.index(value))
    return found
