"""Back ends turn texts into evidence. This is their registry; `protocol` says what each offers."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from harness_plugin.backends.protocol import Backend
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings

LOCAL, SERVED, CLASSIFIER = "calibrated_hf", "calibrated_api", "sequence_classifier"

# By the name that --model takes. Classes are given as text, so that only the chosen one loads.
BACKENDS = {
    LOCAL: "harness_plugin.backends.hf.local_model:LocalModel",
    SERVED: "harness_plugin.backends.openai.served_model:ServedModel",
    CLASSIFIER: "harness_plugin.backends.hf.sequence_classifier:SequenceClassifier",
}


def load_backend(model: str, settings: Settings, arguments: Mapping[str, Any]) -> Backend:
    """`model` is a back end's name, or else the name or folder of a local model."""
    name, arguments = _named(model, arguments)
    if _classifier_labels(name, arguments):
        name = CLASSIFIER
    backend: type[Backend] = resolve_name(BACKENDS[name])
    return backend.load(settings, **arguments)


def own_labels(model: str, arguments: Mapping[str, Any]) -> list[str] | None:
    """A sequence classifier's labels, and None for any other model. No weights are loaded."""
    return _classifier_labels(*_named(model, arguments))


def _named(model: str, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The back end's name, and the arguments with the model's own name among them."""
    name = model if model in BACKENDS else LOCAL
    if name != SERVED and "base_url" in arguments:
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
    return name, dict(arguments)


def _classifier_labels(name: str, arguments: dict[str, Any]) -> list[str] | None:
    if name not in (LOCAL, CLASSIFIER) or "pretrained" not in arguments:
        return None
    from harness_plugin.backends.hf.classifier_heads import Head  # It imports transformers.

    head = Head.of(str(arguments["pretrained"]), arguments)
    return head.names if head else None
