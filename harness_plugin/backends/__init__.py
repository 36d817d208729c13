"""Back ends turn texts into evidence. This is their registry; `protocol` says what each offers."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from harness_plugin.backends.protocol import Backend
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings

LOCAL, SERVED = "calibrated_hf", "calibrated_api"
CLASSIFIER, ENCODER = "sequence_classifier", "sentence_encoder"

# By the name that --model takes. Classes are given as text, so that only the chosen one loads.
BACKENDS = {
    LOCAL: "harness_plugin.backends.hf.local_model:LocalModel",
    SERVED: "harness_plugin.backends.openai.served_model:ServedModel",
    CLASSIFIER: "harness_plugin.backends.hf.sequence_classifier:SequenceClassifier",
    ENCODER: "harness_plugin.backends.hf.sentence_encoder:SentenceEncoder",
}


def load_backend(model: str, settings: Settings, arguments: Mapping[str, Any]) -> Backend:
    """`model` is a back end's name, or else the name or folder of a local model."""
    name, arguments = _named(model, arguments)
    backend: type[Backend] = resolve_name(BACKENDS[_kind(name, arguments)])
    return backend.load(settings, **arguments)


def own_labels(model: str, arguments: Mapping[str, Any]) -> list[str] | None:
    """A sequence classifier's labels, and None for any other model. No weights are loaded."""
    if (config := _configuration(*_named(model, arguments))) is None:
        return None
    from harness_plugin.backends.hf.classifier_heads import Head

    head = Head.of(config)
    return head.names if head else None


def answers_prompts(model: str, arguments: Mapping[str, Any]) -> bool:
    return _kind(*_named(model, arguments)) not in (CLASSIFIER, ENCODER)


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


def _configuration(name: str, arguments: dict[str, Any]) -> Any:
    """That of a local model which was named, and else None. It imports transformers."""
    if name not in (LOCAL, CLASSIFIER) or "pretrained" not in arguments:
        return None
    from harness_plugin.backends.hf.loading import configuration

    return configuration(str(arguments["pretrained"]), arguments)


def _kind(name: str, arguments: dict[str, Any]) -> str:
    """The back end that suits a local model, unless one was asked for."""
    if name != LOCAL or (config := _configuration(name, arguments)) is None:
        return name
    from harness_plugin.backends.hf.classifier_heads import Head
    from harness_plugin.backends.hf.loading import is_bare_encoder

    return CLASSIFIER if Head.of(config) else ENCODER if is_bare_encoder(config) else LOCAL
