"""The options of `secondlook score` that are lists in one string, and its choice of labels."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness_plugin import tasks
from harness_plugin.backends import own_labels
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.core.settings import suggest
from harness_plugin.files.label_set_file import checked_label_set, read_label_set
from harness_plugin.files.spelling import quoted, tidy
from harness_plugin.tasks.known_labels import harmless_among, with_known_questions

_LONGEST_NAME = 40
_WORDS = {"true": True, "false": False, "none": None}


def model_arguments(text: str) -> dict[str, Any]:
    """Read `name=value,name=value` or a JSON object, as lm-eval's --model_args does."""
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except ValueError as error:
            raise SecondlookError(f"--model-args is not a JSON object: {error}.") from None
    arguments: dict[str, Any] = {}
    # Only a comma before `name=` separates, so a value may be a sentence or a JSON object.
    for entry in filter(None, re.split(r",\s*(?=\w+\s*=)", text.strip().strip(","))):
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not equals or not name.isidentifier():
            raise SecondlookError("--model-args takes name=value pairs, with commas between them.")
        if name in arguments:
            raise SecondlookError(f"--model-args gives {name} twice. Remove one.")
        arguments[name] = _typed(value)
    return arguments


def _typed(value: str) -> Any:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1]
    with suppress(ValueError):
        return json.loads(value)
    return _WORDS.get(value.lower(), value)


def gold_map(text: str) -> dict[str, str]:
    """Read `0=fine,1=toxic`."""
    pairs = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    for old, _, new in pairs:
        if not (old.strip() and new.strip()):
            raise SecondlookError(
                f"--gold-map: {quoted(old + new)} is not a pair. Write 0=first,1=second."
            )
    return {tidy(old): tidy(new) for old, _, new in pairs}


def column_names(text: str | None) -> list[str] | None:
    """Read `parent,link`. A name that has a comma goes in double quotes, as in a CSV file."""
    if text is None:
        return None
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def choose_label_set(
    labels: str | None,
    task: str | None,
    path: Path | None,
    instruction: str | None,
    harmless: str | None = None,
) -> LabelSet:
    """The label set that exactly one of the first three arguments names. Beside one of the others,
    a `task` that is no bundled data set is the name under which the queue keeps the verdicts."""
    if task is not None and task not in tasks.NAMES and (labels is None) != (path is None):
        return _named(choose_label_set(labels, None, path, instruction, harmless), task)
    if sum(choice is not None for choice in (labels, task, path)) != 1:
        raise SecondlookError(
            "Name the labels in exactly one way: --labels a,b,c, --label-set FILE, or --task "
            f"with one of {', '.join(tasks.LABEL_SETS)}."
        )
    if labels is not None:
        return from_names(labels.split(","), instruction, harmless)
    if path is None or (str(path) in tasks.LABEL_SETS and not path.exists()):
        label_set = tasks.label_set(task or str(path or ""))
    else:
        label_set = read_label_set(path)
    return with_harmless(instructed(label_set, instruction), harmless)


def from_names(
    names: Sequence[str], instruction: str | None = None, harmless: str | None = None
) -> LabelSet:
    """A label set named after its question, so that every file scored with it is one task, and
    "yes, no" for two different questions is not."""
    labels = [name for name in map(tidy, names) if name]
    name = "-".join(labels)
    if instruction is not None or len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{fingerprint(tidy(instruction or ''), *labels)[:6]}"
    bare = with_harmless(checked_label_set({"name": name, "labels": labels}, "Labels"), harmless)
    return with_known_questions(bare) if instruction is None else instructed(bare, instruction)


def classifiers_own(
    model: str, arguments: Mapping[str, Any], task: str | None, harmless: str | None
) -> LabelSet | None:
    """A sequence classifier's labels, and None for any other model. Where they are too many to
    name the task, the model's name does."""
    if (labels := own_labels(model, arguments)) is None:
        return None
    name = "-".join(labels)
    if len(name) > _LONGEST_NAME:
        name = Path(str(arguments.get("pretrained", model))).resolve().name
    label_set = checked_label_set({"name": tidy(name), "labels": list(map(tidy, labels))}, model)
    harmless = harmless_among(label_set.names) if harmless is None else harmless
    return with_harmless(label_set if task is None else _named(label_set, task), harmless)


def with_harmless(label_set: LabelSet, harmless: str | None) -> LabelSet:
    if harmless is None:
        return label_set
    if (name := tidy(harmless)) not in label_set.names:
        raise SecondlookError(
            f"--harmless names {quoted(name)}, which is not one of the labels. "
            + suggest(name, label_set.names)
        )
    return checked_label_set(label_set.model_dump() | {"harmless": name}, "--harmless")


def instructed(label_set: LabelSet, instruction: str | None) -> LabelSet:
    """With one multiple-choice question, in place of its own or of its labels' questions."""
    if instruction is None:
        return label_set
    if not tidy(instruction):
        raise SecondlookError("The instruction is empty. Write a question, or leave it out.")
    if "{instruction}" not in label_set.template:
        raise SecondlookError(
            f"The template of {label_set.name} has no {{instruction}} to replace. "
            "Write your question in a label-set file."
        )
    labels = tuple(label.model_copy(update={"question": None}) for label in label_set.labels)
    return label_set.model_copy(update={"instruction": tidy(instruction), "labels": labels})


def _named(label_set: LabelSet, task: str) -> LabelSet:
    if not tidy(task):
        raise SecondlookError("--task is empty. Fill it in, or leave it out.")
    return label_set.model_copy(update={"name": tidy(task)})
