"""The documents of the task `sample_comments`."""

import csv
from pathlib import Path

from datasets import Dataset


def load(**_: object) -> dict[str, Dataset]:
    path = Path(__file__).parents[1] / "comments.csv"
    with path.open(encoding="utf-8", newline="") as file:
        documents = [
            {"id": row["id"], "text": row["text"], "gold": [row["label"]]}
            for row in csv.DictReader(file)
        ]
    return {"test": Dataset.from_list(documents)}
