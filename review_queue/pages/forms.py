"""What every form that changes something has: a version, and a question before a grave step."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from flask import request


def fingerprint(value: object) -> str:
    """A short digest, by which a form can say what it showed without holding it."""
    return hashlib.blake2b(json.dumps(value, default=str).encode(), digest_size=8).hexdigest()


def version(values: Mapping[str, object]) -> str:
    """What a form that was made from these values holds in its field "version"."""
    return ".".join(map(fingerprint, values.values()))


def changed(values: Mapping[str, object]) -> list[str]:
    """The names of the values that differ from those from which the sent form was made."""
    then = request.form.get("version", "").split(".")[: len(values)]
    pairs = zip_longest(values, then)
    return [name for name, was in pairs if fingerprint(values[name]) != was]


@dataclass(kw_only=True)
class Question(Exception):
    """Raising it undoes the transaction, and shows a page that can send the same form again."""

    about: str
    """Names the step, so that a yes to one step is not taken for a yes to another."""
    title: str
    consequences: Sequence[str]
    yes: str
    no: str = "Cancel"
    back: str
    """Where a no leads."""

    def ask(self) -> None:
        """Return only if the sender has already said yes."""
        if request.form.get("confirmed") != self.about:
            raise self
