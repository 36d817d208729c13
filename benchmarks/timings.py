"""What `speed` runs in a process of its own for each checkout.

It uses only the public surface, and imports it late, so that it can time any release.
"""

import ctypes
import io
import logging
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Setup:
    model: str
    device: str
    dtype: str
    task: str
    shots: int
    task_folder: Path | None
    """Holds lm-eval's task definitions, pointed at local data."""


@dataclass
class Timing:
    """In seconds."""

    whole: float = 0
    scoring: float = 0
    prompt_lengths: dict[int, int] = field(default_factory=dict)
    loglikelihoods: dict[int, list[float]] = field(default_factory=dict)
    """Both by document."""


def use_checkout(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))
    import harness_plugin

    if not Path(harness_plugin.__file__).is_relative_to(checkout):
        raise SystemExit(f"{checkout} is not a checkout of secondlook.")
    harness_plugin.register()
    logging.disable(logging.WARNING)


def ours(setup: Setup, documents: int, arguments: dict[str, Any]) -> Timing:
    return _evaluate(
        setup, _model(setup, "calibrated_hf", queue="off", **arguments), limit=documents
    )


def stock(setup: Setup, documents: list[int], batch_size: int) -> Timing:
    # Stock `hf` would replace flan-t5's output head; that changes its values, not its speed.
    _loaded(setup.model, setup.device, setup.dtype).model.tie_weights = lambda: None
    model = _model(setup, "hf", batch_size=batch_size)
    return _evaluate(setup, model, samples={setup.task: documents})


def host_seconds(setup: Setup, documents: int, batch_size: int) -> float:
    """The processor time of scoring with all methods, less that inside PyTorch's functions."""
    from torch.overrides import TorchFunctionMode

    class HostClock(TorchFunctionMode):
        seconds = 0.0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            start = time.process_time()
            result = function(*args, **kwargs or {})
            self.seconds -= time.process_time() - start
            return result

    clock = HostClock()

    @contextmanager
    def counting() -> Iterator[None]:
        clock.seconds = -time.process_time()
        with clock:
            yield
        clock.seconds += time.process_time()
        raise _Scored

    model = _model(setup, "calibrated_hf", queue="off", batch_size=batch_size)
    _never_return_memory()
    try:
        _evaluate(setup, model, counting, limit=documents)
    except _Scored:
        return clock.seconds
    raise AssertionError("nothing was scored")


def _never_return_memory() -> None:
    """Giving a freed tensor's pages back to the system would count as the host's time. A GPU's
    allocator keeps them too. This holds for the rest of the process."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def gpu_seconds(setup: Setup, documents: int, arguments: dict[str, Any]) -> float:
    """How long the GPU works during scoring."""
    from torch.profiler import ProfilerActivity, profile

    profiler = profile(activities=[ProfilerActivity.CUDA])
    model = _model(setup, "calibrated_hf", queue="off", **arguments)
    _evaluate(setup, model, lambda: profiler, limit=documents)
    return sum(event.self_device_time_total for event in profiler.key_averages()) / 1e6


class _Scored(Exception):
    """Ends an evaluation whose figures are not needed."""


@lru_cache(maxsize=1)
def _loaded(model: str, device: str, dtype: str) -> Any:
    from lm_eval.api.registry import get_model

    return get_model("calibrated_hf")(model, device=device, dtype=dtype, queue="off")


def _model(setup: Setup, kind: str, **arguments: Any) -> Any:
    from lm_eval.api.registry import get_model

    if setup.dtype == "int8":  # A model cannot be checked again once it is quantised.
        model = get_model(kind)(setup.model, dtype=setup.dtype, **arguments)
    else:
        loaded = _loaded(setup.model, setup.device, setup.dtype)
        model = get_model(kind)(loaded.model, tokenizer=loaded.tokenizer, **arguments)
    model.get_model_info = dict  # It would ask huggingface.co about the model.
    return model


@cache
def _task_manager(folder: Path | None) -> Any:
    from lm_eval.tasks import TaskManager

    import harness_plugin

    bundled = Path(harness_plugin.__file__).parent / "tasks" / "definitions"
    return TaskManager(include_path=[bundled, *filter(None, [folder])], include_defaults=not folder)


def _evaluate(
    setup: Setup,
    model: Any,
    around_scoring: Callable[[], AbstractContextManager[object]] = nullcontext,
    **which: Any,
) -> Timing:
    import lm_eval

    timing, score, manager = Timing(), model.loglikelihood, _task_manager(setup.task_folder)

    def timed(requests: list[Any]) -> list[tuple[float, bool]]:
        with around_scoring():
            start = time.perf_counter()
            responses = score(requests, disable_tqdm=True)
            timing.scoring += time.perf_counter() - start
        return responses

    model.loglikelihood = timed
    start = time.perf_counter()
    with redirect_stderr(io.StringIO()):
        results = lm_eval.simple_evaluate(
            model, tasks=[setup.task], num_fewshot=setup.shots, task_manager=manager, **which
        )
    timing.whole = time.perf_counter() - start
    for sample in results["samples"][setup.task]:
        timing.prompt_lengths[sample["doc_id"]] = len(sample["arguments"][0][0])
        timing.loglikelihoods[sample["doc_id"]] = [answers[0][0] for answers in sample["resps"]]
    return timing
