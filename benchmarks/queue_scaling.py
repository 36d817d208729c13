"""How the time and memory of importing labels and of exporting grow with the rows.

Run as `python -m benchmarks.queue_scaling sqlite` or `... postgresql`. Each row is from a table of
eight columns. The times are the command's CPU time, with its start, and without the server's.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import click

from benchmarks.queue_speed import databases
from tests.review_queue.serving import SECONDLOOK
from tests.review_queue.support import line

COLUMNS = ["id", "text", "parent", "author", "language", "link", "likes", "posted"]


def write_files(folder: Path, rows: int) -> None:
    table = {"columns": COLUMNS, "text_column": "text", "id_column": "id"}
    with (folder / "lines.jsonl").open("w") as lines, (folder / "labels.csv").open("w") as labels:
        labels.write("id,text,label\n")
        for n in range(rows):
            text = f"Comment number {n} is about as long as comments tend to be online."
            fields = {name: f"{name} of {n}" for name in COLUMNS[2:]}
            lines.write(line(f"{n:07}", text=text, fields=fields, table=table) + "\n")
            labels.write(f"{n:07},{text},rude\n")


def measure(*arguments: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a command."""
    process = subprocess.Popen([SECONDLOOK, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--rows", default=200_000, type=click.IntRange(10), help="And a tenth of that.")
@click.option("--formats", default="jsonl,csv,xlsx")
def main(kind: str, rows: int, formats: str) -> None:
    with tempfile.TemporaryDirectory() as name, databases(kind, Path(name)) as new_database:
        folder = Path(name)
        commands = {
            "enqueue": ["enqueue", folder / "lines.jsonl"],
            "import": ["import", folder / "labels.csv"],
        } | {
            f"export {suffix}": ["export", "--all", "--out", folder / f"out.{suffix}"]
            for suffix in formats.split(",")
        }
        for size in (rows // 10, rows):
            write_files(folder, size)
            url = new_database()
            for what, arguments in commands.items():
                seconds, megabytes = measure(*arguments, "--db", url)
                print(f"{what}, {size:,} rows: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
