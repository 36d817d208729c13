"""lm-eval's `evaluate` with one of our models: checks before, and our figures and files after."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from lm_eval.api.model import CacheHook, CachingLM
from lm_eval.evaluator_utils import _handle_back_comp

from harness_plugin.backends.hf import processes
from harness_plugin.calibration.predicting import calibrate
from harness_plugin.harness.calibrated import Run
from harness_plugin.harness.delivery import deliver, predictions_path, rescue
from harness_plugin.harness.results import add_figures
from harness_plugin.harness.task_documents import (
    fixed_labels,
    is_multiple_choice,
    prompt_fingerprint,
)
from harness_plugin.pipeline import queueing


def evaluate_calibrated(
    evaluate: Callable[..., Any], call: Mapping[str, Any], output_path: str | None
) -> Any:
    """`call` holds all of `evaluate`'s arguments by name."""
    given, loaded = call["lm"], call["task_dict"]
    lm, cache = (given.lm, given.dbdict) if isinstance(given, CachingLM) else (given, None)
    groups, tasks = (
        (loaded.get("groups", {}), loaded["tasks"])
        if "tasks" in loaded
        else _handle_back_comp(loaded)
    )
    members = {name: {x.task_name for x in group.get_all_tasks()} for name, group in groups.items()}
    run = Run(
        tasks={name: task for name, task in tasks.items() if is_multiple_choice(task)},
        samples=call["samples"] or {},
        cache=cache,
    )
    template = getattr(lm, "chat_template_args", {})
    sources = {
        name: lm.source(prompt_fingerprint(task, call, template))
        for name, task in run.tasks.items()
    }
    group_of = {name: _widest(name, members) for name in run.tasks}

    settings, writer = lm.settings, processes.rank() == 0
    path = None
    for name, task in run.tasks.items() if lm.calibrator else ():
        lm.calibrator.check(
            name,
            fixed_labels(task),
            sources[name],
            group=group_of[name],
            carry_calidist=settings.carry_calidist,
        )
    with processes.together():
        if writer and run.tasks:
            path = predictions_path(settings, output_path)
            queueing.check(settings)

    with _running(lm, run):
        results = evaluate(**{**call, "lm": lm})
    if not writer:
        return None
    if run.predictions:
        for prediction in run.predictions:
            prediction.source, prediction.group = (
                sources[prediction.task],
                group_of[prediction.task],
            )
        try:
            left_out = calibrate(run.predictions, settings, lm.calibrator)
        except BaseException:
            rescue(run.predictions, path)
            raise
        add_figures(results, run.predictions, members, left_out)
        deliver(run.predictions, settings, path)
    return results


def _widest(task: str, members: Mapping[str, set[str]]) -> str | None:
    """The largest group that holds `task`: its subtasks are fitted together."""
    holding = [group for group, tasks in members.items() if task in tasks]
    return max(holding, key=lambda group: (len(members[group]), -len(group)), default=None)


@contextmanager
def _running(lm: Any, run: Run) -> Iterator[None]:
    """To lm-eval, each process is the only one, and nothing is cached: `Calibrated` does both."""
    during = {"calibrated_run": run, "_rank": 0, "_world_size": 1, "cache_hook": CacheHook(None)}
    with ExitStack() as changes:
        changes.enter_context(patch.multiple(lm, **during))
        for task in run.tasks.values() if hasattr(lm, "answer_at_once") else ():
            build = partial(_build_without_thinking, lm, task.build_all_requests)
            changes.enter_context(patch.object(task, "build_all_requests", build))
        yield


def _build_without_thinking(lm: Any, build: Callable[..., None], **options: Any) -> None:
    """Only for multiple-choice tasks: generation keeps the chat template's own default."""
    if options["apply_chat_template"]:
        options["tokenizer_name"] += "-no-thinking"  # --cache_requests must not give these to `hf`
    with lm.answer_at_once():
        build(**options)
