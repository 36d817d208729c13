from collections import namedtuple
from contextlib import closing

import pytest

from harness_plugin.core.label_set import Label, LabelSet
from harness_plugin.files.documents import Documents
from harness_plugin.files.rows import Layout

LABELS = LabelSet(
    name="forum",
    labels=(
        "fine",
        Label(name="spam", synonyms=("advert",)),
        Label(name="hate speech", answer="hate"),
    ),
)


Core = namedtuple("Core", "id text gold")


class Found(list):
    notes = ""


@pytest.fixture
def read(tmp_path):
    """Write `content`, if any, to a file of that name, and read its (id, text, gold) rows."""

    def read(content, name="in.csv", labels=LABELS, **layout):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with closing(Documents.read(path, labels, Layout(**layout))) as documents:
            found = Found(Core(*document[:3]) for document in documents)
            found.documents, found.shown = list(documents), documents.show_columns
            found.notes = " ".join(documents.notes)
        return found

    return read
