"""Adding secondlook to lm-eval. Each step takes the module of lm-eval that it changes, does
nothing the second time, and imports nothing heavy: any other model's run pays nothing."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from harness_plugin.harness import patches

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
    patches.index_tasks(manager, TASKS)


def add_results(evaluator: ModuleType) -> None:
    patches.hand_over_evaluate(evaluator)
