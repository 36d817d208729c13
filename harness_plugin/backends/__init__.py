"""Back ends turn texts into evidence. This is their registry; `protocol` says what each offers."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from harness_plugin.backends.protocol import Backend
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings

LOCAL, SERVED = "calibrated_hf", "calibrated_api"

# By the name that --model takes. Classes are given as text, so that only the chosen one loads.
BACKENDS = {
    LOCAL: "harness_plugin.backends.hf.local_model:LocalModel",
    SERVED: "harness_plugin.backends.openai.served_model:ServedModel",
}


def load_backend(model: str, settings: Settings, arguments: Mapping[str, Any]) -> Backend:
    """`model` is a back end's name, or else the name or folder of a local model."""
    name = model if model in BACKENDS else LOCAL
    if name == LOCAL and "base_url" in arguments:
        raise SecondlookError(
            f"base_url is for a served model. Use the model type {SERVED}, and give the server's "
            "name for its model as the argument model=NAME."
        )
    if model not in (name, "hf"):
        arguments = {"pretrained": model, **arguments}
        if (pretrained := arguments["pretrained"]) != model:
            raise SecondlookError(
                f"Two models are named, {model!r} and pretrained={pretrained}. Keep one."
            )
    backend: type[Backend] = resolve_name(BACKENDS[name])
    return backend.load(settings, **arguments)
