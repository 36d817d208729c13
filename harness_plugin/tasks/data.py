"""Reading the bundled tasks' data sets, from a folder or from the Hugging Face hub."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.ids import content_ids

# In the order of the data set's label indices (Demszky et al. 2020), each with the Ekman class
# that its authors put it in.
EMOTIONS = {
    "admiration": "joy",
    "amusement": "joy",
    "anger": "anger",
    "annoyance": "anger",
    "approval": "joy",
    "caring": "joy",
    "confusion": "surprise",
    "curiosity": "surprise",
    "desire": "joy",
    "disappointment": "sadness",
    "disapproval": "anger",
    "disgust": "disgust",
    "embarrassment": "sadness",
    "excitement": "joy",
    "fear": "fear",
    "gratitude": "joy",
    "grief": "sadness",
    "joy": "joy",
    "love": "joy",
    "nervousness": "fear",
    "optimism": "joy",
    "pride": "joy",
    "realization": "surprise",
    "relief": "joy",
    "remorse": "sadness",
    "sadness": "sadness",
    "surprise": "surprise",
    "neutral": "neutral",
}
_EMOTION_AT = dict(enumerate(EMOTIONS))

Row = dict[str, Any]


class Document(TypedDict):
    id: str
    text: str
    gold: list[str]
    share: NotRequired[float]
    """The share of raters who chose the second of two labels."""


def _goemotions(split: str) -> list[Document]:
    rows = _rows(
        hub=("google-research-datasets/go_emotions", "simplified", split),
        file=f"goemotions/{'dev' if split == 'validation' else split}.tsv",
        layout="the authors' TSV: text, comma-separated label indices and id, with no header",
        parse=_goemotions_row,
    )
    return [
        Document(id=row["id"], text=row["text"], gold=[_EMOTION_AT[i] for i in row["labels"]])
        for row in rows
    ]


def _goemotions_row(line: str) -> Row:
    text, indices, identifier = line.split("\t")
    if text.startswith('"') and text.endswith('"') and '""' in text:
        text = text[1:-1].replace('""', '"')  # quoted only where the text has quotes of its own
    labels = [int(index) for index in indices.strip('"').split(",")]
    if not set(labels) <= set(_EMOTION_AT):
        raise ValueError(f"the label indices {indices} are not all from 0 to 27")
    return {"text": text, "labels": labels, "id": identifier.strip()}


def _ekman(split: str) -> list[Document]:
    found = _goemotions(split)
    for document in found:
        document["gold"] = sorted({EMOTIONS[name] for name in document["gold"]})
    return found


def _civil_comments(split: str) -> list[Document]:
    rows = _rows(
        hub=("google/civil_comments", None, split),
        file=f"civil_comments/{split}.jsonl",
        layout='JSON Lines with "text", and "toxicity" from 0 to 1',
        parse=_civil_comments_row,
    )
    # The hub stores float32, in which 0.3 lies above 0.3 and 0.7 below 0.7.
    pairs = [(row["text"], round(row["toxicity"], 6)) for row in rows]
    return [
        Document(id=key, text=text, gold=["toxic" if share >= 0.5 else "not toxic"], share=share)
        for key, (text, share) in zip(content_ids(text for text, _ in pairs), pairs, strict=True)
    ]


def _civil_comments_row(line: str) -> Row:
    row = json.loads(line)
    if not isinstance(row["text"], str) or not 0 <= row["toxicity"] <= 1:
        raise ValueError("the text or the toxicity is not possible")
    return row


def _ambiguous(split: str) -> list[Document]:
    return [document for document in _civil_comments(split) if 0.3 <= document["share"] <= 0.7]


READERS: dict[str, Callable[[str], list[Document]]] = {
    "goemotions": _goemotions,
    "goemotions_ekman": _ekman,
    "civil_comments": _civil_comments,
    "civil_comments_ambiguous": _ambiguous,
}


def _rows(
    *, hub: tuple[str, str | None, str], file: str, layout: str, parse: Callable[[str], Row]
) -> Iterable[Row]:
    repository, config, split = hub
    if folder := os.environ.get("SECONDLOOK_DATA"):
        return _read(Path(folder).expanduser() / file, layout, parse)

    import datasets

    try:
        return datasets.load_dataset(repository, config, split=split)
    except Exception as error:  # the hub client's errors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise SecondlookError(
            f"Cannot get the data set {repository} from huggingface.co: {cause}\n"
            f"Connect to the hub, or fetch the data elsewhere and set SECONDLOOK_DATA to a folder "
            f"that holds {file} ({layout})."
        ) from None


def _read(path: Path, layout: str, parse: Callable[[str], Row]) -> list[Row]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise SecondlookError(
            f"Cannot read {path}: {cause}. Put the file there ({layout}), correct "
            "SECONDLOOK_DATA, or unset it to read from huggingface.co."
        ) from None
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                rows.append(parse(line))
        except (ValueError, KeyError, TypeError) as error:
            raise SecondlookError(
                f"{path}, line {number}: {error!r}. The file must be {layout}."
            ) from None
    if not rows:
        raise SecondlookError(f"{path} is empty. It must be {layout}.")
    return rows
