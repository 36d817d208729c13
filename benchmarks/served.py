"""Measure `calibrated_api` against a real llama-server on loopback.

Needs llama.cpp's llama-server, and the public data sets in SECONDLOOK_DATA or on the hub.
Replies are cached in --folder, so a second run only repeats the arithmetic.
"""

import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy.special import softmax

from benchmarks.served_gguf import write_gguf
from harness_plugin import tasks
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.openai.served_model import ServedModel
from harness_plugin.backends.protocol import LanguageModel
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.method_table import SAMPLING_METHODS
from harness_plugin.core.questions import Question
from harness_plugin.core.records import Evidence, Prediction, ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.metrics import figures

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LETTERS = tuple("ABCDE")
SAMPLES = 15
TOLERANCE = 0.02
"""For a label's probability, where spelling is exact and no label is floored."""


@dataclass(frozen=True)
class Bench:
    port: int
    folder: Path

    def served(self, **arguments: Any) -> tuple[ServedModel, Settings]:
        settings, rest = Settings.take(arguments)
        model = ServedModel.load(
            settings,
            base_url=f"http://127.0.0.1:{self.port}/v1",
            cache=self.folder / "replies.db",
            num_concurrent=1,  # the server has one thread, and keeps its prompt cache this way
            **rest,
        )
        return model, settings


def parity(bench: Bench) -> None:
    """Label probabilities beside those of the local engine under the same chat template."""
    settings, _ = Settings.take({"methods": "softmax"})
    local = LocalModel.load(settings, pretrained=MODEL, dtype="float32")
    exact = {"spelling": "exact", "min_label_mass": 0}
    cases: list[tuple[str, list[Question], int, list[dict[str, Any]]]] = [
        ("commonsense_qa", commonsense_qa(50)[0], 1, [exact, {}]),
        ("civil_comments", _bundled("civil_comments", 12), 1, [exact, {}]),
        (
            "goemotions_ekman",
            _bundled("goemotions_ekman", 10),
            3,
            [exact | {"top_logprobs": 1000, "follow_ups": 8}, exact, {}, {"follow_ups": 0}],
        ),
    ]
    _head("task", "documents", "arguments", "largest gap", "median gap", "same answer", "floored")
    for task, questions, tokens, variants in cases:
        wanted = _probs(_evidence(local, [local.chat(question) for question in questions]))
        for arguments in variants:
            model, _ = bench.served(methods="softmax", max_tokens=tokens, **arguments)
            evidence = _evidence(model, questions)
            answered = [index for index, x in enumerate(evidence) if not x.failure]
            named = ",".join(f"{name}={value}" for name, value in arguments.items()) or "defaults"
            if not answered:
                _row(task, f"0 of {len(questions)}", named, *[""] * 4)
                continue
            got = _probs([evidence[index] for index in answered])
            gaps = np.abs(got - wanted[answered]).max(axis=1)
            floored = sum(x.floored or 0 for x in evidence)
            _row(
                task,
                f"{len(answered)} of {len(questions)}",
                named,
                f"{gaps.max():.4f}",
                f"{np.median(gaps):.4f}",
                (got.argmax(axis=1) == wanted[answered].argmax(axis=1)).sum(),
                f"{floored / got.size:.0%}",
            )
            if "spelling" in arguments and not floored and gaps.max() > TOLERANCE:
                raise click.ClickException(f"{task} differs by more than {TOLERANCE}.")


def baselines(bench: Bench, count: int) -> None:
    """CaliDist beside the sampling baselines. Each answer is one letter, so one token is read."""
    methods = ("softmax", "temperature", "calidist", *SAMPLING_METHODS)
    model, settings = bench.served(methods=methods, samples=SAMPLES, max_tokens=1, follow_ups=0)
    values = figures(_predictions(model, settings, count)).values
    _head("method", "accuracy", "ECE", "Brier", "AUROC", "requests", "tokens")
    for method in methods:
        purposes = {"sampling"} if method in SAMPLING_METHODS else {"softmax", method}
        _row(method, *_figures(values, method), *_spent(model, purposes))
    click.echo(f"\nFlip rate under hints: {values['flip_rate,calidist']:.3f}")


def stated(bench: Bench, count: int) -> None:
    """What the model says when it is asked for its confidence."""
    model, settings = bench.served(methods="verbalized+calidist", logprobs="off", distractors=1)
    predictions = _predictions(model, settings, count)
    _head("method", "accuracy", "ECE", "Brier", "AUROC", "requests", "tokens")
    values = figures(predictions).values
    _row("verbalized", *_figures(values, "verbalized"), *_spent(model, {"verbalized"}))
    evidence = [x.evidence for x in predictions if x.evidence]
    said = Counter(x.stated.confidence if x.stated else "unreadable" for x in evidence)
    flips = [y.answer != x.stated.answer for x in evidence if x.stated for y in x.distracted or ()]
    click.echo(f"\nStated: {dict(said)}. Hints read: {len(flips)}; flips: {sum(flips)}.")


def commonsense_qa(count: int) -> tuple[list[Question], list[str]]:
    """The first validation questions in lm-eval's wording, and their right letters."""
    if data := os.environ.get("SECONDLOOK_DATA"):
        lines = Path(data, "commonsense_qa", "validation.jsonl").read_bytes().splitlines()
        rows = [json.loads(line) for line in lines[:count]]
    else:
        from datasets import load_dataset

        rows = list(load_dataset("tau/commonsense_qa", split=f"validation[:{count}]"))
    questions = [
        Question(
            before="",
            text=f"Question: {row['question'].strip()}",
            after="".join(map("\n{}. {}".format, LETTERS, row["choices"]["text"])),
            cue="\nAnswer:",
            labels=LETTERS,
            continuations=tuple(f" {letter}" for letter in LETTERS),
        )
        for row in rows
    ]
    return questions, [row["answerKey"] for row in rows]


def _bundled(task: str, count: int) -> list[Question]:
    label_set = tasks.label_set(task)
    return [label_set.question(x["text"]) for x in tasks.documents(task, "validation")[:count]]


def _evidence(model: LanguageModel, questions: Sequence[Question]) -> list[Evidence]:
    found = dict(model.answer(questions))
    return [found[index] for index in range(len(questions))]


def _probs(evidence: Sequence[Evidence]) -> np.ndarray:
    return softmax(np.array([x.loglikelihoods for x in evidence], dtype=np.float64), axis=1)


def _predictions(model: ServedModel, settings: Settings, count: int) -> list[Prediction]:
    questions, gold = commonsense_qa(count)
    documents = [
        ScoredDocument(
            task="commonsense_qa",
            id=str(index),
            text=questions[index].prompt,
            labels=list(LETTERS),
            gold=[gold[index]],
            source=model.source("commonsense_qa"),
            evidence=evidence,
        )
        for index, evidence in enumerate(_evidence(model, questions))
    ]
    return predict(documents, settings).predictions


def _figures(values: dict[str, float], method: str) -> Iterator[str]:
    for metric in ("acc", "ece", "brier", "auroc"):
        value, error = values.get(f"{metric},{method}"), values.get(f"{metric}_stderr,{method}")
        yield (
            "undefined" if value is None else f"{value:.3f}" + f" ± {error or 0:.3f}" * bool(error)
        )


def _spent(model: ServedModel, purposes: set[str]) -> tuple[str, str]:
    """Requests and tokens, including those that an earlier run paid for."""
    costs = [book[name] for book in (model.usage.paid, model.usage.cached) for name in purposes]
    tokens = sum(cost.prompt_tokens + cost.output_tokens for cost in costs)
    return f"{sum(cost.replies for cost in costs):,}", f"{tokens:,}"


def _head(*names: str) -> None:
    click.echo()
    _row(*names)
    _row(*["---"] * len(names))


def _row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


@contextmanager
def llama_server(program: str, bench: Bench) -> Iterator[None]:
    weights, log = bench.folder / f"{MODEL.partition('/')[2]}.gguf", bench.folder / "server.log"
    if not weights.exists():
        write_gguf(MODEL, weights)
    # One slot for each sample, because llama.cpp allows no more choices in a request than that.
    options = f"--host 127.0.0.1 --port {bench.port} --threads 1 --ctx-size 2048 --kv-unified"
    options += f" --parallel {SAMPLES} --cache-ram 0 --no-webui"
    with log.open("w") as output:
        server = subprocess.Popen(
            [program, "--model", weights, *options.split()], stdout=output, stderr=output
        )
    try:
        # Its own log, not the port, says that it is up: another program may hold the port.
        while "listening on" not in log.read_text(errors="replace"):
            if server.poll() is not None:
                raise click.ClickException(f"llama-server did not start. See {log}.")
            time.sleep(0.2)
        yield
    finally:
        server.terminate()
        server.wait()


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["parity", "baselines", "stated"]))
@click.option("--llama-server", "program", default="llama-server", show_default=True)
@click.option("--port", default=18431, show_default=True)
@click.option("--folder", default="build/served", type=Path, show_default=True)
@click.option("--questions", default=300, show_default=True, help="For the baselines.")
def main(parts: tuple[str, ...], program: str, port: int, folder: Path, questions: int) -> None:
    if not shutil.which(program):
        raise click.ClickException(
            f"{program} was not found. Install conda-forge's llama.cpp, or give --llama-server."
        )
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(port, folder)
    with llama_server(program, bench):
        if not parts or "baselines" in parts:
            baselines(bench, questions)
        if not parts or "parity" in parts:
            parity(bench)
        if not parts or "stated" in parts:
            stated(bench, 25)


if __name__ == "__main__":
    main()
