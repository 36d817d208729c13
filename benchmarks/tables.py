"""Whether the time and memory of reading a table, `import` and `export` grow faster than its rows.

Run it as `python -m benchmarks.tables`. Add numbers of rows, such as `200 2000`, for other sizes,
and `--xlsx` to read a workbook as well, which takes three minutes more.
Each step runs on SQLite in a process of its own, and is timed from after its imports.
"""

import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing, redirect_stdout
from pathlib import Path

import openpyxl

import review_queue
from cli import main
from harness_plugin import LabelSet
from harness_plugin.files.documents import Documents
from harness_plugin.files.rows import Layout
from harness_plugin.pipeline.queueing import imports  # noqa: F401 - loaded before any timing

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
LABELS = LabelSet(name="t", labels=("praise", "question", "complaint", "spam", "insult", "threat"))
COLUMNS = ("id", "author", "parent", "text", "link", "likes", "date", "label")
STEPS = {
    "read CSV": "read {0}/in.csv",
    "read JSON Lines": "read {0}/in.jsonl",
    "read xlsx": "read {0}/in.xlsx",
    "`import`": "import {0}/in.csv --db sqlite:///{0}/queue.db",
    "`export --all` to CSV": "export --all --out {0}/out.csv --db sqlite:///{0}/queue.db",
}


def prepare(folder: Path, count: int, *, xlsx: bool) -> None:
    """Write a table of eight columns in each format, and queue a prediction for each row."""
    with (EXAMPLES / "comments.csv").open(encoding="utf-8") as file:
        samples = list(csv.DictReader(file))
    draw, book = random.Random(0), openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(COLUMNS)
    with (
        (folder / "in.csv").open("w", encoding="utf-8", newline="") as table,
        (folder / "in.jsonl").open("w", encoding="utf-8") as lines,
    ):
        writer = csv.writer(table)
        writer.writerow(COLUMNS)
        for n in range(count):
            reply, parent = draw.choices(samples, k=2)
            row = [f"{n:07}", f"user {n % 997}", parent["text"], f"{reply['text']} ({n})"]
            row += [f"https://example.org/{n}", str(n % 50), "2026-03-01", reply["label"]]
            writer.writerow(row)
            if xlsx:
                sheet.append(row)
            print(json.dumps(dict(zip(COLUMNS, row, strict=True))), file=lines)
    book.save(folder / "in.xlsx")
    answer = {
        "format": 1,
        "task": "t",
        "labels": LABELS.names,
        "label": "praise",
        "confidence": 0.9,
    }
    with closing(Documents.read(folder / "in.csv", LABELS)) as documents:
        predictions = (json.dumps(x._asdict() | answer | {"route": "accept"}) for x in documents)
        review_queue.enqueue(predictions, f"sqlite:///{folder}/queue.db")


def step(arguments: list[str]) -> None:
    """Print the step's seconds, and this process's peak megabytes."""
    start = time.perf_counter()
    if arguments[0] == "read":
        with closing(
            Documents.read(Path(arguments[1]), LABELS, Layout(encoding="utf-8"))
        ) as documents:
            sum(1 for _ in documents)
    else:
        with redirect_stdout(sys.stderr):
            main(arguments, standalone_mode=False)
    # getrusage would count the parent's peak as well.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(time.perf_counter() - start, int(peak) / 1024)


def compare(sizes: list[int], *, xlsx: bool) -> None:
    steps = {name: arguments for name, arguments in STEPS.items() if xlsx or "xlsx" not in name}
    cells: dict[str, list[str]] = {name: [] for name in steps}
    for count in sizes:
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), count, xlsx=xlsx)
            for name, arguments in steps.items():
                command = [sys.executable, "-m", __spec__.name, *arguments.format(folder).split()]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    raise SystemExit(done.stderr)
                seconds, megabytes = map(float, done.stdout.split())
                cells[name].append(f"{seconds:.1f} s, {megabytes:.0f} MB")
    print("| |", " | ".join(f"{count:,} rows" for count in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    sizes = [argument for argument in sys.argv[1:] if argument != "--xlsx"]
    if all(map(str.isdecimal, sizes)):
        compare([*map(int, sizes)] or [20_000, 200_000], xlsx="--xlsx" in sys.argv)
    else:
        step(sys.argv[1:])
