"""Documents per second beside stock `hf`, both in float32, on the same requests, in one run.

python -m benchmarks.speed [CASE ...]

Each timing is of `loglikelihood` on lm-eval's own requests, tokenising included, after a warm-up.
Stock `hf` is too slow to be given all the documents, so it gets an even sample of them by length,
at each batch size; its best counts. The data comes from SECONDLOOK_DATA.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import local_tasks
from harness_plugin.backends.hf.kernels import onednn_linear
from harness_plugin.harness.calibrated_hf import CalibratedHF
from harness_plugin.harness.evaluation import Run
from harness_plugin.harness.registration import TASKS

SMOL, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-base"
MODES = {
    "one pass": "softmax+debiased+semantic",
    "with trajectory": "softmax+debiased+semantic+trajectory",
    "all methods": None,
}


@dataclass(frozen=True)
class Case:
    model: str
    task: str
    documents: int
    stock_documents: int
    batch_sizes: tuple[int, ...]
    shots: int = 0
    repeats: int = 1


CASES = {
    "smol": Case(SMOL, "goemotions", 240, 12, (1, 4, 12, 36), repeats=2),
    "t5": Case(T5, "goemotions", 60, 3, (4, 14, 28), repeats=2),
    "mmlu": Case(SMOL, "mmlu_marketing", 32, 4, (1, 4), shots=5),
    "hellaswag": Case(SMOL, "hellaswag", 16, 4, (1, 4, 16)),
    "two-label": Case(SMOL, "civil_comments", 48, 24, (1, 4, 12)),
    "two-label-t5": Case(T5, "civil_comments", 24, 12, (1, 4, 12)),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def matrix_product_rates() -> str:
    inputs, weight = torch.randn(2048, 768), torch.randn(2048, 768)

    def rate(linear: Callable[..., object]) -> float:
        best = min(seconds(lambda: linear(inputs, weight)) for _ in range(20))
        return 2 * 2048 * 768 * 2048 / best / 1e9

    return (
        f"A plain 2048×768×2048 product in float32 on {torch.get_num_threads()} threads: "
        f"{rate(torch.nn.functional.linear):.0f} GFLOP/s by PyTorch's default kernel, "
        f"{rate(onednn_linear):.0f} by oneDNN."
    )


def count_flops(work: Callable[[], object]) -> int:
    """Matrix products and attention, as executed: padding counts, and skipped work does not."""

    def linear(inputs: Any, weight: Any, *_: Any, **__: Any) -> int:
        return 2 * int(np.prod(inputs)) * weight[0]

    def attention(query: Any, key: Any, *_: Any, **__: Any) -> int:
        return 4 * int(np.prod(query)) * key[2]

    kernels = {
        torch.ops.mkldnn._linear_pointwise: linear,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention,
    }
    with FlopCounterMode(display=False, custom_mapping=kernels) as counter:
        work()
    return counter.get_total_flops()


def load_task(manager: TaskManager, case: Case) -> tuple[Any, list[Any], int]:
    """The task with its requests built, and those of stock `hf`'s sample."""
    task = manager.load([case.task])["tasks"][case.task]
    task.set_config("num_fewshot", case.shots)
    task.set_fewshot_seed(0)
    task.build_all_requests(limit=case.documents)
    lengths = {x.doc_id: len(x.args[0]) for x in task.instances}
    ordered = sorted(lengths, key=lambda doc: lengths[doc])
    step = len(ordered) / case.stock_documents
    sample = {ordered[int((i + 0.5) * step)] for i in range(case.stock_documents)}
    return task, [x for x in task.instances if x.doc_id in sample], len(sample)


def measure(manager: TaskManager, case: Case) -> list[str]:
    task, sample, sampled = load_task(manager, case)
    loaded = CalibratedHF(case.model, device="cpu", dtype="float32")
    models = {
        mode: CalibratedHF(loaded.model, tokenizer=loaded.tokenizer, methods=methods)
        for mode, methods in MODES.items()
        if case.task == "goemotions" or mode != "with trajectory"
    }

    def run(model: CalibratedHF) -> list[tuple[float, bool]]:
        model.calibrated_run = Run({case.task: task})
        return model.loglikelihood(task.instances, disable_tqdm=True)

    answers: list[tuple[float, bool]] = []
    flops = count_flops(lambda: answers.extend(run(models["one pass"])))  # also the warm-up
    times = dict.fromkeys(models, float("inf"))
    for turn in range(case.repeats):
        for mode, model in models.items():
            if mode != "all methods" or turn == 0:
                times[mode] = min(times[mode], seconds(partial(run, model)))

    # Stock `hf` would replace flan-t5's output head; that changes its values, not its speed.
    loaded.model.tie_weights = lambda: None
    stock_rates, expected = {}, []
    for size in case.batch_sizes:
        stock = HFLM(loaded.model, tokenizer=loaded.tokenizer, batch_size=size)
        stock.loglikelihood(sample[:1], disable_tqdm=True)
        start = time.perf_counter()
        expected = stock.loglikelihood(sample, disable_tqdm=True)
        stock_rates[size] = sampled / (time.perf_counter() - start)
    best = max(stock_rates, key=lambda size: stock_rates[size])
    ours = dict(zip(map(id, task.instances), answers, strict=True))
    gap = max(abs(ours[id(x)][0] - value) for x, (value, _) in zip(sample, expected, strict=True))

    cells = [
        case.model.partition("/")[2],
        case.task + (f", {case.shots}-shot" if case.shots else ""),
        f"{stock_rates[best]:.2f} (batch {best})",
    ]
    for mode in MODES:
        rate = case.documents / times[mode] if mode in times else None
        cells.append(f"{rate:.1f} ({rate / stock_rates[best]:.1f}×)" if rate else "")
    return [*cells, f"{flops / times['one pass'] / 1e9:.0f}", f"{gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    logging.disable(logging.WARNING)

    with tempfile.TemporaryDirectory() as folder:
        paths = [TASKS]
        if data := os.environ.get("SECONDLOOK_DATA"):
            paths.append(local_tasks.write(Path(data), Path(folder)))
        manager = TaskManager(include_path=paths, include_defaults=not data)
        print(matrix_product_rates(), end="\n\n")
        header = ["model", "task", "stock `hf`", *MODES, "GFLOP/s", "largest gap"]
        print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
        for name in names:
            print("| " + " | ".join(measure(manager, CASES[name])) + " |")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
