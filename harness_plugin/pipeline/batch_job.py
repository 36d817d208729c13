"""`secondlook score`: check everything, answer each text once, then route, write and queue."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from harness_plugin.backends.hf import processes
from harness_plugin.backends.hf.processes import together
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import calibrate_stream
from harness_plugin.calibration.routing import first_round_advice
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.files.columns import Layout
from harness_plugin.files.documents import Documents
from harness_plugin.files.predictions_file import read_predictions, write_predictions
from harness_plugin.pipeline import queueing
from harness_plugin.pipeline.checkpoint import Checkpoint
from harness_plugin.pipeline.run_summary import Summary
from harness_plugin.pipeline.scorer import WINDOW, Scorer
from harness_plugin.pipeline.sharding import answer_shared


@dataclass(frozen=True, kw_only=True)
class Job:
    path: Path
    layout: Layout
    gold_map: Mapping[str, str]
    label_set: LabelSet
    out: Path
    settings: Settings
    model: str
    arguments: Mapping[str, Any]
    chat: bool


def score_file(job: Job) -> None:
    """Run the job. Under a launcher, every process calls this."""
    with ExitStack() as stack:
        with together():
            writer = _Writer(job, stack) if processes.rank() == 0 else None
        with together():
            scorer = Scorer(job.label_set, job.settings, job.model, job.arguments, chat=job.chat)
            count = writer.begin(scorer) if writer else 0
        share = -(-processes.gather(count)[0] // processes.world_size())
        windows = writer.windows() if writer else iter(())
        with scorer.run(share), writer.progress() if writer else nullcontext():
            while answer_shared(scorer, next(windows, []), writer.keep if writer else None):
                pass
        with together():
            if writer:
                writer.finish(scorer)


class _Writer:
    """The part of the first process. What can be refused is refused before the model loads."""

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self._job = job
        self._out = job.out.resolve()
        path = job.settings.calibrator
        self._calibrator = Calibrator.load(path) if path else None
        documents = Documents.read(job.path, job.label_set, job.layout, job.gold_map)
        self._documents = stack.enter_context(closing(documents))
        _say(f"Read {len(documents):,} texts from {job.path}.", *documents.notes)
        advice = first_round_advice(job.settings, len(documents))
        if advice and not any(document.gold for document in documents):
            _say(advice)
        self._finished = False
        self._checkpoint = Checkpoint(self._out)
        stack.callback(self._close)
        queueing.check(job.settings)

    def begin(self, scorer: Scorer) -> int:
        """Return how many documents have no answer yet."""
        scorer.check(self._calibrator)
        checkpoint = self._checkpoint
        checkpoint.begin(scorer.identity)
        self._done = sum(document.text in checkpoint for document in self._documents)
        if self._done:
            _say(f"Resuming: {self._done:,} of {len(self._documents):,} are scored already.")
        elif checkpoint.has_other_answers():
            _say("An unfinished run had another model, prompt or settings, so it is not resumed.")
        return len(self._documents) - self._done

    def progress(self) -> tqdm:
        self._progress = tqdm(
            desc="Scoring",
            total=len(self._documents),
            initial=self._done,
            unit="text",
            smoothing=0,
            mininterval=0.1 if sys.stderr.isatty() else 15,
        )
        return self._progress

    def windows(self) -> Iterator[list[str]]:
        """The texts that have no answer. Windows are cut by position in the file, so that a
        resumed run forms the same batches as an unbroken one."""
        documents = iter(self._documents)
        while window := list(islice(documents, WINDOW * processes.world_size())):
            texts = dict.fromkeys(document.text for document in window)
            if open_texts := [text for text in texts if text not in self._checkpoint]:
                yield open_texts

    def keep(self, text: str, evidence: Evidence) -> None:
        self._checkpoint.add(text, evidence)
        self._progress.update(self._documents.count(text))

    def finish(self, scorer: Scorer) -> None:
        # It brings in scipy.stats, which would double the wait for a bad file's refusal.
        from harness_plugin.calibration.route_counts import left_out_lines

        job, checkpoint = self._job, self._checkpoint
        draft = checkpoint.draft
        count = write_predictions(
            draft, (scorer.raw(x, checkpoint[x.text]) for x in self._documents)
        )
        routed, left_out = calibrate_stream(draft, job.settings, self._calibrator)
        summary = Summary()
        write_predictions(draft, map(summary.note, routed))
        try:
            if self._out.exists():
                shutil.copymode(self._out, draft)
            draft.replace(self._out)
        except OSError as error:
            raise SecondlookError(f"Cannot write {job.out}: {error.strerror}.") from None
        click.echo(f"Wrote {count:,} predictions for the task {job.label_set.name} to {job.out}.")
        for sentence in (*summary.lines(), *left_out_lines(left_out[job.label_set.name])):
            click.echo(sentence)
        out = shlex.quote(str(job.out))
        try:
            queued = queueing.enqueue(read_predictions(self._out), job.settings)
        except SecondlookError as error:
            advice = f"Once that is mended: secondlook enqueue {out}"
            if self._documents.has_id_column:
                advice += "\nIf ids clash because they are row numbers, add --id-column ''."
            raise SecondlookError(f"Nothing was queued. {error.message}\n{advice}") from None
        self._finished = True
        if queued:
            click.echo(queued)
        click.echo(f"To look at the results: secondlook report {out} --out report.html")

    def _close(self) -> None:
        if self._checkpoint.close(finished=self._finished):
            _say(f"The answers so far are in {self._checkpoint.folder}. Run this again to go on.")


def _say(*sentences: str) -> None:
    for sentence in sentences:
        click.echo(sentence, err=True)
