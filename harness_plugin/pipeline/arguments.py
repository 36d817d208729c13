"""The options of `secondlook score` that are lists in one string, and its choice of labels."""

import csv
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness_plugin import tasks
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.core.settings import suggest
from harness_plugin.files.label_set_file import checked_label_set, read_label_set
from harness_plugin.files.spelling import quoted, tidy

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
    labels: str | Sequence[str] | None, task: str | None, path: Path | None, instruction: str | None
) -> LabelSet:
    """The label set that exactly one of the first three arguments names. Beside one of the others,
    a `task` that is not bundled is the name under which the queue keeps the verdicts."""
    if task is not None and task not in tasks.NAMES and (labels is None) != (path is None):
        if not tidy(task):
            raise SecondlookError("--task is empty. Fill it in, or leave it out.")
        label_set = choose_label_set(labels, None, path, instruction)
        return label_set.model_copy(update={"name": tidy(task)})
    if sum(choice is not None for choice in (labels, task, path)) != 1:
        raise SecondlookError(
            "Name the labels in exactly one way: --labels a,b,c, --label-set FILE, or --task "
            f"with one of {', '.join(tasks.NAMES)}."
        )
    if labels is not None:
        return from_names(labels.split(",") if isinstance(labels, str) else labels, instruction)
    label_set = tasks.label_set(task or "") if path is None else read_label_set(path)
    return instructed(label_set, instruction)


def from_names(names: Sequence[str], instruction: str | None = None) -> LabelSet:
    """A label set named after its question, so that every file scored with it is one task, and
    "yes, no" for two different questions is not."""
    labels = [name for name in map(tidy, names) if name]
    name = "-".join(labels)
    if instruction is not None or len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{fingerprint(tidy(instruction or ''), *labels)[:6]}"
    return instructed(checked_label_set({"name": name, "labels": labels}, "Labels"), instruction)


def with_harmless(label_set: LabelSet, harmless: str | None) -> LabelSet:
    if harmless is None:
        return label_set
    if (name := tidy(harmless)) not in label_set.names:
        raise SecondlookError(
            f"--harmless names {quoted(name)}, which is not one of the labels. "
            + suggest(name, label_set.names)
        )
    return label_set.model_copy(update={"harmless": name})


def instructed(label_set: LabelSet, instruction: str | None) -> LabelSet:
    if instruction is None:
        return label_set
    if not tidy(instruction):
        raise SecondlookError("The instruction is empty. Write a question, or leave it out.")
    if "{instruction}" not in label_set.template:
        raise SecondlookError(
            f"The template of {label_set.name} has no {{instruction}} to replace. "
            "Write your question in a label-set file."
        )
    return label_set.model_copy(update={"instruction": tidy(instruction)})
