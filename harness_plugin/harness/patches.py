"""Every change that secondlook makes to lm-eval from outside, each with the reason that no
subclass or argument does the job. It imports nothing heavy: any other model's run pays nothing."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from harness_plugin.core.errors import SecondlookError


def index_tasks(manager: ModuleType, folder: Path) -> None:
    """Index `folder` with lm-eval's own tasks, where a user's `include_path` overrides it.
    lm-eval has no registry for tasks, and its command line builds the index itself."""
    index = manager.TaskIndex
    if _is_ours(index.build):
        return
    build, defaults = index.build, Path(str(manager.__file__)).parent

    @wraps(build)
    def build_with_ours(paths: Any, **options: Any) -> Any:
        paths = list(paths)
        return build([folder, *paths] if defaults in paths else paths, **options)

    index.build = staticmethod(build_with_ours)


def hand_over_evaluate(evaluator: ModuleType) -> None:
    """Give `evaluate` to a model that has `evaluate_calibrated`. lm-eval shows a model only
    requests, never their tasks, and has no way for it to add figures to the results."""
    if _is_ours(evaluator.evaluate):
        return
    evaluate = evaluator.evaluate

    @wraps(evaluate)
    def evaluate_with_ours(*args: Any, **kwargs: Any) -> Any:
        given: Any = args[0] if args else kwargs.get("lm")
        lm = getattr(given, "lm", given)  # the model behind --use_cache
        if not hasattr(type(lm), "evaluate_calibrated"):
            return evaluate(*args, **kwargs)
        call = inspect.signature(evaluate).bind(*args, **kwargs)
        call.apply_defaults()
        # `simple_evaluate`, our caller, is told --output_path and passes it to nothing we can see.
        tracker = sys._getframe(1).f_locals.get("evaluation_tracker")
        output_path = getattr(tracker, "output_path", None)
        return lm.evaluate_calibrated(evaluate, call.arguments, output_path)

    vars(evaluator)["evaluate"] = evaluate_with_ours
    _show_errors_plainly()


def keeping_output_head(model: object) -> AbstractContextManager[None]:
    """`HFLM.__init__` always ties the weights once more, which replaces a checkpoint's own output
    head, such as flan-t5's, with the input embeddings."""
    return _shadowed(model, "tie_weights", lambda: None)


def building_requests(
    task: Any, change: Callable[[dict[str, Any]], dict[str, Any]]
) -> AbstractContextManager[None]:
    """Pass the options of `task.build_all_requests` through `change`. `evaluate` gives all tasks
    the same chat template, and does not tell the template which task it is for."""
    build = task.build_all_requests
    return _shadowed(task, "build_all_requests", lambda **options: build(**change(options)))


def _show_errors_plainly() -> None:
    """`lm_eval` catches nothing, and a traceback would bury a message meant for its user."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, SecondlookError):
            error.show()
        else:
            previous(kind, error, trace)

    sys.excepthook = hook


@contextmanager
def _shadowed(owner: object, name: str, method: Callable[..., object]) -> Iterator[None]:
    """Replace a method of one object for a while."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = method
    try:
        yield
    finally:
        del own[name]
        own.update(before)


def _is_ours(function: Any) -> bool:
    return bool(function.__code__.co_filename == __file__)
