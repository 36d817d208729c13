"""One call of lm-eval's `evaluate`: our checks before it, and our figures and files after it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import click
from lm_eval.api.task import Task
from lm_eval.evaluator_utils import _handle_back_comp

from harness_plugin.backends.hf import processes
from harness_plugin.backends.hints import with_hints
from harness_plugin.backends.needs import one_pass_methods
from harness_plugin.calibration.predicting import predict, unrouted_predictions
from harness_plugin.core.records import Distracted, Evidence, ScoredDocument, Source
from harness_plugin.harness.delivery import deliver, predictions_path, rescue
from harness_plugin.harness.results import add_figures, show_before_hints
from harness_plugin.harness.task import is_predict_only
from harness_plugin.harness.task_documents import Document, fixed_labels, is_multiple_choice
from harness_plugin.pipeline import queueing
from harness_plugin.pipeline.caching import Store
from harness_plugin.pipeline.screening import screened
from harness_plugin.pipeline.stages import Pipeline


@dataclass
class Run:
    tasks: dict[str, Task]
    """The multiple-choice ones."""
    groups: dict[str, set[str]] = field(default_factory=dict)
    """The names of each group's tasks."""
    samples: dict[str, list[int]] = field(default_factory=dict)
    store: Store[Any] | None = None
    """The database behind --use_cache, or else the run's journal."""
    splits: dict[str, object] = field(default_factory=dict)
    """Of every task, multiple-choice or not."""
    keys: dict[str, str] = field(default_factory=dict)
    """Each task's key in the results. lm-eval 0.5 puts its group's name before it."""
    sources: dict[str, Source] = field(default_factory=dict)
    path: Path | None = None
    """The predictions file."""
    scored: list[ScoredDocument] = field(default_factory=list)

    @classmethod
    def of(cls, call: Mapping[str, Any]) -> Self:
        """`call` holds all of `evaluate`'s arguments by name."""
        loaded = call["task_dict"]
        groups, tasks = (
            (loaded.get("groups", {}), loaded["tasks"])
            if "tasks" in loaded
            else _handle_back_comp(loaded)
        )
        # A task keeps its own name in the queue, unless the run has it twice.
        uses = Counter(task.task_name for task in tasks.values())
        names = {id(x): x.task_name if uses[x.task_name] == 1 else key for key, x in tasks.items()}
        keys, samples = {names[id(x)]: key for key, x in tasks.items()}, call["samples"] or {}
        return cls(
            tasks={names[id(task)]: task for task in tasks.values() if is_multiple_choice(task)},
            groups={
                name: {names.get(id(x), x.task_name) for x in group.get_all_tasks()}
                for name, group in groups.items()
            },
            samples={name: samples[key] for name, key in keys.items() if key in samples},
            store=getattr(call["lm"], "dbdict", None),
            splits={key: task.config.test_split for key, task in tasks.items()},
            keys=keys,
        )

    def begin(self, pipeline: Pipeline, output_path: str | None) -> None:
        """Refuse now what would otherwise fail after the scoring."""
        for name, task in self.tasks.items() if pipeline.calibrator else ():
            pipeline.check(name, fixed_labels(task), self.sources[name], self._widest_group(name))
        with processes.together():
            if processes.rank() == 0 and self.tasks:
                self.path = predictions_path(pipeline.settings, output_path)
                queueing.check(pipeline.settings)

    def scored_document(self, document: Document, evidence: Evidence) -> ScoredDocument:
        task = document.fields["task"]
        source, group = self.sources.get(task), self._widest_group(task)
        if document.question and document.question.plain_text:
            evidence = screened(evidence, document.fields["text"], self.tasks[task].blank_question)
        return ScoredDocument(**document.fields, source=source, group=group, evidence=evidence)

    def add_hints(self, answers: Iterable[tuple[int, list[Distracted]]]) -> None:
        """Each comes with the index of its document in `scored`."""
        for row, hinted in answers:
            document = self.scored[row]
            assert document.evidence
            evidence = with_hints(document.evidence, hinted)
            self.scored[row] = document.model_copy(update={"evidence": evidence})

    def show_one_pass(self, pipeline: Pipeline) -> None:
        """Print the figures of the methods that read no hints, which take most of a run."""
        methods = one_pass_methods(pipeline.settings)
        if methods and self._has_figures() and any(document.gold for document in self.scored):
            settings = pipeline.settings.model_copy(update={"methods": methods})
            predictions = predict(self.scored, settings, pipeline.calibrator).predictions
            show_before_hints(predictions, self.groups, methods)

    def finish(self, pipeline: Pipeline, results: dict[str, Any]) -> dict[str, Any]:
        if self.scored:
            try:
                predicted = pipeline.route(self.scored)
            except BaseException:
                rescue(unrouted_predictions(self.scored), self.path)
                raise
            if self._has_figures():
                add_figures(
                    results, predicted.predictions, self.groups, predicted.left_out, self.keys
                )
            deliver(predicted.predictions, pipeline.settings, self.path)
            for note in dict.fromkeys(predicted.notes.values()):
                click.echo(note, err=True)
        return results

    def _has_figures(self) -> bool:
        return not all(map(is_predict_only, self.tasks.values()))

    def _widest_group(self, task: str) -> str | None:
        """The largest group that holds `task`: its subtasks are fitted together."""
        holding = [group for group, tasks in self.groups.items() if task in tasks]
        return max(holding, key=lambda group: (len(self.groups[group]), -len(group)), default=None)
