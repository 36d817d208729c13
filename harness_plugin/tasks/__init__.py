"""The bundled tasks: label sets, task definitions and their data."""

from pathlib import Path

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import suggest
from harness_plugin.files.label_set_file import read_label_set
from harness_plugin.tasks.data import READERS, Document

__all__ = ["LABEL_SETS", "MODERATION", "NAMES", "Document", "documents", "label_set"]

NAMES = tuple(READERS)
"""The tasks that have data."""
MODERATION = "moderation"
LABEL_SETS = (MODERATION, *NAMES)


def label_set(name: str) -> LabelSet:
    """A bundled task's labels and prompt."""
    if name not in LABEL_SETS:
        raise SecondlookError(f"There is no bundled task {name!r}. {suggest(name, LABEL_SETS)}")
    # The ambiguous comments are a subset, asked about in the same words.
    path = Path(__file__).parent / "label_sets" / f"{name.removesuffix('_ambiguous')}.yaml"
    return read_label_set(path).model_copy(update={"name": name})


def documents(name: str, split: str) -> list[Document]:
    """A bundled task's labelled texts, from `SECONDLOOK_DATA` or else the hub."""
    if name not in NAMES:
        raise SecondlookError(f"There are no bundled texts for {name!r}. {suggest(name, NAMES)}")
    splits = ("train", "validation", "test")
    if split not in splits:
        raise SecondlookError(f"{name} has no split {split!r}. {suggest(str(split), splits)}")
    return READERS[name](split)
