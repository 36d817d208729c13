"""Registers secondlook when lm-eval is imported, since lm-eval looks for no plugins itself.

It is installed as `_secondlook_autoload`, outside the package, and secondlook.pth imports it at
every start of Python. So it imports only `sys`, and no failure of its own may reach the program.
SECONDLOOK_AUTOLOAD=0 turns it off.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# After each of these modules has loaded, the function of `registration` to call.
STEPS = {
    "lm_eval.models": "add_models",
    "lm_eval.tasks.manager": "add_tasks",
    "lm_eval.evaluator": "add_results",
}


class Finder:
    """Finds the modules in STEPS as Python would, and adds a step to their loading."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in STEPS:
            return None
        import os

        if os.environ.get("SECONDLOOK_AUTOLOAD") == "0":
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None and spec.loader is not None:
                    spec.loader = Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        self._loader.exec_module(module)
        try:
            from harness_plugin.harness import registration

            getattr(registration, STEPS[module.__name__])(module)
        except Exception as error:
            sys.stderr.write(f"secondlook could not register with lm-eval: {error!r}\n")


# Python reads a virtual environment's .pth files twice, but runs a module only once.
if __name__ == "_secondlook_autoload":
    sys.meta_path.insert(0, Finder())
