"""What `secondlook score` promises, on a tiny random model: flat memory, the same predictions
after SIGKILL, and quick refusals. Run it as `python -m benchmarks.score`."""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from harness_plugin import read_predictions

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def command(file: str, out: str, *options: str) -> list[str]:
    program = str(Path(sys.executable).with_name("secondlook"))
    labels = ["--labels", "praise,question,complaint,spam,insult,threat"]
    output = ["--out", out, "--db", f"sqlite:///{out}.db"]
    return [program, "score", file, *labels, "--model", "model", *output, *options]


def write_rows(count: int) -> str:
    with (EXAMPLES / "comments.csv").open(encoding="utf-8") as file:
        samples = list(csv.DictReader(file))
    with Path(f"{count}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for number, row in enumerate(random.Random(0).choices(samples, k=count)):
            writer.writerow([f"{row['text']} ({number})", row["label"]])
    return file.name


def peak_megabytes(arguments: list[str]) -> float:
    with Path("log").open("w") as log:
        process = subprocess.Popen(arguments, stdout=log, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(Path("log").read_text())
    return usage.ru_maxrss / 1024


def memory() -> None:
    for count in (1_000, 10_000):
        file = write_rows(count)
        unlabelled = peak_megabytes(command(file, f"{count}.jsonl", "--gold-column", ""))
        labelled = peak_megabytes(command(file, f"{count}-labelled.jsonl"))
        print(f"{count:>6,} rows: {unlabelled:.0f} MB, or {labelled:.0f} MB with gold labels")


def resuming() -> None:
    arguments = command("1000.csv", "killed.jsonl", "--gold-column", "")
    log = Path("killed.jsonl.partial/answers.db-wal")
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size > 3_900_000):
            time.sleep(0.05)
        process.kill()
    said = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    print(*(line for line in said.splitlines() if line.startswith("Resuming")))
    pairs = list(zip(*map(read_predictions, ("1000.jsonl", "killed.jsonl")), strict=True))
    same = sum((a.id, a.label, a.route) == (b.id, b.label, b.route) for a, b in pairs)
    gap = max(abs(a.confidence - b.confidence) for a, b in pairs)
    print(f"{same:,} of {len(pairs):,} have the same id, label and route; largest gap {gap:.1e}")


def refusals() -> None:
    Path("oversized.csv").write_bytes(b"id,text\n1," + b"x" * 200_000_000)
    Path("binary.csv").write_bytes(random.Random(0).randbytes(200_000_000))
    for file in ("oversized.csv", "binary.csv"):
        start = time.perf_counter()
        said = subprocess.run(command(file, "none.jsonl"), capture_output=True, text=True).stderr
        print(f"200 MB, {time.perf_counter() - start:.1f} s: {said.strip()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: on Linux a child's peak memory starts from its parent's.
        build = "import sys; from tests.tiny import save; save('llama', sys.argv[1])"
        subprocess.run([sys.executable, "-c", build, f"{folder}/model"], check=True)
        with chdir(folder):
            memory()
            resuming()
            refusals()
