"""Documents per second beside stock `hf`, on the same lm-eval tasks, in one run.

python -m benchmarks.speed [CASE ...] [--mode MODE] [--int8] [--device cuda] [--shape qwen3-1.7b]

`scoring` is the time of answering lm-eval's requests, tokenising included. `whole` is that of
`simple_evaluate` with a loaded model and task index: requests, scoring, fitting and figures.
Stock `hf` is too slow to be given all the documents, so it gets an even sample of them by length,
at each batch size, and its best rate of scoring alone counts. The data comes from SECONDLOOK_DATA.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks import local_tasks, shapes, timings
from benchmarks.timings import Setup, Timing

SMOL, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-base"
THIS, RELEASE = "this", "release"
MODES: dict[str, dict[str, Any]] = {
    "one pass": {"methods": "softmax+debiased+semantic"},
    "no hints": {"distractors": 0},  # the evidence for a calibrator that reads no hints
    "all methods": {},
}


@dataclass(frozen=True)
class Case:
    model: str
    task: str
    documents: dict[str, int]
    """For each mode, on a CPU."""
    stock_documents: int
    batch_sizes: tuple[int, ...]
    shots: int = 0


CASES = {
    "smol": Case(SMOL, "goemotions", {"one pass": 600, "all methods": 240}, 12, (4, 12, 36)),
    "t5": Case(T5, "goemotions", dict.fromkeys(MODES, 64), 3, (14, 28)),
    "mmlu": Case(SMOL, "mmlu_marketing", {"one pass": 16, "all methods": 16}, 4, (1, 4), shots=5),
    "hellaswag": Case(SMOL, "hellaswag", {"one pass": 16, "all methods": 4}, 4, (4, 16)),
    "two-label": Case(SMOL, "civil_comments", {"one pass": 24, "all methods": 16}, 12, (1, 4)),
    "two-label-t5": Case(T5, "civil_comments", {"one pass": 16, "all methods": 8}, 6, (1, 4)),
}
HOST, COMMAND = "host", "command"
# On an accelerator, and for the host's time, whose batches are then about this large.
MANY_DOCUMENTS, MANY_FOR_STOCK, LARGE_BATCHES, HOST_BATCH = 1500, 200, (16, 64, 256), 250


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path, stack: ExitStack) -> None:
        self.options, self.folder = options, folder
        self.on_cpu = options.device == "cpu"
        self.dtype = options.dtype or ("float32" if self.on_cpu else "bfloat16")
        data = os.environ.get("SECONDLOOK_DATA")
        self.task_folder = local_tasks.write(Path(data), folder / "tasks") if data else None
        self.checkouts = {THIS: Path(__file__).resolve().parents[1]}
        if options.release:
            self.checkouts[RELEASE] = options.release.resolve()
        fresh = multiprocessing.get_context("spawn")
        self.workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, fresh, timings.use_checkout, (path,)))
            for name, path in self.checkouts.items()
        }

    def call(self, checkout: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.workers[checkout].submit(function, *arguments).result()

    def model(self, name: str, device: str, dtype: str) -> str:
        """`pretrained` for a model's name or a shape's."""
        if name not in shapes.SHAPES:
            return name
        if not (folder := self.folder / f"{name}-{dtype}").exists():
            self.call(THIS, shapes.save, name, folder, self.options.tokenizer, device, dtype)
        return str(folder)

    def documents(self, on_cpu: int) -> int:
        return self.options.documents or (on_cpu if self.on_cpu else MANY_DOCUMENTS)

    def rows(self, case: Case) -> Iterator[list[str]]:
        name, device = self.options.shape or case.model, self.options.device
        model = self.model(name, device, self.dtype)
        setup = Setup(model, device, self.dtype, case.task, case.shots, self.task_folder)
        task = case.task + (f", {case.shots}-shot" if case.shots else "")
        for checkout in () if self.on_cpu else self.workers:  # A GPU loads kernels on first use.
            self.call(checkout, timings.ours, setup, HOST_BATCH, {})
        stock: Timing | None = None
        modes = [mode for mode in case.documents if mode in (self.options.mode or MODES)]
        dtypes = [self.dtype, "int8"] if self.options.int8 else [self.dtype]
        for dtype, mode in product(dtypes, modes):
            count, mine = self.documents(case.documents[mode]), replace(setup, dtype=dtype)
            timed = {
                checkout: self.call(checkout, timings.ours, mine, count, MODES[mode])
                for checkout in self.workers
            }
            ours, count = timed[THIS], len(timed[THIS].loglikelihoods)
            if stock is None:
                stock, batch_size = self.best_stock(case, setup, ours)
            rate = len(stock.loglikelihoods) / stock.scoring
            row = [
                name.rpartition("/")[2],
                task,
                mode if dtype == self.dtype else f"{mode}, {dtype}",
                f"{count:,}",
                f"{rate:.2f} (batch {batch_size})",
            ]
            for seconds in (x for timing in timed.values() for x in (timing.scoring, timing.whole)):
                row.append(f"{count / seconds:.1f} ({count / seconds / rate:.1f}×)")
            if device.startswith("cuda"):
                busy = self.call(THIS, timings.gpu_seconds, setup, count, MODES[mode])
                row.append(f"{busy / ours.scoring:.0%}")
            yield [*row, f"{_largest_gap(ours, stock):.0e}"]

    def best_stock(self, case: Case, setup: Setup, ours: Timing) -> tuple[Timing, int]:
        ordered = sorted(ours.prompt_lengths, key=ours.prompt_lengths.__getitem__)
        count = min(len(ordered), case.stock_documents if self.on_cpu else MANY_FOR_STOCK)
        sample = sorted(ordered[int((i + 0.5) * len(ordered) / count)] for i in range(count))
        sizes = case.batch_sizes if self.on_cpu else LARGE_BATCHES
        timed = [(self.call(THIS, timings.stock, setup, sample, size), size) for size in sizes]
        return min(timed, key=lambda pair: pair[0].scoring)

    def header(self) -> list[str]:
        rates = ["scoring", "whole", "release: scoring", "release: whole"][: 2 * len(self.workers)]
        busy = ["GPU busy"] if self.options.device.startswith("cuda") else []
        return ["model", "task", "mode", "documents", "stock `hf`", *rates, *busy, "largest gap"]

    def host(self) -> str:
        count = self.options.documents or MANY_DOCUMENTS
        model = self.model("tiny", "cpu", "float32")
        setup = Setup(model, "cpu", "float32", "goemotions", 0, self.task_folder)
        each = {
            checkout: self.call(checkout, timings.host_seconds, setup, count, HOST_BATCH) / count
            for checkout in self.workers
        }
        sentence = f"The host's time for each of {count:,} GoEmotions comments with all methods"
        return _beside_release(sentence, each, lambda seconds: f"{1000 * seconds:.2f} ms")

    def command(self) -> str:
        name, count = self.options.shape or SMOL, self.documents(60)
        model = self.model(name, self.options.device, self.dtype)
        arguments = f"pretrained={model},device={self.options.device},dtype={self.dtype},queue=off"
        start_up = (
            "import harness_plugin as p, lm_eval.__main__ as m; p.register(); m.cli_evaluate()"
        )
        command = [sys.executable, "-c", start_up, "--model", "calibrated_hf"]
        command += ["--model_args", arguments, "--tasks", "goemotions", "--limit", str(count)]
        seconds = {}
        for checkout, path in self.checkouts.items():
            start = time.perf_counter()
            # With -c, Python imports from the folder that it runs in.
            done = subprocess.run(command, cwd=path, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SystemExit(done.stderr)
            seconds[checkout] = time.perf_counter() - start
        sentence = f"`lm_eval` from start to table, with {name} on {count:,} GoEmotions comments"
        return _beside_release(sentence, seconds, lambda value: f"{value:.1f} s")


def _largest_gap(ours: Timing, stock: Timing) -> float:
    return max(
        abs(one - other)
        for document, expected in stock.loglikelihoods.items()
        if document in ours.loglikelihoods
        for one, other in zip(ours.loglikelihoods[document], expected, strict=True)
    )


def _beside_release(what: str, seconds: dict[str, float], shown: Callable[[float], str]) -> str:
    if RELEASE not in seconds:
        return f"\n{what}: {shown(seconds[THIS])}."
    share = seconds[THIS] / seconds[RELEASE]
    return (
        f"\n{what}: {shown(seconds[THIS])}, {share:.2f} of the release's {shown(seconds[RELEASE])}."
    )


def _options() -> argparse.Namespace:
    names = [*CASES, COMMAND, HOST]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(names))
    parser.add_argument("--release", type=Path, help="another checkout, to time beside this one")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", help="float32 on a CPU, and else bfloat16")
    parser.add_argument("--mode", action="append", choices=MODES, help="only this one")
    parser.add_argument("--int8", action="store_true", help="also in int8, beside the same stock")
    parser.add_argument("--shape", choices=shapes.SHAPES, help="random weights for every case")
    parser.add_argument("--tokenizer", help="for random weights; without it, one is trained")
    parser.add_argument("--documents", type=int, help="in place of each case's own number")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(names):
        parser.error(f"unknown case {unknown.pop()!r}; choose from {', '.join(names)}")
    if options.release and not (options.release / "harness_plugin").is_dir():
        parser.error(f"{options.release} is not a checkout of secondlook")
    if options.release and options.int8:
        parser.error("--int8 is timed beside stock only, so leave out --release")
    # With one shape for all, T5's cases would repeat the others.
    options.cases = options.cases or [x for x in names if not (options.shape and "t5" in x)]
    return options


def main() -> None:
    options = _options()
    os.environ |= {"SECONDLOOK_AUTOLOAD": "0", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        benchmark = Benchmark(options, Path(folder), stack)
        if cases := [CASES[name] for name in options.cases if name in CASES]:
            header = benchmark.header()
            print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
        for row in (row for case in cases for row in benchmark.rows(case)):
            print("| " + " | ".join(row) + " |", flush=True)
        if COMMAND in options.cases:
            print(benchmark.command(), flush=True)
        if HOST in options.cases:  # last, because it changes how the workers allocate memory
            print(benchmark.host(), flush=True)


if __name__ == "__main__":
    main()
