"""Adding secondlook to lm-eval. Each step takes the module of lm-eval that it changes, does
nothing the second time, and imports nothing heavy: any other model's run pays nothing."""

import inspect
import sys
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from harness_plugin.core.errors import SecondlookError

MODELS = {
    "calibrated_hf": "harness_plugin.harness.calibrated_hf:CalibratedHF",
    "calibrated_api": "harness_plugin.harness.calibrated_api:CalibratedAPI",
}
TASKS = Path(__file__).parents[1] / "tasks" / "definitions"


def register_all() -> None:
    add_models(import_module("lm_eval.models"))
    add_tasks(import_module("lm_eval.tasks.manager"))
    add_results(import_module("lm_eval.evaluator"))


def add_models(_models: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    for name, target in MODELS.items():
        if name not in model_registry:
            model_registry.register(name, target=target)


def add_tasks(manager: ModuleType) -> None:
    """Index our tasks with lm-eval's own, where a user's `include_path` overrides them."""
    index = manager.TaskIndex
    if _is_ours(index.build):
        return
    build, defaults = index.build, Path(str(manager.__file__)).parent

    @wraps(build)
    def build_with_ours(paths: Any, **options: Any) -> Any:
        paths = list(paths)
        return build([TASKS, *paths] if defaults in paths else paths, **options)

    index.build = staticmethod(build_with_ours)


def add_results(evaluator: ModuleType) -> None:
    """Let our models take part in `evaluate`: lm-eval has no other way to add figures."""
    if _is_ours(evaluator.evaluate):
        return
    evaluate = evaluator.evaluate

    @wraps(evaluate)
    def evaluate_with_ours(*args: Any, **kwargs: Any) -> Any:
        lm = args[0] if args else kwargs.get("lm")
        # Asking the class leaves other models alone; `lm.lm` is the model behind --use_cache.
        if not hasattr(type(getattr(lm, "lm", lm)), "calibrated_run"):
            return evaluate(*args, **kwargs)
        from harness_plugin.harness.evaluation import evaluate_calibrated

        call = inspect.signature(evaluate).bind(*args, **kwargs)
        call.apply_defaults()
        # Only `simple_evaluate`, our caller, is told --output_path.
        tracker = sys._getframe(1).f_locals.get("evaluation_tracker")
        return evaluate_calibrated(evaluate, call.arguments, getattr(tracker, "output_path", None))

    vars(evaluator)["evaluate"] = evaluate_with_ours
    _show_errors_plainly()


def _is_ours(function: Any) -> bool:
    return bool(function.__code__.co_filename == __file__)


def _show_errors_plainly() -> None:
    """`lm_eval` catches nothing, and a traceback would bury a message meant for its user."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, SecondlookError):
            error.show()
        else:
            previous(kind, error, trace)

    sys.excepthook = hook
