"""`secondlook score`: check everything, answer each text once, then route, write and queue."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from harness_plugin.backends import load_backend
from harness_plugin.backends.hf import processes
from harness_plugin.backends.hf.processes import together
from harness_plugin.backends.protocol import Backend, Task
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict_stream
from harness_plugin.calibration.route_counts import left_out_lines
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.files.documents import Documents
from harness_plugin.files.predictions_file import read_predictions, write_predictions
from harness_plugin.files.rows import Layout
from harness_plugin.pipeline import queueing
from harness_plugin.pipeline.caching import Cache
from harness_plugin.pipeline.checkpoint import Checkpoint
from harness_plugin.pipeline.run_summary import Summary
from harness_plugin.pipeline.stages import WINDOW, Pipeline, has_enough_gold


@dataclass(frozen=True, kw_only=True)
class Job:
    path: Path
    layout: Layout
    task: Task
    out: Path
    settings: Settings
    model: str
    arguments: Mapping[str, Any]
    import_gold: bool = False
    uniform: bool = False
    """Whether the imported gold labels are a uniform sample."""
    require_guarantee: bool | None = None
    """None leaves it as the task has it, which at first is yes."""


def score_file(job: Job) -> None:
    """Run the job. Under a launcher, every process calls this. Only the first reads and writes
    files, so the others may be on nodes that share no disk with it."""
    with ExitStack() as stack:
        with together():
            writer = _Writer(job, stack) if processes.rank() == 0 else None
        with together():
            backend = load_backend(job.model, job.settings, job.arguments)
            calibrator = writer.choose_calibrator(backend) if writer else None
        calibrator, will_fit = processes.gather((calibrator, bool(writer and writer.has_gold)))[0]
        with together():
            pipeline = Pipeline(backend, job.settings, calibrator, will_fit=will_fit)
            count = writer.begin(pipeline) if writer else 0
        share = -(-processes.gather(count)[0] // processes.world_size())
        with backend.reporting(share, job.task):
            if writer:
                writer.answer(pipeline)
            else:
                while texts := processes.gather(list[str]())[0]:
                    pipeline.answer(texts, job.task, Cache({}, ""), shared=True)
        with together():
            if writer:
                writer.finish(pipeline)


class _Writer:
    """The part of the first process. What can be refused is refused before the model loads."""

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self._job = job
        self._out = job.out.resolve()
        path = job.settings.calibrator
        self._calibrator = Calibrator.load(path) if path else None
        queueing.check_label_set(job.task.label_set, job.settings)
        documents = Documents.read(job.path, job.task.label_set, job.layout)
        self._documents = stack.enter_context(closing(documents))
        _say(f"Read {len(documents):,} texts from {job.path}.", *documents.notes)
        if job.import_gold and not any(document.gold for document in documents):
            raise SecondlookError(f"{job.path} has no gold labels to import. Add --gold-column.")
        label_set = job.task.label_set.model_copy(
            update={"show_columns": tuple(documents.show_columns)}
        )
        self._task, self._settings = replace(job.task, label_set=label_set), job.settings
        self.has_gold, self._finished = has_enough_gold(documents), False
        self._checkpoint = Checkpoint(self._out)
        stack.callback(self._close)
        queueing.check(job.settings)
        self._queued = job.settings.queue != "off"
        if self._queued:
            # The database libraries take half a second to import, and a refusal should not wait.
            from harness_plugin.pipeline.queueing.imports import new_task_warning

            _say(new_task_warning(queueing.database_url(job.settings), label_set.name, documents))
            if job.require_guarantee is not False and not self._calibrator:
                _say(self._too_few())

    def _too_few(self) -> str | None:
        from harness_plugin.pipeline.queueing.calibrators import too_few_texts

        label_set, db = self._task.label_set, queueing.database_url(self._settings)
        return too_few_texts(
            db, label_set.name, label_set.prediction_fields(), len(self._documents)
        )

    def choose_calibrator(self, backend: Backend) -> Calibrator | None:
        """The calibrator that the user named, or else the task's current one if it holds."""
        if self._queued and not self._calibrator:
            self._take_current_calibrator(backend)
        return self._calibrator

    def begin(self, pipeline: Pipeline) -> int:
        """Return how many documents have no answer yet."""
        self._cache = pipeline.cache(self._checkpoint, pipeline.source(self._job.task))
        self._done = sum(passage in self._cache for passage in self._passages())
        if self._done:
            _say(f"Resuming: {self._done:,} of {len(self._documents):,} are scored already.")
        elif self._checkpoint.has_answers_without(self._cache.prefix):
            _say(
                "An unfinished run had another model, prompt, settings or release of secondlook, "
                "so it is not resumed."
            )
        return len(self._documents) - self._done

    def answer(self, pipeline: Pipeline) -> None:
        """Send each window to the other processes, and then an empty one to end their work."""
        copies = self._documents.count
        with tqdm(
            desc="Scoring",
            total=len(self._documents),
            initial=self._done,
            unit="text",
            smoothing=0,
            mininterval=0.1 if sys.stderr.isatty() else 15,
        ) as bar:
            windows = self._windows(WINDOW * pipeline.backend.windows_at_once)
            while texts := processes.gather(next(windows, []))[0]:
                end = bar.n + sum(map(copies, texts))
                pipeline.answer(
                    texts,
                    self._job.task,
                    self._cache,
                    shared=True,
                    progress=lambda text: bar.update(copies(text)),
                )
                bar.update(end - bar.n)  # the other processes' shares

    def _windows(self, per_process: int) -> Iterator[list[str]]:
        """The texts that have no answer. Windows are cut by position in the file, so that a
        resumed run forms the same batches as an unbroken one."""
        passages = self._passages()
        while window := dict.fromkeys(islice(passages, per_process * processes.world_size())):
            if open_texts := [text for text in window if text not in self._cache]:
                yield open_texts

    def _passages(self) -> Iterator[str]:
        return (self._task.label_set.passage(x.text, x.fields) for x in self._documents)

    def finish(self, pipeline: Pipeline) -> None:
        job, draft, summary = self._job, self._checkpoint.draft, Summary()
        name = job.task.label_set.name
        read = partial(pipeline.scored, self._documents, self._task, self._cache)
        predicted = predict_stream(read, self._settings, self._calibrator)
        count = write_predictions(draft, map(summary.note, predicted.predictions))
        try:
            if self._out.exists():
                shutil.copymode(self._out, draft)
            draft.replace(self._out)
        except OSError as error:
            raise SecondlookError(f"Cannot write {job.out}: {error.strerror}.") from None
        click.echo(f"Wrote {count:,} predictions for the task {name} to {job.out}.")
        # A lead needs no account of methods, except of those asked for, or of `fused` with labels.
        expected = self._settings.methods or (("fused",) if summary.has_gold else ())
        missed = {x: why for x, why in predicted.left_out[name].items() if x in expected}
        held = self._require_guarantee() and not job.settings.calibrator
        notes = (*([] if held else predicted.notes.values()), *left_out_lines(missed))
        for sentence in (*summary.lines(routes=not held), *notes):
            click.echo(sentence)
        out = shlex.quote(str(job.out))
        try:
            queued = queueing.enqueue(read_predictions(self._out), job.settings)
        except SecondlookError as error:
            advice = f"Once that is mended: secondlook enqueue {out}"
            if self._documents.has_id_column:
                advice += "\nIf ids clash because they are row numbers, add --id-column ''."
            raise SecondlookError(f"Nothing was queued. {error.message}\n{advice}") from None
        for sentence in filter(None, chain([queued], self._after_enqueue())):
            click.echo(sentence)
        self._finished = True
        click.echo(f"To look at the results: secondlook report {out} --out report.html")

    def _require_guarantee(self) -> bool:
        if not self._queued:
            return False
        from harness_plugin.pipeline.queueing.calibrators import require_guarantee

        db, name = queueing.database_url(self._settings), self._task.label_set.name
        try:
            return require_guarantee(db, name, self._job.require_guarantee)
        except SecondlookError as error:
            raise SecondlookError(
                f"Nothing was queued. {error.message}\nOnce that is mended, run this again."
            ) from None

    def _take_current_calibrator(self, backend: Backend) -> None:
        from harness_plugin.pipeline.queueing.calibrators import current_calibrator

        settings, label_set = self._settings, self._task.label_set
        current = current_calibrator(queueing.database_url(settings), label_set.name)
        if current is None:
            return
        source, carry = backend.source_for(self._task), settings.carry_calidist
        try:
            current.calibrator.check(label_set.name, label_set.names, source, carry_calidist=carry)
        except SecondlookError:
            _say(
                "The task's calibrator is for another model, prompt or list of labels, so it is "
                "not used. Afterwards, `secondlook learn` fits a new one from the same verdicts."
            )
            return
        _say(f"Routing with the task's current calibrator, {current.digest}.")
        self._calibrator = current.calibrator

    def _after_enqueue(self) -> Iterator[str | None]:
        """Import the gold labels, and record how the task's next texts are to be scored."""
        if not self._queued:
            return
        from harness_plugin.pipeline.queueing.imports import import_gold
        from harness_plugin.pipeline.setups import remember_setup

        job, db = self._job, queueing.database_url(self._settings)
        if job.import_gold:
            name = job.task.label_set.name
            yield import_gold(db, name, self._documents, job.path, uniform=job.uniform)
        yield remember_setup(self._task, job.model, job.arguments, job.settings)

    def _close(self) -> None:
        if self._checkpoint.close(finished=self._finished):
            _say(f"The answers so far are in {self._checkpoint.folder}. Run this again to go on.")


def _say(*sentences: str | None) -> None:
    for sentence in filter(None, sentences):
        click.echo(sentence, err=True)
